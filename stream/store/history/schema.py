"""History's tables, which may change, and the views over them, which docs/history.md promises to keep.

Tables hold times as whole microseconds since the epoch, and views give seconds.
"""

from typing import Any

Row = tuple[Any, ...]

SEGMENT, GAP, RESET, LABEL, END, DECISION = KINDS = tuple(range(6))
"""The kinds of span. A label's `first` is when it was given, and its `epoch` orders those of one moment.

Without `step`, a segment ends at its last reading, and its state stands until the next segment starts. If a reset or
an expiry comes first, that moment is marked by an `END`. A decision's `first` counts the readings that it took.
"""

NO_DATA = "no data"
ALWAYS = 1 << 60
"""Later than any time."""
OWN = "estimator = :estimator AND entity = :entity"
"""The condition for one entity's rows."""

_NOW = "CAST((julianday('now') - 2440587.5) * 86400e6 AS INTEGER)"
_SAME = "s.estimator = p.estimator AND s.entity = p.entity"


def _covering(kind: int, column: str) -> str:
    """Of the newest span of this kind that starts by the piece `p`."""
    return (
        f"(SELECT {column} FROM history_spans s WHERE {_SAME} AND kind = {kind} AND s.start <= p.start "
        "ORDER BY s.start DESC, s.epoch DESC, s.first DESC LIMIT 1)"
    )


_FOLLOWED = (
    "EXISTS (SELECT 1 FROM (SELECT n.first FROM history_spans n WHERE n.estimator = s.estimator "
    f"AND n.entity = s.entity AND n.kind = {SEGMENT} AND n.start > s.start ORDER BY n.start LIMIT 1) "
    "WHERE first = s.last + 1) OR EXISTS (SELECT 1 FROM history_spans n WHERE n.estimator = s.estimator "
    f"AND n.entity = s.entity AND n.kind = {END} AND n.start > p.start AND n.epoch = s.epoch)"
)
_SINCE_SETTLED = (
    "CASE WHEN s.epoch = e.epoch AND e.state IS NOT NULL AND NOT EXISTS (SELECT 1 FROM history_spans n "
    f"WHERE n.estimator = s.estimator AND n.entity = s.entity AND n.kind = {SEGMENT} AND n.start > s.start) "
    "THEN coalesce(nullif(e.earlier, s.state), e.state) END"
)
"""The state after the last segment `s`, where the live states that are kept do not reach back to it."""

TABLES = [
    """CREATE TABLE history_spans (
        estimator TEXT, entity TEXT, kind INTEGER, start INTEGER, epoch INTEGER, first INTEGER,
        "end" INTEGER NOT NULL, state TEXT, last INTEGER, exact INTEGER, unobserved REAL,
        PRIMARY KEY (estimator, entity, kind, start, epoch, first)) WITHOUT ROWID""",
    """CREATE TABLE history_events (
        estimator TEXT, entity TEXT, time INTEGER, number INTEGER, payload TEXT NOT NULL,
        PRIMARY KEY (estimator, entity, time, number)) WITHOUT ROWID""",
    # The live state, and the one before it. An entity that has gone has neither, and `since` is when it went.
    """CREATE TABLE history_entities (
        estimator TEXT, entity TEXT, state TEXT, since INTEGER NOT NULL, stale_since INTEGER, epoch INTEGER NOT NULL,
        earlier TEXT, earlier_since INTEGER, PRIMARY KEY (estimator, entity)) WITHOUT ROWID""",
    """CREATE TABLE history_resumptions (
        estimator TEXT, entity TEXT, time INTEGER NOT NULL, PRIMARY KEY (estimator, entity)) WITHOUT ROWID""",
    """CREATE TABLE history_chunks (
        id INTEGER PRIMARY KEY, estimator TEXT, kind TEXT, thinned INTEGER, first_entity TEXT, last_entity TEXT,
        start INTEGER, "end" INTEGER, bytes INTEGER, data BLOB NOT NULL)""",
    """CREATE INDEX history_chunks_by_time
        ON history_chunks (estimator, kind, "end", start, first_entity, last_entity, thinned, bytes)""",
    # One row, so that opening the store need not read all of history to learn its size.
    """CREATE TABLE history_counts (
        flushes INTEGER NOT NULL, row_bytes INTEGER NOT NULL, detail_bytes INTEGER NOT NULL,
        reconfigured_at INTEGER NOT NULL)""",
    "INSERT INTO history_counts VALUES (0, 0, 0, 0)",
    """CREATE VIEW entities AS
        SELECT estimator, entity, state, since / 1e6 AS since, stale_since / 1e6 AS stale_since
        FROM history_entities WHERE state IS NOT NULL""",
    f"""CREATE VIEW segments AS
        SELECT estimator, entity, state, start / 1e6 AS start, "end" / 1e6 AS "end", ("end" - start) / 1e6 AS seconds,
            unobserved, exact, epoch, nullif(first, 0) AS first, nullif(last, 0) AS last
        FROM history_spans WHERE kind = {SEGMENT}""",
    """CREATE VIEW events AS
        SELECT estimator, entity, time / 1e6 AS time, json_extract(payload, '$.event') AS event,
            json_extract(payload, '$.name') AS name, json_extract(payload, '$.active') AS active,
            json_extract(payload, '$.duration') AS duration, json_extract(payload, '$.unobserved') AS unobserved,
            payload
        FROM history_events""",
    f"""CREATE VIEW labels AS
        SELECT estimator, entity, state, start / 1e6 AS start, "end" / 1e6 AS "end", first / 1e6 AS time
        FROM history_spans WHERE kind = {LABEL}""",
    # Time is cut wherever a span starts or ends, and each piece takes the state of the topmost span over it.
    f"""CREATE VIEW timeline AS
        WITH edges AS (
            SELECT estimator, entity, start AS edge FROM history_spans
            UNION ALL SELECT estimator, entity, "end" FROM history_spans
            UNION ALL SELECT estimator, entity, since FROM history_entities
            UNION ALL SELECT estimator, entity, earlier_since FROM history_entities WHERE earlier_since IS NOT NULL
            UNION ALL SELECT estimator, entity, stale_since FROM history_entities WHERE stale_since IS NOT NULL
            UNION ALL SELECT estimator, entity, {_NOW} FROM history_entities WHERE state IS NOT NULL),
        pieces AS (
            SELECT estimator, entity, edge AS start,
                lead(edge) OVER (PARTITION BY estimator, entity ORDER BY edge) AS "end" FROM edges),
        layers AS (
            SELECT p.*,
                (SELECT state FROM history_spans s WHERE {_SAME} AND kind = {LABEL} AND s.start <= p.start
                    AND s."end" > p.start ORDER BY s.first DESC, s.epoch DESC LIMIT 1) AS label,
                {_covering(GAP, 's."end" > p.start')} OR e.stale_since <= p.start AS stale,
                {_covering(SEGMENT, f'CASE WHEN s."end" > p.start OR {_FOLLOWED} THEN state END')} AS settled,
                CASE WHEN e.since <= p.start THEN e.state WHEN e.earlier_since <= p.start THEN e.earlier
                    ELSE {_covering(SEGMENT, _SINCE_SETTLED)} END AS live
            FROM pieces p JOIN history_entities e USING (estimator, entity) WHERE p."end" > p.start)
        SELECT estimator, entity, coalesce(label, CASE WHEN stale THEN '{NO_DATA}' END, settled, live) AS state,
            start / 1e6 AS start, "end" / 1e6 AS "end", ("end" - start) / 1e6 AS seconds,
            label IS NOT NULL AS labelled, settled IS NULL AND live IS NOT NULL AS open
        FROM layers WHERE state IS NOT NULL""",
]
"""The statements that format 2 adds, one statement each."""


def microseconds(seconds: float) -> int:
    return round(seconds * 1e6)
