"""Time and count by state, for each entity and period."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, TextIO

import numpy as np

from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.store.history.ordering import natural
from stream.store.history.periods import check_period, periods
from stream.store.history.reader import HistoryReader
from stream.store.history.schema import ALWAYS, NO_DATA

_COLUMNS = ("estimator", "entity", "period", "state", "seconds", "count")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def total_columns(by: str) -> tuple[str, ...]:
    return (*_COLUMNS, "shift") if by == "shift" else _COLUMNS


def totals(
    reader: HistoryReader,
    config: Config,
    entities: Sequence[tuple[str, str]],
    by: str,
    start: int = 0,
    end: int = ALWAYS,
    *,
    for_spreadsheet: bool = False,
    most: float = np.inf,
) -> Iterator[tuple[Any, ...]]:
    """Rows of `total_columns`, for the states that occurred. It refuses more than `most` entities times periods."""
    check_period(by, config.shifts)
    beginnings = [at for key in entities if (at := reader.beginning(*key)) is not None]
    if not beginnings:
        return
    # The first period is whole unless `start` cuts it, so nothing before the first stretch changes a total.
    start, end = max(start, min(beginnings)), min(end, reader.now)
    if start >= end:
        return
    cut = periods(by, start, end, config.timezone, config.shifts)
    if len(entities) * len(cut.starts) > most:
        raise BeliefstreamError(
            f"{len(entities):,} entities in {len(cut.starts):,} periods are too many for one answer; "
            "ask for fewer, or use `beliefstream report`"
        )
    shown = as_text if for_spreadsheet else str
    starts, shifts = np.array(cut.starts, object), np.array([shown(name) for name in cut.shifts], object)
    for estimator, entity in entities:
        timeline = reader.timeline(estimator, entity, start, end)
        order = [timeline.states.index(name) for name in ordered_states(config, estimator, timeline.states)]
        seconds, counts = timeline.seconds(cut.edges)[:, order], timeline.counts(cut.edges)[:, order]
        period, state = found = np.nonzero(seconds)
        yield from zip(
            repeat(shown(estimator)),
            repeat(shown(entity)),
            starts[period].tolist(),
            np.array([shown(timeline.states[code]) for code in order], object)[state].tolist(),
            seconds[found].round(3).tolist(),
            counts[found].tolist(),
            *([shifts[period].tolist()] if by == "shift" else []),
            strict=False,
        )


def ordered_states(config: Config, estimator: str, states: Iterable[str]) -> list[str]:
    """The config's order, then those that it no longer has, then `NO_DATA`."""
    places = {name: place for place, name in enumerate(getattr(config.estimators.get(estimator), "names", ()))}
    return sorted(states, key=lambda name: (name == NO_DATA, places.get(name, len(places)), natural(name)))


def as_text(name: str) -> str:
    """A name as a cell that a spreadsheet will not take for a formula."""
    return "'" + name if name.startswith(_FORMULA_STARTS) or name.lstrip().startswith(_FORMULA_STARTS) else name


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """The header waits for the first row, so that a refusal prints nothing."""
    rows = iter(rows)
    first = next(rows, None)
    # With this line ending, both kinds of line break inside a name are quoted.
    writer = csv.writer(file, lineterminator="\r\n")
    writer.writerows([columns] if first is None else [columns, first])
    writer.writerows(rows)
