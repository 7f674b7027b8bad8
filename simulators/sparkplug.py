"""The fleet of `machines` behind a Sparkplug B edge node, which now and then loses its connection."""

import struct
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from simulators.base import Sent
from simulators.machines import Machines

_TOPIC = "spBv1.0/plant/{}/edge"
_METRICS = {"current": "Motor/Current", "vibration": "Motor/Vibration"}
_CONNECTED, _AWAY = 900.0, 5.0
_UINT64, _FLOAT, _BOOLEAN, _STRING = 8, 9, 11, 12


class Sparkplug(Machines):
    """Data names each metric only by its alias, and every birth deals the aliases out anew."""

    name = "sparkplug"
    summary = "the same machines behind a Sparkplug B gateway, with births, deaths and aliases"
    listens = (_TOPIC.format("NCMD"),)
    binary = True
    in_demo = False

    def __init__(self, rng: np.random.Generator, entities: int) -> None:
        super().__init__(rng, entities)
        self._aliases: dict[str, dict[str, int]] = {}
        self._bd_seq = self._seq = 0
        self._back_at = 0.0

    def hear(self, topic: str, payload: Any) -> None:
        if b"Node Control/Rebirth" in payload:
            self._aliases = {}

    def step(self, elapsed: float) -> list[Sent]:
        readings = super().step(elapsed)
        if elapsed < self._back_at:
            return []
        if self._aliases and self.rng.exponential(_CONNECTED) < self.interval:
            death = Sent(
                _TOPIC.format("NDEATH"), {"bdSeq": self._bd_seq}, encode=partial(encode_payload, None, {}, True)
            )
            self._aliases, self._bd_seq, self._back_at = {}, (self._bd_seq + 1) % 256, elapsed + _AWAY
            return [death]
        sent, born = [], not self._aliases
        if born:
            numbers = iter(self.rng.permutation(len(_METRICS) * self.entities).tolist())
            self._aliases = {name: {metric: next(numbers) for metric in _METRICS.values()} for name in self.names}
            self._seq = 0
            sent.append(self._numbered("NBIRTH", None, {"bdSeq": self._bd_seq, "Node Control/Rebirth": False}))
        for each in readings:
            metrics = {metric: each.payload[field] for field, metric in _METRICS.items()}
            sent.append(self._numbered("DBIRTH" if born else "DDATA", each.entity, metrics))
        return sent

    def _numbered(self, kind: str, device: str | None, metrics: dict[str, Any]) -> Sent:
        encode = partial(encode_payload, self._seq, self._aliases.get(device or "", {}), kind.endswith("BIRTH"))
        self._seq = (self._seq + 1) % 256
        return Sent(_TOPIC.format(kind) + (f"/{device}" if device else ""), metrics, device, encode)


def encode_payload(seq: int | None, aliases: Mapping[str, int], named: bool, metrics: Mapping[str, Any]) -> bytes:
    """Written from the field numbers, so that it owes nothing to the decoder that it is used to test."""
    payload = b""
    for name, value in metrics.items():
        metric = _field(2, aliases[name]) if name in aliases else b""
        datatype, number = {bool: (_BOOLEAN, 14), int: (_UINT64, 11), float: (_FLOAT, 12), str: (_STRING, 15)}[
            type(value)
        ]
        if named or name not in aliases:
            metric += _field(1, name) + _field(4, datatype)
        payload += _field(2, metric + _field(number, value))
    return payload if seq is None else payload + _field(3, seq)


def _field(number: int, value: float | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
