"""Tells a message that the broker sends again from a new one with the same content.

A broker resumes a session by resending, first and in order, what it has no acknowledgement for, under the same packet
ids. So each commit records its messages' ids and hashes, and only the leading messages of a connection are matched.
An id and a hash alone prove nothing, since ids come round again and values repeat. It takes one more sign:

- the DUP flag, which not every broker sets; or
- that the broker never confirmed reading our acknowledgement.

A broker that reuses an id as soon as it is free must give both. One that counts its ids upwards also reveals, by a
gap, what it dropped from its queue.
"""

from array import array
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from stream.mqtt.wire import Batch
from stream.readings.messages import Message

_IDS = 65_535
KEPT = 60_000  # Less than a round of ids, so that the next new id is never in the record.
# mosquitto 2.0.11 sends a whole backlog at once, and may read our acknowledgements several rounds of ids late.
_MOST_KEPT = 4_000_000
_REUSE_REACH = 2048
_SAMPLE = 64


class Receipts(msgspec.Struct, array_like=True):
    """An addition to the record, or all of it."""

    ids: list[int] = []
    hashes: list[int] = []
    unconfirmed: int = 0
    """How many, from the end of the record, the broker may not know that we have."""
    reuses_ids: bool = False
    new_session: bool = False
    """Whether the record so far is void."""


@dataclass(slots=True)
class Sifted:
    fresh: Batch
    receipts: Receipts
    dropped: int = 0
    """How many messages the broker skipped."""
    rolled_back: bool = False
    """Whether its ids went back while we were away."""


def _fingerprints(messages: list[Message]) -> list[int]:
    return [xxh3_64_intdigest(message.payload, xxh3_64_intdigest(message.topic.encode())) for message in messages]


class Redeliveries:
    def __init__(self) -> None:
        self._ids, self._hashes = array("H"), array("Q")
        self._reuses_ids = False
        self._leading = False
        self._cursor: int | None = None
        self.recorded = 0
        self._confirmed = 0

    @property
    def unconfirmed(self) -> int:
        return self.recorded - self._confirmed

    @property
    def confirmable(self) -> bool:
        """Whether a round trip would tell us something. It would not while more may be resent."""
        return self._confirmed < self.recorded and not self._leading

    def confirm(self, recorded: int) -> None:
        """The broker has read the acknowledgements of the first so many messages."""
        self._confirmed = max(self._confirmed, recorded)

    def resume(self) -> None:
        """A connection begins."""
        self._trim()
        self._leading, self._cursor = True, None

    def sift(self, batch: Batch) -> Sifted:
        """Drops the redeliveries. The receipts for the rest are to be committed with them, and then added."""
        leading = self._leading
        if leading:
            batch = self._without_redeliveries(batch)
        ids, reliable = batch.packet_ids, batch.messages
        if not all(ids):
            reliable = [message for message, packet_id in zip(reliable, ids, strict=True) if packet_id]
            ids = [packet_id for packet_id in ids if packet_id]
        unconfirmed = self.unconfirmed + len(ids)
        sifted = Sifted(batch, Receipts(ids, _fingerprints(reliable), unconfirmed, self._reuses_ids))
        if ids and not self._reuses_ids:
            self._find_gaps(sifted, leading)
        return sifted

    def add(self, receipts: Receipts) -> None:
        if receipts.new_session:
            del self._ids[:], self._hashes[:]
        self._ids.extend(receipts.ids)
        self._hashes.extend(receipts.hashes)
        self.recorded += len(receipts.ids)
        self._confirmed = max(self._confirmed, self.recorded - receipts.unconfirmed)
        self._reuses_ids = receipts.reuses_ids
        if len(self._ids) > 2 * self._needed() and not self._leading:
            self._trim()

    def whole(self, least: int = KEPT) -> Receipts:
        """All that is unconfirmed, and at least so many."""
        ids, hashes = self._ids[-self._needed(least) :], self._hashes[-self._needed(least) :]
        return Receipts(ids.tolist(), hashes.tolist(), self.unconfirmed, self._reuses_ids)

    def _needed(self, least: int = KEPT) -> int:
        return min(max(least, self.unconfirmed), _MOST_KEPT)

    def _trim(self) -> None:
        del self._ids[: -self._needed()], self._hashes[: -self._needed()]

    def _without_redeliveries(self, batch: Batch) -> Batch:
        rows = [row for row, packet_id in enumerate(batch.packet_ids) if packet_id]
        ids, hashes = [batch.packet_ids[row] for row in rows], _fingerprints([batch.messages[row] for row in rows])
        if rows and self._cursor is None:
            self._cursor = self._first_resent(ids, hashes, batch.resent[rows[0]])
        known = set()
        for row, packet_id, fingerprint in zip(rows, ids, hashes, strict=True):
            place = self._find(packet_id, self._cursor or 0)
            if place is None or self._hashes[place] != fingerprint or (self._reuses_ids and not batch.resent[row]):
                self._leading = False
                break
            self._cursor = place + 1
            known.add(row)
        fresh = [row for row in range(len(batch)) if row not in known]
        return Batch([batch.messages[row] for row in fresh], [batch.packet_ids[row] for row in fresh])

    def _find(self, packet_id: int, start: int) -> int | None:
        try:
            return self._ids.index(packet_id, start, start + KEPT)
        except ValueError:
            return None

    def _first_resent(self, ids: list[int], hashes: list[int], flagged: bool) -> int:
        """The place in the record from which the broker resends, or else its end."""
        end = len(self._ids)
        places = np.flatnonzero(np.array(self._ids) == ids[0]).tolist()
        for place in places[-1:] if self._reuses_ids else places:
            unconfirmed = end - place <= self.unconfirmed
            # Beyond one round an id is in the record several times, and only the messages after it tell which is meant.
            wrapped = end - place > KEPT
            run = self._hashes[place : place + (len(hashes) if wrapped else 1)].tolist()
            signs = (flagged and unconfirmed) if self._reuses_ids or wrapped else (flagged or unconfirmed)
            if signs and run == hashes[: len(run)]:
                return int(place)
        return end

    def _find_gaps(self, sifted: Sifted, leading: bool) -> None:
        ids = sifted.receipts.ids
        last = self._ids[-1] if self._ids else ids[0] - 1
        if ids == list(range(last + 1, last + 1 + len(ids))):
            return
        for place, packet_id in enumerate(ids):
            skipped, last = (packet_id - last - 1) % _IDS, packet_id
            if skipped < _IDS - _REUSE_REACH:
                sifted.dropped += skipped
            elif leading and place == 0:
                sifted.rolled_back = True
            else:
                sifted.receipts.reuses_ids, sifted.dropped, sifted.rolled_back = True, 0, False
                return
        recent = [*self._ids[-_SAMPLE:], *ids[:_SAMPLE]]
        if not any(after == before + 1 for before, after in pairwise(recent)):  # Nothing says that it counts upwards.
            sifted.dropped, sifted.rolled_back = 0, False
