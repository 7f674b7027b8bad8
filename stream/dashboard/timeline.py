"""History as a chart needs it: columns, thinned so that peaks and gaps survive. Times are seconds since the epoch."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from stream.config.inputs import Input
from stream.config.source import EstimatorConfig
from stream.estimators.discrete.inputs import MISSING, OFFLINE, VALUE
from stream.inference.arrays import Floats, Ints
from stream.store.history.blocks import BUCKET, STALE, STATE, likeliest, outstanding
from stream.store.history.reader import Detail
from stream.store.history.schema import microseconds
from stream.store.history.timeline import Timeline

_ROWS_A_BUCKET = 4


def bands(timeline: Timeline, states: Sequence[str], start: int, end: int, points: int) -> dict[str, Any]:
    """Each stretch, or if there are more than `points`, each state's share of that many equal parts."""
    timeline = timeline.within(start, end)
    if len(timeline) <= points:
        names = [timeline.states[code] for code in timeline.state.tolist()]
        return {"thinned": False, "start": timeline.start / 1e6, "end": timeline.end / 1e6, "state": names}
    edges = np.unique(np.linspace(start, end, points + 1).astype(np.int64))
    shares = timeline.seconds(edges).T / (np.diff(edges) / 1e6)
    by_state = {name: np.ascontiguousarray(shares[timeline.states.index(name)].round(4)) for name in states}
    return {"thinned": True, "edges": edges / 1e6, "shares": by_state}


def _drawn(time: Ints, columns: Sequence[Any], start: int, points: int) -> tuple[Ints, bool]:
    """The rows to send, from the one that stood at `start`, and whether some were left out."""
    first = int(np.searchsorted(time, start))
    if first and (first == len(time) or time[first] > start):
        first -= 1
    rows = np.arange(first, len(time))
    if len(rows) <= points:
        return rows, False
    begun = max(start, int(time[first]))
    width = (int(time[-1]) - begun) // max(points // _ROWS_A_BUCKET, 1) + 1
    return rows[outstanding((time[first:] - begun) // width, [column[first:] for column in columns])], True


def estimate_columns(detail: Detail | None, start: int, points: int) -> dict[str, Any]:
    if detail is None:
        return {"thinned": False, "time": [], "state": [], "stale": [], "probabilities": {}}
    block = detail.block
    shown = likeliest(block).tolist()
    columns = [np.ascontiguousarray(block.values[:, column]) for column in (0, 1, *shown)]
    rows, thinned = _drawn(block.time, columns, start, points)
    block = block.take(rows)
    states = block.states
    return {
        "thinned": thinned or detail.thinned_until > start,
        "time": block.time / 1e6,
        "state": [states[code] for code in block.column(STATE).astype(np.int64).tolist()],
        "stale": block.column(STALE) > 0,
        "probabilities": {states[column - 2]: np.ascontiguousarray(block.values[:, column]) for column in shown},
    }


def with_latest(columns: dict[str, Any], estimate: dict[str, Any] | None, end: int) -> dict[str, Any]:
    """Adds the estimate as it stands, which may not have been published yet."""
    if not estimate or "probabilities" not in estimate:
        return columns
    time, rows = datetime.fromisoformat(estimate["time"]).timestamp(), len(columns["time"])
    if time > end / 1e6 or (rows and time < columns["time"][-1]):
        return columns
    latest, past = estimate["probabilities"], columns["probabilities"]
    return columns | {
        "time": np.append(columns["time"], time),
        "state": [*columns["state"], estimate["state"]],
        "stale": np.append(np.asarray(columns["stale"], np.bool_), bool(estimate.get("stale"))),
        "probabilities": {
            state: np.append(past.get(state, np.zeros(rows)), latest.get(state, 0))
            for state in dict.fromkeys([*past, estimate["state"]])
        },
    }


def reading_columns(
    detail: Detail | None, config: EstimatorConfig | None, start: int, end: int, points: int
) -> list[dict[str, Any]]:
    """One for each channel. A null says that from then on there was no value."""
    if detail is None:
        return []
    block, sources, channels = detail.block, config.sources() if config else {}, []
    for column in [column for column in block.columns if column[0] == "value"]:
        _, name, channel = column
        source = sources.get(name)
        status = block.column(("status", name))
        rows = (status == VALUE) | (status == MISSING) | (status == OFFLINE)
        time, values = block.time[rows], block.column(column)[rows]
        if source and source.hold:
            time, values = _with_lapses(time, values, microseconds(source.hold), end, detail.thinned_until)
        drawn, thinned = _drawn(time, [values, np.isnan(values).astype(np.float32)], start, points)
        words = block.words.get(channel)
        rate = source.rate if isinstance(source, Input) else None
        channels.append(
            {
                "name": channel if channel == name else f"{name}: {channel}",
                "input": name,
                "symbols": words is not None,
                "held": bool(source and source.evidence == "latest"),
                "hold": source and source.hold,
                "rate_per": rate and rate.per,
                "thinned": thinned or detail.thinned_until > start,
                "time": time[drawn] / 1e6,
                "value": values[drawn] if words is None else [words.get(code) for code in values[drawn].tolist()],
            }
        )
    return channels


def _with_lapses(time: Ints, values: Floats, hold: int, end: int, thinned_until: int) -> tuple[Ints, Floats]:
    """Adds a NaN wherever `hold` ran out."""
    following = np.append(time[1:], end)[: len(time)]
    # Inside a bucket that was thinned, a long interval is no sign of silence.
    unknown = (following <= thinned_until) & (time // BUCKET == following // BUCKET)
    lapses = np.flatnonzero((following - time > hold) & ~unknown & ~np.isnan(values))
    return np.insert(time, lapses + 1, time[lapses] + hold), np.insert(values, lapses + 1, np.nan)
