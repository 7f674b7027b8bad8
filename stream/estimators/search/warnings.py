"""What a search's prior comes to, and what in its config is valid and yet unlikely to be meant."""

from collections.abc import Iterator

import numpy as np

from stream.config.search import SearchConfig
from stream.estimators.search.maps.snapshot import Snapshot

_MUCH_OUTSIDE = 0.3
_FEW_CELLS = 9
_LEAST_JITTER = 5.0
_WIDEST_ON_FOOT = 100.0


def _cells_holding(prior: Snapshot, share: float) -> int:
    held = np.cumsum(np.sort(prior.probability, axis=None)[::-1])
    return int(np.searchsorted(held, share * held[-1])) + 1


def describe_prior(prior: Snapshot) -> str:
    inside, cells = float(prior.probability.sum()), _cells_holding(prior, 0.5)
    area = f" ({cells * prior.cell**2 / 1e6:.3g} km²)" if prior.crs else ""
    return (
        f"{max(1 - inside, 0):.1%} of the prior is outside the grid, and half of the rest is in {cells:,} cells{area}."
    )


def search_warnings(config: SearchConfig, prior: Snapshot, now: float) -> Iterator[str]:
    rows, columns = config.grid.shape
    configured = config.outside + sum(each.outside * each.weight for each in config.prior) / sum(
        each.weight for each in config.prior
    )
    if (beyond := 1 - prior.probability.sum() - configured) > _MUCH_OUTSIDE:
        yield f"{beyond:.0%} of the prior lies beyond the grid; check its coordinates, or make the grid larger"
    if rows * columns > 100 * _FEW_CELLS and (cells := _cells_holding(prior, 0.95)) <= _FEW_CELLS:
        yield f"nearly all of the prior is in {cells} cells; does a distance lack its unit, such as km?"
    if config.motion and config.motion.since and config.motion.since[0] > now:
        yield "motion.since is in the future, and the target stays put until then"
    for name, sensor in config.sensors.items():
        if not (sweep := sensor.sweep):
            continue
        if sweep.width > max(rows, columns) * config.grid.cell:
            yield f"{name} sweeps wider than the whole grid"
        if config.grid.on_earth and sweep.jitter is not None and sweep.jitter < _LEAST_JITTER:
            yield f"with a jitter of {sweep.jitter:g} m, {name} earns coverage from GPS noise while it stands"
        if config.grid.on_earth and sweep.width <= _WIDEST_ON_FOOT and "max_speed" not in sweep.model_fields_set:
            yield f"{name} has no max_speed, so a drive to the area counts as searching; on foot give about 3m/s"
