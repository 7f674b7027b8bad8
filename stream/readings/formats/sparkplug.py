"""A Sparkplug B host application: it follows each edge node's births, deaths and sequence numbers.

A message cannot be read without its node's last birth, so this format has state. The host rewrites what it hears as
ordinary messages: a device's records on its data topic, and `True` or `False` on that topic under a prefix.

A lost message may have been a birth that gave the aliases to other metrics. So after a gap, records that were read by
alias wait for the rebirth, and count if it names them as before. If the node does not answer, they count all the same.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from stream.config.limits import Limits
from stream.config.source import SPARKPLUG, SPARKPLUG_STATUS, Source
from stream.errors import BeliefstreamError, UnreadableError
from stream.readings.formats import as_bytes
from stream.readings.formats.protobuf import as_text
from stream.readings.formats.sparkplug_payload import Metric, decode_payload, metrics_of, rebirth_request, value_of
from stream.readings.messages import Message
from stream.readings.payloads import check_count, check_size
from stream.readings.reporter import Reporter
from stream.readings.times import LAST_TIME
from stream.readings.topics import FilterTree, TopicPattern

_REBIRTH_EVERY, _REBIRTH_WITHIN = 30.0, 5.0
_SEQUENCE = 256
_REORDERED = 8
"""A number this little behind the last came out of order, and is not nearly a whole round ahead."""
_LONGEST_NAME = 1024
_TYPES = {"NBIRTH": 4, "NDATA": 4, "NDEATH": 4, "DBIRTH": 5, "DDATA": 5, "DDEATH": 5}
"""With the number of levels in their topics."""


class Birth(msgspec.Struct):
    """What a node or device has said of its metrics."""

    names: dict[int, str] = {}
    """By alias."""
    datatypes: dict[str, int] = {}


class WaitingRecords(msgspec.Struct):
    """A device's records since a gap, and the aliases by which they were read."""

    names: dict[int, str]
    records: list[dict[str, Any]] = []


class EdgeNode(msgspec.Struct):
    """What is saved of one edge node."""

    devices: dict[str, Birth] = {}
    """Those that are online. The node's own metrics are under the empty name."""
    bd_seq: int | None = None
    seq: int | None = None
    asked_at: float | None = None
    waiting: dict[str, WaitingRecords] = {}
    """By device, until it is born again or `_REBIRTH_WITHIN` has passed since `asked_at`."""


class SparkplugHost:
    """Reads the nodes that some source listens to. `sources` are pairs of an estimator's name and a source."""

    def __init__(self, sources: Iterable[tuple[str, Source]], limits: Limits) -> None:
        self._limits = limits
        self._listeners: FilterTree[tuple[str, bool]] = FilterTree()
        self._nodes: dict[str, EdgeNode] = {}
        self._changed: set[str] = set()
        self._deadlines: dict[str, float] = {}
        """Of the nodes that have `waiting` devices."""
        self.due = math.inf
        """No records are `overdue` before this."""
        self.filters: set[str] = set()
        for estimator, source in sources:
            # One sequence runs through all of a node's messages, so every one of its devices is needed to see a gap.
            _, group, _, node, *_ = [*TopicPattern(source.topic or "").filter.replace("#", "+").split("/"), *"+++"]
            self.filters.add(f"{SPARKPLUG}/{group}/+/{node}/#")
            self._listeners.add([group, node], (estimator, source.rebirth))

    def translate(self, messages: Sequence[Message], out: Reporter) -> list[Message]:
        """Other messages stay as they are."""
        translated: list[Message] = []
        for message in messages:
            if self.due <= message.time:
                translated += self.overdue(message.time)
            levels = message.topic.split("/")
            ours = levels[0] == SPARKPLUG and len(levels) > 3 and type(message.payload) in (bytes, str)
            if not (ours and (listeners := sorted(self._listeners.overlapping([levels[1], levels[3]])))):
                translated.append(message)
                continue
            translated.append(Message(SPARKPLUG_STATUS, None, message.time))  # Its arrival counts, whatever it holds.
            if _TYPES.get(levels[2]) == len(levels) and message.payload:
                try:
                    translated += self._hear(message, levels, listeners, out)  # what came before an error stays
                except UnreadableError as error:
                    out.reject(message, error.code, str(error), listeners[0][0])
        return translated

    def overdue(self, now: float) -> Iterator[Message]:
        """The records that have waited long enough for a rebirth. They arrive when their wait ended."""
        for deadline, key in sorted((deadline, key) for key, deadline in self._deadlines.items() if deadline <= now):
            del self._deadlines[key]
            yield from _stop_waiting(key, self._node(key), deadline) if key in self._nodes else ()
        self.due = min(self._deadlines.values(), default=math.inf)

    def _wait_for_rebirth(self, key: str) -> None:
        self._deadlines[key] = (self._nodes[key].asked_at or 0) + _REBIRTH_WITHIN
        self.due = min(self.due, self._deadlines[key])

    def shift(self, seconds: float) -> None:
        self._deadlines, self.due = {}, math.inf
        for key, node in self._nodes.items():
            if node.waiting and node.asked_at is not None:
                self._node(key).asked_at = node.asked_at + seconds
                self._wait_for_rebirth(key)

    def _hear(
        self, message: Message, levels: list[str], listeners: list[tuple[str, bool]], out: Reporter
    ) -> Iterator[Message]:
        _, group, kind, name, device = [*levels, ""][:5]
        check_size(message.payload, self._limits)
        payload = decode_payload(as_bytes(message.payload))
        check_count(len(payload.metrics), self._limits)
        node = self._node(key := f"{group}/{name}")

        def about(device: str, said: Any) -> Message:
            return _about(key, device, said, message.time, message.retained)

        # Sparkplug retains nothing of a node's, so a retained birth or death is of some earlier session.
        if message.retained and node.devices:
            return
        metrics = list(metrics_of(payload))
        if kind in ("NBIRTH", "NDEATH"):
            bd_seq = next((value_of(each, 0) for each in metrics if each.get("name") == "bdSeq"), None)
            bd_seq = bd_seq if type(bd_seq) is int else None
            if kind == "NDEATH" and None not in (bd_seq, node.bd_seq) and bd_seq != node.bd_seq:
                return  # the will of an earlier connection
            if kind == "NDEATH" or node.bd_seq not in (None, bd_seq):
                yield from _stop_waiting(key, node, message.time)
                yield from (about(each, False) for each in list(node.devices) or [""])
                node.devices = {}
            node.bd_seq, node.seq = bd_seq, None
            if kind == "NDEATH":
                del self._nodes[key]  # its next birth says everything afresh
                return
            node.devices = {each: Birth() for each in node.devices}  # their aliases are void until they are born again
        lost = _follow_sequence(node, payload)
        for estimator in dict.fromkeys(estimator for estimator, _ in listeners):
            out.count(estimator, "lost", lost)
        may_ask, known = all(rebirth for _, rebirth in listeners), True
        recently = node.asked_at is not None and abs(message.time - node.asked_at) < _REBIRTH_EVERY
        may_ask_now = may_ask and not recently and 0 <= message.time < LAST_TIME
        if lost and may_ask_now:
            yield from _stop_waiting(key, node, message.time)  # Arrivals in a recording may go back.
            node.asked_at = message.time
            node.waiting = {each: WaitingRecords(birth.names) for each, birth in node.devices.items() if birth.names}
            self._wait_for_rebirth(key)
        if kind == "DDEATH":
            if waiting := node.waiting.pop(device, None):
                yield about(device, waiting.records)
            node.devices.pop(device, None)
            yield about(device, False)
        else:
            if (is_birth := kind.endswith("BIRTH")) or device not in node.devices:
                if len(node.devices) > self._limits.entities:
                    raise UnreadableError("too_many_entities", "the node has more devices than limits.entities allows")
                node.devices[device] = Birth()
                yield about(device, True)
            records, known = _records(metrics, payload.timestamp, node.devices[device], is_birth)
            if (waiting := node.waiting.get(device)) is None:
                yield about(device, records)
            elif not is_birth and len(waiting.records) + len(records) <= self._limits.readings_per_message:
                waiting.records += records  # They will be one message.
            else:
                del node.waiting[device]
                if waiting.names.items() <= node.devices[device].names.items():
                    yield about(device, waiting.records)
                elif waiting.records:
                    cause = f"{len(waiting.records):,} records before this birth used aliases that have changed"
                    out.reject(message, "no_birth", cause, listeners[0][0])
                yield about(device, records)
        if (lost or not known) and may_ask_now:
            node.asked_at = message.time
            out.request(f"{SPARKPLUG}/{group}/NCMD/{name}", rebirth_request(message.time))
        if not known:
            remedy = "a rebirth is asked for" if may_ask else "restart the node, or turn on `rebirth`"
            raise UnreadableError(
                "no_birth", f"some metrics cannot be read without the birth that names them; {remedy}"
            )

    def _node(self, key: str) -> EdgeNode:
        if key not in self._nodes:
            if len(self._nodes) >= self._limits.entities:
                raise UnreadableError("too_many_entities", "there are as many edge nodes as limits.entities allows")
            self._nodes[key] = EdgeNode()
        self._changed.add(key)
        return self._nodes[key]

    def take_changes(self) -> dict[str, bytes | None]:
        """None for a node that has died."""
        changed, self._changed = sorted(self._changed), set()
        return {key: msgspec.msgpack.encode(self._nodes[key]) if key in self._nodes else None for key in changed}

    def save_all(self) -> dict[str, bytes]:
        return {key: msgspec.msgpack.encode(node) for key, node in self._nodes.items()}

    def restore(self, saved: Mapping[str, bytes]) -> None:
        """Passes over the nodes that no source listens to."""
        for key, state in saved.items():
            if not any(self._listeners.overlapping(key.split("/"))):
                continue
            try:
                self._nodes[key] = msgspec.msgpack.decode(state, type=EdgeNode)
            except msgspec.DecodeError as error:
                raise BeliefstreamError(f"the saved state of the edge node {key} is damaged: {error}") from None
            if self._nodes[key].waiting:
                self._wait_for_rebirth(key)


def _about(node: str, device: str, said: Any, time: float, retained: bool = False) -> Message:
    """A list is the device's records, and anything else says whether it is online."""
    group, name = node.split("/")
    topic = f"{SPARKPLUG}/{group}/DDATA/{name}/{device}" if device else f"{SPARKPLUG}/{group}/NDATA/{name}"
    return Message(topic if type(said) is list else SPARKPLUG_STATUS + topic, said, time, retained)


def _stop_waiting(key: str, node: EdgeNode, time: float) -> list[Message]:
    waiting, node.waiting = node.waiting, {}
    return [_about(key, device, each.records, time) for device, each in waiting.items() if each.records]


def _follow_sequence(node: EdgeNode, payload: Any) -> int:
    """How many messages were lost before this one, at the least."""
    if not payload.HasField("seq"):
        return 0
    skipped = 0 if node.seq is None else (payload.seq - node.seq - 1) % _SEQUENCE
    if skipped >= _SEQUENCE - _REORDERED:
        return 0
    node.seq = payload.seq % _SEQUENCE
    return skipped


def _records(metrics: list[Metric], sent_at: int, birth: Birth, is_birth: bool) -> tuple[list[dict[str, Any]], bool]:
    """A record for each time, oldest first, and whether every metric could be read."""
    by_time: dict[int, list[dict[str, Any]]] = {}
    repeats: dict[tuple[int, str], int] = {}
    known = True
    for metric in metrics:
        name = as_text(metric.get("name", "")) or birth.names.get(metric.get("alias", -1), "")
        if is_birth and name and "alias" in metric:
            birth.names[metric["alias"]] = name
        # A birth gives the present value, even if it was last measured long ago.
        time = sent_at if is_birth and not metric.get("is_historical") else metric.get("timestamp") or sent_at
        for path, member in _members(name, metric):
            if is_birth:
                birth.datatypes[path] = member.get("datatype", 0)
            datatype = member.get("datatype") or birth.datatypes.get(path)
            if not name or (datatype is None and ("int" in member or "long" in member)):
                known = False
                continue
            # A second value of one metric at one time is a second reading.
            turn = repeats[time, path] = repeats.get((time, path), -1) + 1
            records = by_time.setdefault(time, [])
            if turn == len(records):
                records.append({"timestamp": time / 1000} if time else {})
            records[turn].setdefault(path, value_of(member, datatype or 0))
    return [record for time in sorted(by_time) for record in by_time[time]], known


def _members(name: str, metric: Metric) -> Iterator[tuple[str, Metric]]:
    """A template's members are named as a tag browser shows them: `Motor/Current`."""
    if len(name) > _LONGEST_NAME:
        raise UnreadableError("too_large", f"a metric's name is longer than {_LONGEST_NAME:,} characters")
    if "template" not in metric:
        yield name, metric
    elif not metric["template"].is_definition:
        for member in metrics_of(metric["template"]):
            yield from _members(f"{name}/{as_text(member.get('name', ''))}", member)
