"""Takes the snapshot of a search from which maps and plans are made, on any thread."""

from collections.abc import Iterable
from functools import partial
from typing import cast

import msgspec

from stream.estimators.search.looks import Detector
from stream.estimators.search.maps.snapshot import Lead, Searcher, Snapshot, Sweeper
from stream.estimators.search.search import Search
from stream.inference.grids.curves import Curve


def snapshot_of(search: Search, detectors: Iterable[Detector], now: float, with_pod: bool = True) -> Snapshot:
    """Without `with_pod` it is quicker to take, and every area's POD reads 0."""
    moving = search.drift.belief_at(now) if search.drift else None
    belief = moving or search.ledger.belief
    grid, terrain = belief.grid, search.scene.terrain_on(belief.grid)
    barriers, drawings = search.barriers, search.progress.drawings
    sweepers = {
        each.sensor: Sweeper(
            each.width,
            cast(Curve, each.curve),
            each.max_speed,
            terrain if each.terrain else None,
            belief.working(each.sensor),
            search.keep_out(each.sensor),
        )
        for each in detectors
        if each.sweeps
    }
    searchers = tuple(Searcher(name, sensor, last.x, last.y) for (sensor, name), last in search.searchers.items())
    leads = tuple(
        Lead(look.id, look.kind, look.x, look.y, look.error, look.probability, look.name)
        for look in search.ledger.contacts.values()
        if look.counts
    )
    return Snapshot(
        *(belief.probabilities(), grid.x, grid.y, grid.cell, grid.crs, now, sweepers, searchers),
        drift=moving.velocity if moving else (0.0, 0.0),
        paths=moving.outlook(now) if moving and not moving.model.calm_from(now) else None,
        areas=partial(search.site.areas, msgspec.structs.replace(drawings, areas=dict(drawings.areas)), search.scene),
        uses_areas=search.uses_areas,
        barriers=barriers,
        pod_maps=belief.pod_maps() if with_pod else None,
        leads=leads,
        success=belief.success,
        land=moving.model.coast.wkb if moving and moving.model.coast else None,
        drift_summary=moving.summary() if moving else {},
    )
