"""What a map can show of a drift, beyond the belief."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from stream.inference.arrays import Floats

if TYPE_CHECKING:
    from stream.estimators.search.drift.ledger import DriftLedger

_ARROWS_A_SIDE = 12


def drift_detail(ledger: "DriftLedger") -> dict[str, Any]:
    belief, model, draws = ledger.belief, ledger.model, ledger.model.draws
    grid, now = belief.grid, belief.tick * model.tick
    west, south, east, north = grid.bounds
    spread = (np.arange(_ARROWS_A_SIDE) + 0.5) / _ARROWS_A_SIDE
    places = np.reshape(np.meshgrid(west + (east - west) * spread, south + (north - south) * spread), (2, -1))
    places = np.ascontiguousarray(places[:, ~model.coast.covers(*places)]) if model.coast else places

    def arrows(cause: str) -> list[list[float]]:
        flow, _ = model.flow(cause, model.history.mean(cause, now, now + model.tick), places, now)
        return [[float(f"{value:.6g}") for value in row] for row in np.vstack([places, flow]).T] if flow.any() else []

    def middle(of: Floats, weights: Floats) -> dict[str, Any] | None:
        return grid.place(*np.average(of, 1, weights).tolist()) if weights.any() else None

    scenario_of = draws.scenarios[belief.particles.parents]
    return {
        "scenarios": [
            {
                "name": loss.name,
                "since": list(loss.since),
                "origin": middle(draws.places, draws.weights * (draws.scenarios == index)),
                "now": middle(belief.cloud.places, belief.weights() * belief.cloud.mapped * (scenario_of == index)),
            }
            for index, loss in enumerate(model.losses)
        ],
        "current": arrows("current"),
        "wind": arrows("wind"),
        "coast": model.coast.outlines(grid) if model.coast else [],
        "forecasts": [
            {"cause": each.cause, "file": each.name, "retired": each.until < math.inf}
            | {
                key: time if math.isfinite(time) else None
                for key, time in zip(("start", "end"), each.period, strict=True)
            }
            for each in model.forecasts
        ],
        "configured_grid": asdict(model.scene.geometry),
    }
