"""Fitting for programs: arrays and data frames in, an estimator's config out, through the code behind `fit`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream.config.base import as_name
from stream.config.discrete import HmmConfig
from stream.config.loading import parse_config
from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.estimators.output import Output
from stream.inference.arrays import Floats
from stream.learning.collecting import Collected, collect
from stream.learning.fitting import STARTS, fit_estimator
from stream.learning.history import build_history
from stream.learning.labels import LabelSource
from stream.readings.messages import Message

_NAME = "model"
_LABEL = "\0label"
_ENTITY = "\0entity"
_BATCH = 8192


def fit(
    data: Any,
    states: int | Sequence[Any] | Mapping[Any, float],
    *,
    labels: Any = None,
    times: Any = None,
    entities: Any = None,
    starts: int = STARTS,
    seed: int = 0,
    **keys: Any,
) -> dict[str, Any]:
    """An estimator's config, learned from a data frame, a mapping of columns or an array, with a row for each reading.

    `labels`, `times` and `entities` are each a column's name or a sequence. Other `keys` go into the config, such as
    `kind`, `topic`, `step` or `inputs`. By default it is an hmm with every other column as an input.
    """
    columns = _columns(data)
    used = [one for one in (labels, times, entities) if isinstance(one, str)]
    names = [str(number) for number in range(states)] if isinstance(states, int) else states
    outline: dict[str, Any] = {
        "kind": "hmm",
        "topic": "readings/{entity}",
        "states": names if isinstance(names, Mapping) else [*names],
    }
    outline |= {"inputs": {name: {} for name in columns if name not in used}} | keys
    config = parse_config({"estimators": {_NAME: _plain(outline)}})
    collected = _collect(config, columns, labels, times, entities, weighs=False)
    written = config.portable()["estimators"][_NAME]
    return fit_estimator(collected, written, lambda _doing, _share: None, starts, seed).estimator


def model_arrays(estimator: Mapping[str, Any], data: Any, *, times: Any = None) -> tuple[Floats, Floats, Floats]:
    """`initial`, `transitions` and `log_likelihoods` for `forward`, `smooth` and `viterbi`: an hmm over one sequence.

    Without `step` there is a row for each reading, and a reading that the service would reject is an error.
    """
    config = parse_config({"estimators": {_NAME: _plain(estimator)}})
    own = config.estimators[_NAME]
    if not isinstance(own, HmmConfig) or not own.has_moves or own.lengths():
        raise BeliefstreamError("only an hmm with transitions, or with plain dwell times, is a matrix of moves")
    history = build_history(_collect(config, _columns(data), None, times, None, weighs=True))
    repeats = history.steps.importance.astype(np.int64)
    return own.prior(), own.matrix(), np.repeat(np.sum(history.weighed(), axis=0) / repeats[:, None], repeats, axis=0)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {as_name(_plain(key)): _plain(child) for key, child in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(child) for child in value]
    return value.item() if isinstance(value, np.generic) else value


def _columns(data: Any) -> dict[str, Any]:
    """An array's columns are x0, x1 and so on, and a lone one is x."""
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        return {str(name): data[name] for name in (data if isinstance(data, Mapping) else data.columns)}
    array = np.asarray(data)
    if array.ndim not in (1, 2):
        raise BeliefstreamError(f"data must have a row for each reading, but its shape is {array.shape}")
    array = array[:, None] if array.ndim == 1 else array
    return dict(zip(column_names(array.shape[1]), array.T, strict=True))


def column_names(count: int) -> list[str]:
    return ["x"] if count == 1 else [f"x{number}" for number in range(count)]


def _cells(column: ArrayLike) -> list[Any]:
    array = np.asarray(column)
    cells: list[Any] = array.tolist()
    if array.dtype.kind == "O":
        # Data frames have blanks of their own.
        return [_plain(cell) if isinstance(cell, str | int | float | np.generic) else None for cell in cells]
    return cells


def _seconds(times: ArrayLike) -> Floats:
    array = np.asarray(times)
    try:
        if array.dtype.kind == "M":
            seconds = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        else:
            seconds = np.array([one.timestamp() for one in array] if array.dtype.kind == "O" else array, np.float64)
    except (AttributeError, ValueError):
        raise BeliefstreamError("times must be seconds or dates, not text") from None
    if not (np.isfinite(seconds).all() and seconds.min(initial=0) >= 0):
        raise BeliefstreamError("times must all be given, and none can be negative")
    return np.asarray(seconds)


def _collect(
    config: Config, columns: dict[str, Any], labels: Any, times: Any, entities: Any, weighs: bool
) -> Collected:
    """Rows are sent as messages to a copy of the estimator that reads them all from one topic."""
    beside = {"labels": labels, "times": times, "entities": entities}
    for what, given in beside.items():
        if isinstance(given, str) and given not in columns:
            raise BeliefstreamError(f"{what}: there is no column {given!r}; the columns are {', '.join(columns)}")
    labels, times, entities = (columns[given] if isinstance(given, str) else given for given in beside.values())
    lengths = {len(one) for one in (*columns.values(), labels, times, entities) if one is not None}
    if len(lengths) != 1:
        raise BeliefstreamError(f"the columns, labels, times and entities must be equally long, not {sorted(lengths)}")
    size, written = lengths.pop(), config.portable()["estimators"][_NAME]
    if times is None and written.get("step"):
        raise BeliefstreamError("a model with a step needs times")
    routing = {
        "topic": "rows",
        "entity": "main" if entities is None else f"{{{_ENTITY}}}",
        "where": None,
        "time": None,
        "id": None,
        "availability": None,
    }
    inputs = {name: one if "clock" in (one or {}) else (one or {}) | routing for name, one in written["inputs"].items()}
    config = parse_config({"estimators": {_NAME: written | {"inputs": inputs}}})
    seconds = np.zeros(size) if times is None else _seconds(times)
    cells = {name: _cells(column) for name, column in columns.items()}
    cells |= {} if entities is None else {_ENTITY: np.asarray(entities, str).tolist()}
    cells |= {} if labels is None else {_LABEL: _cells(labels)}

    def batches() -> Iterator[list[Message]]:
        for rows in np.array_split(np.argsort(seconds, kind="stable"), size // _BATCH + 1):
            yield [
                Message("rows", {name: column[row] for name, column in cells.items()}, time)
                for row, time in zip(rows.tolist(), seconds[rows].tolist(), strict=True)
            ]

    out = Output()
    collected = collect(config, [_NAME], batches(), None if labels is None else LabelSource(_LABEL), out, weighs)[_NAME]
    if out.rejections and (weighs or collected is None):
        raise BeliefstreamError(f"{len(out.rejections):,} rows cannot be used; the first: {out.rejections[0].reason}")
    if collected is None:
        raise BeliefstreamError(f"too little data: no row holds any of the inputs, {', '.join(inputs)}")
    return collected
