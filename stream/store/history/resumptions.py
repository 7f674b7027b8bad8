"""Entities whose history goes on after a break: a time with history off, or in which they were set aside.

The engine knows nothing of the break, so its open segment and its outages reach back across it. History has already
accounted for that time, and takes them only from the moment of the resumption.
"""

import sqlite3
from collections.abc import Iterable

from stream.store.history.schema import GAP, OWN, SEGMENT, Row

Key = tuple[str, str]
RESUMED_AT = f"coalesce((SELECT time FROM history_resumptions WHERE {OWN}), 0)"


def read_resumptions(database: sqlite3.Connection) -> dict[Key, int]:
    return {
        (estimator, entity): time for estimator, entity, time in database.execute("SELECT * FROM history_resumptions")
    }


def write_resumptions(database: sqlite3.Connection, times: Iterable[tuple[Key, int | None]]) -> None:
    """None is for an entity that has gone."""
    for key, time in times:
        if time is None:
            database.execute("DELETE FROM history_resumptions WHERE estimator = ? AND entity = ?", key)
        else:
            database.execute("REPLACE INTO history_resumptions VALUES (?, ?, ?)", (*key, time))


def span_from(row: Row, time: int | None) -> Row | None:
    """A row of `history_spans`, without its part before `time`."""
    if time is None or row[3] >= time or row[2] not in (SEGMENT, GAP):
        return row
    estimator, entity, kind, _, epoch, first, end, state, last, exact, unobserved = row
    if end <= time and not first:  # A numbered segment stays, since its state may stand until the next one starts.
        return None
    end = max(end, time)
    unobserved = unobserved and min(unobserved, (end - time) / 1e6)
    return estimator, entity, kind, time, epoch, first, end, state, last, exact, unobserved


def entity_from(row: Row, time: int) -> Row:
    """The same for a row of `history_entities`."""
    estimator, entity, state, since, stale_since, epoch, earlier, earlier_since = row
    since, stale_since, earlier_since = (each and max(each, time) for each in (since, stale_since, earlier_since))
    return estimator, entity, state, since, stale_since, epoch, earlier, earlier_since
