"""Reads a search that was saved in store format 1, where it was a list and drifted as a grid."""

import math
from typing import Any

import msgspec

from stream.config.search.leeway import LeewayShares, pushes_of
from stream.estimators.search.drift.history import DriftHistory
from stream.estimators.search.saved import Loss, SavedCase, SavedDrift, SavedEntity, SavedLayer, SavedSearch, Timers

_CONVERTED = ("course", "step", "base")


def from_format_1(search: dict[str, Any], timers: list[Any], routes: bytes | None = None) -> SavedEntity:
    saved = msgspec.convert({key: value for key, value in search.items() if key not in _CONVERTED}, SavedSearch)
    cases, sealed_step, _ = search["base"] or ([], None, None)
    saved.base = [
        SavedCase(tuple(failed), chance, [SavedLayer(*layer[:-1]) for layer in layers])
        for _, failed, chance, layers in cases
    ]
    if (course := search["course"])["moves"]:
        now = max(saved.progress.time, search["step"] * course["step"])
        since = course["knots"][0][0]
        # Sealed grids have drifted up to their step, and particles take over from there.
        saved.drift = _drift(course, max(since, (sealed_step or -math.inf) * course["step"]), now)
    entity = SavedEntity(saved, Timers(*timers), routes)
    entity.timers.gone, entity.timers.heard = False, saved.progress.time
    return entity


def _drift(course: dict[str, Any], since: float, now: float) -> SavedDrift:
    """It has no error of its own, so it takes the config's for all its drift."""
    (_, _, forces, _), *later = course["knots"]
    configured = {cause: tuple(value) for cause, value in course["configured"].items()}
    downwind, crosswind = configured.pop("leeway")
    history = DriftHistory(changes={cause: [(-math.inf, forces[cause][0], forces[cause][1])] for cause in configured})
    for time, cause, values, _ in later:
        if cause in configured:
            history.change(cause, time, values[cause])
    history.configured = {cause: value for cause, value in configured.items() if any(value) or cause == "diffusion"}
    loss = Loss(since=(since, since), pushes=pushes_of(LeewayShares(downwind=downwind, crosswind=crosswind)))
    return SavedDrift(losses=[loss], history=history, now=now, step=course["step"])
