"""What the page draws for one search: the belief at a size fit for a screen, with its regions and routes."""

import math
from base64 import b64encode
from collections import OrderedDict
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from stream.estimators.search.maps.snapshot import Snapshot
from stream.inference.planning.swaths import block_sums

if TYPE_CHECKING:
    from stream.estimators.search.estimator import SearchEstimator

Box = tuple[float, float, float, float]
"""The lowest and highest x, then the lowest and highest y."""

_SIDE, _PREVIEW_SIDE = 256, 128
_REGION_SIDE = 128
_REMEMBERED = 32
_SPECK = 3
_TAIL = 0.015


class SearchMaps:
    """Remembers the last few, since copying a large grid costs far more than all the rest of a view."""

    def __init__(self) -> None:
        self._drawn: OrderedDict[tuple[object, ...], tuple[object, dict[str, Any]]] = OrderedDict()

    def draw(
        self,
        search: "SearchEstimator",
        entity: str,
        estimate: dict[str, Any],
        detail: dict[str, Any],
        box: Box | None,
        preview: bool,
    ) -> dict[str, Any]:
        routes = detail.pop("routes")
        key, version = (search.context.name, entity, box, preview), (estimate, routes)
        known, drawn = self._drawn.pop(key, (None, {}))
        if known != version:
            snapshot = search.snapshot(entity)
            drawn = {"heat": _heat(snapshot, box, preview), "routes": _routes_on_grid(snapshot, routes)}
        self._drawn[key] = version, drawn
        if len(self._drawn) > _REMEMBERED:
            self._drawn.popitem(last=False)
        return drawn


def _heat(snapshot: Snapshot, box: Box | None, preview: bool) -> dict[str, Any]:
    """A large grid is summed into blocks. Within a `box` they are smaller, down to the grid's own cells."""
    shown = _coarse(_cropped(snapshot, box) if box else snapshot, _PREVIEW_SIDE if preview else _SIDE)
    whole = _coarse(snapshot if box else shown, _REGION_SIDE)
    highest = float(shown.probability.max())
    # Shades go by the square root, or all but the peak would look empty.
    shades = np.rint(255 * np.sqrt(shown.probability.clip(min=0) / (highest or 1))).astype(np.uint8)
    return {
        "x": shown.x,
        "y": shown.y,
        "cell": shown.cell,
        "shape": shades.shape,
        "highest": highest,
        "shades": b64encode(shades.tobytes()).decode(),
        "focus": _focus(whole),
        "regions": [] if preview else _regions(whole),
    }


def _focus(snapshot: Snapshot) -> list[float]:
    """The box that holds nearly all of the belief, which is where the map opens."""
    edges = []
    for axis, corner in enumerate(snapshot.corner):
        held = np.cumsum(snapshot.probability.sum(axis))
        first, last = np.searchsorted(held, held[-1] * np.array([_TAIL, 1 - _TAIL]))
        edges += [corner + first * snapshot.cell, corner + (last + 1) * snapshot.cell]
    return edges


def _routes_on_grid(snapshot: Snapshot, routes: dict[str, Any] | None) -> list[dict[str, Any]]:
    return [
        {"points": snapshot.from_world(feature["geometry"]["coordinates"]).tolist(), **feature["properties"]}
        for feature in (routes or {}).get("features", ())
    ]


def _regions(snapshot: Snapshot) -> list[dict[str, Any]]:
    from stream.estimators.search.maps.geojson import regions_geojson  # it brings in shapely

    features = regions_geojson(replace(snapshot, crs=None))["features"]
    return [
        {
            "rings": [
                ring for polygon in feature["geometry"]["coordinates"] for ring in polygon if _is_large(ring, snapshot)
            ],
            **feature["properties"],
        }
        for feature in features
    ]


def _is_large(ring: list[tuple[float, float]], snapshot: Snapshot) -> bool:
    """Swept ground breaks into specks, whose outlines would hide the tracks."""
    return bool(np.ptp(ring, axis=0).min() > min(_SPECK, max(snapshot.probability.shape) / 40) * snapshot.cell)


def _cropped(snapshot: Snapshot, box: Box) -> Snapshot:
    def span(low: float, high: float, corner: float, cells: int) -> slice:
        first, last = np.clip([(low - corner) / snapshot.cell, (high - corner) / snapshot.cell], 0, cells - 1)
        return slice(int(first), int(max(first, last)) + 1)

    columns = span(*box[:2], snapshot.corner[0], snapshot.probability.shape[1])
    rows = span(*box[2:], snapshot.corner[1], snapshot.probability.shape[0])
    x, y = snapshot.x + columns.start * snapshot.cell, snapshot.y + rows.start * snapshot.cell
    return replace(snapshot, probability=snapshot.probability[rows, columns], x=x, y=y)


def _coarse(snapshot: Snapshot, side: int) -> Snapshot:
    block = math.ceil(max(snapshot.probability.shape) / side)
    if block == 1:
        return snapshot
    shift = (block - 1) * snapshot.cell / 2
    return replace(
        snapshot,
        probability=block_sums(snapshot.probability, block),
        x=snapshot.x + shift,
        y=snapshot.y + shift,
        cell=snapshot.cell * block,
    )
