"""One page of the entity list. Sorting works on columns, and only the rows shown become estimates."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from stream.engine.engine import Engine
from stream.inference.arrays import Floats, Ints

ORDERS = ("changed", "uncertain", "name")
_SHOWN = ("state", "probability", "decision", "success", "readings", "quiet", "offline")


def list_entities(
    engine: Engine, estimators: Sequence[str], search: str, order: str, page: int, size: int
) -> dict[str, Any]:
    """Pages count from 1. One past the end gives the last, since entities may expire while somebody looks."""
    overviews = [engine.estimators[name].overview() for name in estimators]
    names = list(chain.from_iterable(overview.entities for overview in overviews))
    owners = np.repeat(np.arange(len(overviews)), [len(overview.entities) for overview in overviews])
    changed = np.concatenate([overview.changed_at for overview in overviews])
    uncertainty = np.concatenate([overview.uncertainty for overview in overviews])

    rows: Ints = np.arange(len(names))
    if wanted := search.strip().casefold():
        rows = np.flatnonzero([wanted in name.casefold() for name in names])
    pages = max(1, -(-len(rows) // size))
    page = min(page, pages)
    if order == "name":
        ranked = sorted(rows.tolist(), key=names.__getitem__)
    else:
        ranked = rows[_largest((changed if order == "changed" else uncertainty)[rows], page * size)].tolist()

    entities = []
    for row in ranked[(page - 1) * size : page * size]:
        estimator = estimators[owners[row]]
        estimate = engine.estimate(estimator, names[row]) or {}
        entities.append(
            {"estimator": estimator, "entity": names[row], "changed": changed[row], "uncertainty": uncertainty[row]}
            | {key: estimate[key] for key in _SHOWN if key in estimate}
        )
    return {"total": len(rows), "page": page, "pages": pages, "entities": entities}


def _largest(values: Floats, count: int) -> Ints:
    """The positions of the largest values, in order. Ties keep their order, so that pages never overlap."""
    if count >= len(values):
        return np.argsort(-values, kind="stable")
    candidates = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]
