"""What a map can show of a drift beyond the belief, and what `check` says of its forecasts."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from stream.estimators.kinds import Findings
from stream.inference.arrays import Floats
from stream.readings.times import iso_time

if TYPE_CHECKING:
    from stream.estimators.search.drift.ledger import DriftLedger

_ARROWS_A_SIDE = 12
_NOTABLE = 0.05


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


def forecast_findings(ledger: "DriftLedger", now: float) -> Findings:
    """What each forecast covers, and where that falls short of the search."""
    model, findings = ledger.model, Findings([], [])
    since = min(loss.since[0] if loss.dated else now for loss in model.losses)
    places = np.ascontiguousarray(model.draws.places)
    for each in model.forecasts:
        period = "at all times" if math.isinf(each.period[0]) else "from {} to {}".format(*map(iso_time, each.period))
        findings.notes.append(f"{each.name} gives the {each.cause} {period}.")
        findings.warnings.extend([f"{each.name} {each.doubt}"] * bool(each.doubt))
    for cause in dict.fromkeys(each.cause for each in model.forecasts):
        own = [each for each in model.forecasts if each.cause == cause]
        if (first := min(each.period[0] for each in own)) > since:
            findings.warnings.append(f"the {cause}'s forecast begins at {iso_time(first)}, after the drift does")
        if (last := max(each.period[1] for each in own)) < now:
            findings.warnings.append(f"the {cause}'s forecast ended at {iso_time(last)}; add a newer file")
        if (beyond := 1 - np.any([each.velocities.at(places, now)[1] for each in own], 0).mean()) > _NOTABLE:
            findings.warnings.append(f"{beyond:.0%} of the prior lies beyond the {cause}'s forecast")
    if model.coast and not model.coast.exact and (dry := model.coast.covers(*places).mean()) > _NOTABLE:
        findings.warnings.append(
            f"{dry:.0%} of the prior is on the forecast's land, where it cannot strand; give a coast"
        )
    return findings
