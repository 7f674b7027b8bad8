"""Tells a message that the broker sends again from a new one with the same content.

Each commit records its messages' packet ids and hashes. Equal content alone proves nothing, since values repeat, so
a match also needs the DUP flag, or that the broker never confirmed reading our acknowledgement. Brokers resend in one
of three ways, and their packet ids show which:

- First, in order and under the same ids (mosquitto, ejabberd, ActiveMQ, aedes). The leading messages of a connection
  are matched by id. A gap in the ids also reveals what the broker dropped from its queue.
- First and in order, but numbered from 1 again (RabbitMQ). The leading messages are lined up with the end of the
  record by content.
- At any time, under an id that is used again as soon as it is free (NATS, HiveMQ). A flagged message is compared with
  the last one that had its id.

In the last two, a resend cannot be told from an identical message that was sent to us but never committed. It is
dropped, and counted as uncertain.
"""

import math
from array import array
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from stream.mqtt.codec import Batch

_IDS = 65_535
KEPT = 60_000  # Less than a round of ids, so that the next new id is never in the record.
# mosquitto 2.0.11 sends a whole backlog at once, and may read our acknowledgements several rounds of ids late.
_MOST_KEPT = 4_000_000
_REUSE_REACH = 2048
_SAMPLE = 64
_LATEST_RESEND = 120.0
"""NATS resends after `ack_wait`, which is 30 seconds unless it is set."""


class Receipts(msgspec.Struct, array_like=True):
    """An addition to the record, or all of it."""

    ids: list[int] = []
    hashes: list[int] = []
    unconfirmed: int = 0
    """How many, from the end of the record, the broker may not know that we have."""
    reuses_ids: bool = False
    new_session: bool = False
    """Whether the record so far is void."""
    renumbers: bool = False
    """Whether the last connection's ids began at 1."""
    skips_ids: bool = False
    """Whether the session's ids did not begin at 1, so that a gap in them means nothing."""


@dataclass(slots=True)
class Sifted:
    """A batch without its redeliveries, and what its packet ids reveal."""

    fresh: Batch
    receipts: Receipts
    dropped: int = 0
    """How many messages the broker skipped."""
    rolled_back: bool = False
    """Whether its ids went back while we were away."""
    uncertain: int = 0
    """How many were dropped as resends, and may have been real repeats."""


class Redeliveries:
    """The record of what has been committed, in the order of arrival."""

    def __init__(self) -> None:
        self._ids, self._hashes = array("H"), array("Q")
        self._reuses_ids = self._renumbers = self._skips_ids = False
        self.recorded = self._confirmed = 0
        self._begin(leading=False, session_present=True)

    def _begin(self, leading: bool, session_present: bool) -> None:
        self._leading, self._session_present = leading, session_present
        self._first_id: int | None = None
        self._places: list[int] = []
        """Where in the record the broker may be with its resending."""
        self._by_content = self._any_resent = self._any_unflagged = False
        self._suspect_from = self._confirmed
        self._resends_until = math.inf if leading and self._reuses_ids and self.unconfirmed else -math.inf

    @property
    def unconfirmed(self) -> int:
        return self.recorded - self._confirmed

    @property
    def confirmable(self) -> bool:
        """Whether a round trip would tell us something. It would not while more may be resent."""
        return self._confirmed < self.recorded and not self._leading and self._resends_until < 0

    def confirm(self, recorded: int) -> None:
        """The broker has read the acknowledgements of the first so many messages."""
        self._confirmed = max(self._confirmed, recorded)

    def resume(self, session_present: bool) -> None:
        """A connection begins. ActiveMQ denies having a session and resends all the same, so the record is kept."""
        self._trim()
        self._begin(True, session_present)

    def sift(self, batch: Batch) -> Sifted:
        """Drops the redeliveries. The receipts for the rest are to be committed with them, and then added."""
        leading, uncertain = self._leading, 0
        if leading or any(batch.resent):
            batch, uncertain = self._without_redeliveries(batch)
        else:
            self._any_unflagged |= any(batch.packet_ids)
        if batch and self._resends_until > 0:
            now = batch.messages[-1].time
            self._resends_until = min(self._resends_until, now + _LATEST_RESEND) if now < self._resends_until else -1
        ids, reliable = batch.packet_ids, batch.messages
        if not all(ids):
            reliable = [message for message, packet_id in zip(reliable, ids, strict=True) if packet_id]
            ids = [packet_id for packet_id in ids if packet_id]
        habits = self._reuses_ids, False, self._renumbers, self._skips_ids
        receipts = Receipts(ids, batch.fingerprints(reliable), self.unconfirmed + len(ids), *habits)
        sifted = Sifted(batch, receipts, uncertain=uncertain)
        if ids and leading:
            receipts.renumbers = self._first_id == 1 and self._session_present
            if not (self._session_present or self._any_resent):
                receipts.new_session, receipts.unconfirmed, receipts.skips_ids = True, len(ids), ids[0] != 1
                receipts.reuses_ids = False  # It may be another broker.
        if ids and not receipts.reuses_ids:
            self._find_gaps(sifted, leading)
        return sifted

    def add(self, receipts: Receipts) -> None:
        if receipts.new_session:
            del self._ids[:], self._hashes[:]
        self._ids.extend(receipts.ids)
        self._hashes.extend(receipts.hashes)
        self.recorded += len(receipts.ids)
        self._confirmed = max(self._confirmed, self.recorded - receipts.unconfirmed)
        self._reuses_ids, self._renumbers, self._skips_ids = receipts.reuses_ids, receipts.renumbers, receipts.skips_ids
        if len(self._ids) > 2 * self._needed() and not self._leading:
            self._trim()

    def whole(self, least: int = KEPT) -> Receipts:
        """All that is unconfirmed, and at least so many."""
        ids, hashes = self._ids[-self._needed(least) :], self._hashes[-self._needed(least) :]
        habits = self._reuses_ids, False, self._renumbers, self._skips_ids
        return Receipts(ids.tolist(), hashes.tolist(), self.unconfirmed, *habits)

    def _needed(self, least: int = KEPT) -> int:
        return min(max(least, self.unconfirmed), _MOST_KEPT)

    def _trim(self) -> None:
        del self._ids[: -self._needed()], self._hashes[: -self._needed()]

    def _without_redeliveries(self, batch: Batch) -> tuple[Batch, int]:
        """The rest, and how many of those dropped are uncertain."""
        rows = [row for row, packet_id in enumerate(batch.packet_ids) if packet_id]
        ids, flags = [batch.packet_ids[row] for row in rows], [batch.resent[row] for row in rows]
        hashes = batch.fingerprints([batch.messages[row] for row in rows])
        if rows and self._leading and self._first_id is None:
            self._first_id = ids[0]
            self._places = self._first_resent(ids, hashes, flags)
        leading = 0
        if self._leading:
            leading = self._lined_up(hashes, flags) if self._by_content else self._matched_by_id(ids, hashes)
        late = self._resent_late(ids, hashes, flags, leading)
        known = [*range(leading), *late]
        self._any_resent |= bool(known)
        self._leading &= len(known) == len(rows)
        doubtful = known if self._by_content else late
        repeats = Counter(self._hashes[-self.unconfirmed - _SAMPLE :]) if doubtful else Counter()
        dropped = {rows[each] for each in known}
        fresh = [row for row in range(len(batch)) if row not in dropped]
        rest = Batch([batch.messages[row] for row in fresh], [batch.packet_ids[row] for row in fresh], cut=batch.cut)
        return rest, sum(repeats[hashes[each]] > 1 for each in doubtful)

    def _first_resent(self, ids: list[int], hashes: list[int], flags: list[bool]) -> list[int]:
        """The places in the record from which the broker may be resending."""
        end, flagged = len(self._ids), flags[0]
        if self._reuses_ids or (not flagged and (ids[0] == 1 or not self._session_present)):
            return []
        if ids[0] != 1 or not self._renumbers:
            for place in np.flatnonzero(np.array(self._ids) == ids[0]).tolist():
                unconfirmed = end - place <= self.unconfirmed
                # Beyond one round an id is in the record several times, and only what follows tells which is meant.
                wrapped = end - place > KEPT
                run = self._hashes[place : place + (len(hashes) if wrapped else 1)].tolist()
                signs = (flagged and unconfirmed) if wrapped or ids[0] == 1 else (flagged or unconfirmed)
                if signs and run == hashes[: len(run)]:
                    return [place]
            if ids[0] != 1 or not end or self._ids[-1] == _IDS:
                return []
        self._by_content = True
        return [place for place in range(max(end - self.unconfirmed, 0), end) if self._hashes[place] == hashes[0]]

    def _matched_by_id(self, ids: list[int], hashes: list[int]) -> int:
        """How many of these, from the first on, are in the record in this order."""
        for matched, (packet_id, fingerprint) in enumerate(zip(ids, hashes, strict=True)):
            try:
                place = self._ids.index(packet_id, self._places[0], self._places[0] + KEPT)
            except (IndexError, ValueError):
                return matched
            if self._hashes[place] != fingerprint:
                return matched
            self._places = [place + 1]
        return len(ids)

    def _lined_up(self, hashes: list[int], flags: list[bool]) -> int:
        """How many of these, from the first on, repeat the end of the record. A broker resends all of that end."""
        run = array("Q", hashes[: flags.index(False)] if False in flags else hashes)
        end, complete = len(self._hashes), len(run) < len(hashes)
        places = [place for place in self._places if not complete or end - place <= len(run)]
        places = [place for place in places if self._hashes[place : place + len(run)] == run[: end - place]]
        self._places = [place + len(run) for place in places if place + len(run) < end]
        return min(len(run), end - places[0]) if places else 0

    def _resent_late(self, ids: list[int], hashes: list[int], flags: list[bool], start: int) -> list[int]:
        """The flagged messages from `start` on that repeat the last one with their id."""
        since = min(self.recorded - self._suspect_from, KEPT)
        last = dict(zip(self._ids[-since:], self._hashes[-since:], strict=True)) if since and any(flags[start:]) else {}
        late = []
        for each in range(start, len(ids)):
            # The other brokers flag only what leads a connection.
            if flags[each] and (self._reuses_ids or self._any_unflagged) and last.get(ids[each]) == hashes[each]:
                late.append(each)
            last[ids[each]] = hashes[each]
            self._any_unflagged |= not flags[each]
        return late

    def _find_gaps(self, sifted: Sifted, leading: bool) -> None:
        ids = sifted.receipts.ids
        afresh = not self._ids or (leading and (self._first_id == 1 or not self._session_present))
        last = ids[0] - 1 if afresh else self._ids[-1]
        if ids == list(range(last + 1, last + 1 + len(ids))):
            return
        for place, packet_id in enumerate(ids):
            skipped, last = (packet_id - last - 1) % _IDS, packet_id
            if skipped < _IDS - _REUSE_REACH or (sifted.receipts.skips_ids and packet_id > 1):
                sifted.dropped += skipped
            elif leading and place == 0:
                sifted.rolled_back = True
            else:
                sifted.receipts.reuses_ids, sifted.dropped, sifted.rolled_back = True, 0, False
                return
        recent = [*self._ids[-_SAMPLE:], *ids[:_SAMPLE]]
        if sifted.receipts.skips_ids or not any(after == before + 1 for before, after in pairwise(recent)):
            sifted.dropped, sifted.rolled_back = 0, False
