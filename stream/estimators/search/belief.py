"""What is asked of a search's belief, and the belief about a target that stays put: layers of weights on a grid.

A sensor that may never have worked doubles the layers. Contacts do not enter `success`, so from the first one each
layer also has a twin that leaves them out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from stream.estimators.search.geometry import Geometry
from stream.estimators.search.looks import RULED_OUT, Detector, Look, footprint_of
from stream.estimators.search.scene import Scene
from stream.estimators.search.site import barred_cells
from stream.inference.arrays import Bools, Floats
from stream.inference.grids.grid import Box, Grid
from stream.inference.grids.layer import Layer
from stream.inference.grids.peaks import BestLook, Tiles
from stream.inference.grids.radial import RadialLook

_FLOOR, _FLOOR_IF_UNFORESEEN = 1e-12, 1e-3
"""What a find adds to the weights around it, in shares of an even prior, so that it wins even where they are 0."""
_MOST_PENDING_BOXES = 512


class Spot(NamedTuple):
    """A cell's centre, with a probability."""

    x: float
    y: float
    value: float


def spot_of(grid: Grid, cell: int, value: float) -> Spot:
    return Spot(*grid.centre(cell), min(float(value), 1.0))


def failure_cases(doubts: Mapping[str, float]) -> dict[tuple[str, ...], float]:
    """Each set of sensors that may never have worked, with its chance."""
    cases = {}
    for failures in product((False, True), repeat=len(doubts)):
        fates = list(zip(doubts.items(), failures, strict=True))
        failed = tuple(sensor for (sensor, _), fails in fates if fails)
        cases[failed] = math.prod(doubt if fails else 1 - doubt for (_, doubt), fails in fates)
    return cases


class Belief(Protocol):
    """Where the target is, whether it is kept as cells or as particles."""

    @property
    def grid(self) -> Geometry:
        """What its maps are drawn on."""

    @property
    def success(self) -> float:
        """The chance that the looks so far would have found the target."""

    @property
    def outside(self) -> float:
        """The chance that the target is not on the grid."""

    def probabilities(self) -> Floats: ...

    def working(self, sensor: str) -> float: ...

    def peak(self) -> Spot: ...

    def best_look(self, detector: Detector, keep_out: tuple[bytes, ...]) -> Spot:
        """From where, outside these shapes, one more look would find most."""

    def chance_of(self, look: Look, detector: Detector) -> float:
        """That the target is where this look would report it."""

    def findable(self, detector: Detector, grid: Geometry, box: Box) -> Floats:
        """For some cells of its own grid or the config's, the chance that the target is there and the sensor works."""

    def pod_maps(self) -> tuple[Floats, Floats]:
        """The probability in each cell had nobody looked, and the part of it that the looks would have missed."""


@dataclass(slots=True)
class Case:
    """The layers for one set of sensors that have failed."""

    failed: tuple[str, ...]
    chance: float
    searched: Layer
    """Weighed by misses alone."""
    believed: Layer

    @property
    def layers(self) -> tuple[Layer, ...]:
        return (self.searched,) if self.believed is self.searched else (self.searched, self.believed)

    def copy(self) -> "Case":
        layers = [layer.copy() for layer in self.layers]
        return Case(self.failed, self.chance, layers[0], layers[-1])


class Blend:
    """The weighted sum of some layers and its summaries, brought up to date only where they have changed."""

    def __init__(self, cases: list[Case], scales: list[float], whole: Box) -> None:
        self._parts = [(case.believed, scale) for case, scale in zip(cases, scales, strict=True)]
        self._whole = whole
        self._pending = [whole]
        self._finders: dict[Detector, BestLook] = {}
        first, self.scale = self._parts[0]
        self._weights, self._tiles = first.weights, first.tiles
        if len(cases) > 1:
            self._weights, self._tiles, self.scale = np.empty_like(first.weights), Tiles(first.weights.shape), 1.0

    def touch(self, box: Box, rose: bool) -> None:
        self._pending = [*self._pending, box] if len(self._pending) < _MOST_PENDING_BOXES else [self._whole]
        for finder in self._finders.values():
            finder.touch(box, rose)

    @property
    def weights(self) -> Floats:
        """To be multiplied by `scale`."""
        for box in self._pending if len(self._parts) > 1 else ():
            self._weights[box.slices] = sum(layer.weights[box.slices] * scale for layer, scale in self._parts)
            self._tiles.touch(box)
        self._pending = []
        return self._weights

    def peak(self) -> tuple[int, float]:
        cell = self._tiles.peak(self.weights)
        return cell, float(self._weights.flat[cell]) * self.scale

    def best_look(self, detector: Detector, scene: Scene, barred: Bools | None) -> tuple[int, float]:
        if detector not in self._finders or self._finders[detector].barred is not barred:
            self._finders[detector] = BestLook(footprint_of(detector, scene.geometry), detector.ground(scene), barred)
        self._tiles.total(self.weights)
        cell, value = self._finders[detector].find(self._weights, self._tiles.highest)
        return cell, value * self.scale


class GridBelief:
    """The belief about a target that stays put."""

    def __init__(self, scene: Scene, cases: list[Case]) -> None:
        self.scene = scene
        self.grid = scene.geometry
        self.cases = cases
        self._blends: dict[str | None, Blend] = {}
        self._blended = self._exponents()
        self._mass: float | None = None

    @classmethod
    def of_prior(cls, scene: Scene, doubts: Mapping[str, float], points: int) -> "GridBelief":
        """Its layers share the scene's array, so it is only for copying from."""
        layer = Layer(scene.prior, scene.outside, points)
        return cls(scene, [Case(failed, chance, layer, layer) for failed, chance in failure_cases(doubts).items()])

    def copy(self) -> "GridBelief":
        return GridBelief(self.scene, [case.copy() for case in self.cases])

    def copy_box(self, source: "GridBelief", box: Box) -> None:
        for case, earlier in zip(self.cases, source.cases, strict=True):
            for layer, was in zip(case.layers, (earlier.searched, earlier.believed), strict=False):
                layer.copy_box(was, box)
        self._touch(box, rose=True)

    def scaled_like(self, other: "GridBelief") -> bool:
        return [[case.searched.exponent, case.believed.exponent] for case in self.cases] == [
            [case.searched.exponent, case.believed.exponent] for case in other.cases
        ]

    def weigh(self, look: Look, detector: Detector, within: Box | None = None) -> None:
        """Bayes' rule, but for the division: every summary divides by the same total."""
        if not look.is_miss and self.cases[0].believed is self.cases[0].searched:
            self._blends.clear()
            for case in self.cases:
                case.believed = case.searched.copy()
        for case in self.cases:
            works = detector.sensor not in case.failed
            if look.kind == "confirmed":
                self._confirm(case, look, detector, within)
            elif works and look.kind == "stretch":
                self._sweep(case, look, detector, within)
            elif works and look.kind == "look" and look.cells is None:
                self._look(case, look, detector, within)
            elif works and look.counts:
                box, chances = self._chances(look, detector, within)
                factors = look.factors(detector, chances)
                for layer in case.layers if look.is_miss else [case.believed]:
                    layer.weigh(box, factors)
                if not look.is_miss:
                    case.believed.rescale()
                self._touch(box, rose=not look.is_miss)

    def chance_of(self, look: Look, detector: Detector) -> float:
        found = 0.0
        for case, scale in zip(self.cases, self._scales(), strict=True):
            if detector.sensor not in case.failed:
                box, chances = self._chances(look, detector, None)
                found += scale * float((case.believed.weights[box.slices] * chances).sum())
        return found / self.mass

    def _chances(self, look: Look, detector: Detector, within: Box | None) -> tuple[Box, Floats]:
        box = look.box(detector, self.grid)
        box = box.within(within) if within else box
        return box, look.chances(detector, self.scene, box)

    def _look(self, case: Case, look: Look, detector: Detector, within: Box | None) -> None:
        grid, cell, box = self.grid, self.grid.cell, look.box(detector, self.grid).within(within or self.grid.whole)
        place = (look.x - grid.x) / cell, (look.y - grid.y) / cell
        radial = RadialLook(*place, float(detector.p0), detector.fading * cell, detector.reach / cell * (1 + 1e-12))
        for layer in case.layers:
            layer.look(box, radial, detector.ground(self.scene))
        self._touch(box, rose=False)

    def _sweep(self, case: Case, look: Look, detector: Detector, within: Box | None) -> None:
        assert look.start
        grid = self.scene.geometry
        (_, x0, y0), x1, y1 = look.start, look.x, look.y
        box = grid.box(x0, y0, x1, y1, detector.reach)
        box = box.within(within) if within else box
        if box.cells:
            cell = grid.cell
            stretch = (x0 - grid.x) / cell, (y0 - grid.y) / cell, (x1 - grid.x) / cell, (y1 - grid.y) / cell
            for layer in case.layers:
                layer.sweep(box, stretch, detector.width / cell, detector.curve, detector.ground(self.scene))
            self._touch(box, rose=False)

    def _confirm(self, case: Case, look: Look, detector: Detector, within: Box | None) -> None:
        grid = self.scene.geometry
        area = within or grid.whole
        factors = np.full((area.row_end - area.row, area.column_end - area.column), RULED_OUT)
        if detector.sensor not in case.failed:
            box, chances = self._chances(look, detector, area)
            factors[box.inside(area).slices] += chances
            unforeseen = self.scene.prior[box.slices] * grid.whole.cells < _FLOOR_IF_UNFORESEEN
            floors = np.where(unforeseen, _FLOOR_IF_UNFORESEEN, _FLOOR) / grid.whole.cells
            case.believed.weights[box.slices] += floors * (chances > 0)
        if within is None and grid.box(look.x, look.y, look.x, look.y, 0).cells:
            case.believed.outside *= RULED_OUT
        elif within is None:
            case.believed.outside += _FLOOR
        case.believed.weigh(area, factors)
        case.believed.rescale()
        self._touch(area, rose=True)

    def _touch(self, box: Box, rose: bool) -> None:
        self._mass = None
        for blend in self._blends.values():
            blend.touch(box, rose)

    def _exponents(self) -> list[int]:
        return [case.believed.exponent for case in self.cases]

    def _scales(self) -> list[float]:
        highest = max(self._exponents())
        return [math.ldexp(case.chance, case.believed.exponent - highest) for case in self.cases]

    def _blend(self, sensor: str | None = None) -> Blend:
        """The weight of the target being in each cell and, if a sensor is named, of that sensor working."""
        if self._blended != self._exponents():
            self._blends, self._blended = {}, self._exponents()
        key = sensor if sensor in self.cases[-1].failed else None
        if key not in self._blends:
            parts = [part for part in zip(self.cases, self._scales(), strict=True) if key not in part[0].failed]
            self._blends[key] = Blend(
                [case for case, _ in parts], [scale for _, scale in parts], self.scene.geometry.whole
            )
        return self._blends[key]

    @property
    def mass(self) -> float:
        if self._mass is None:
            self._mass = self._sum([case.believed.mass for case in self.cases])
        return self._mass

    @property
    def outside(self) -> float:
        return self._sum([case.believed.outside for case in self.cases]) / self.mass

    @property
    def success(self) -> float:
        unfound = sum(math.ldexp(case.chance * case.searched.mass, case.searched.exponent) for case in self.cases)
        return 1 - unfound if unfound < 1 - 1e-13 else 0.0

    def working(self, sensor: str) -> float:
        return self._sum([case.believed.mass * (sensor not in case.failed) for case in self.cases]) / self.mass

    def probabilities(self) -> Floats:
        blend = self._blend()
        return blend.weights * (blend.scale / self.mass)

    def peak(self) -> Spot:
        cell, weight = self._blend().peak()
        return spot_of(self.grid, cell, weight / self.mass)

    def best_look(self, detector: Detector, keep_out: tuple[bytes, ...]) -> Spot:
        cell, weight = self._blend(detector.sensor).best_look(detector, self.scene, barred_cells(keep_out, self.grid))
        return spot_of(self.grid, cell, weight / self.mass)

    def findable(self, detector: Detector, grid: Geometry, box: Box) -> Floats:
        blend = self._blend(detector.sensor)
        return blend.weights[box.slices] * (blend.scale / self.mass)

    def flattened(self, cases: list[tuple[str, ...]]) -> Floats:
        """Searched and believed, by case, by cell with the outside last. The believed are not normalised."""
        weights = np.zeros((2, len(cases), self.scene.prior.size + 1))
        for case, scale in zip(self.cases, self._scales(), strict=True):
            scales = math.ldexp(case.chance, case.searched.exponent), scale
            for twin, layer in enumerate((case.searched, case.believed)):
                weights[twin, cases.index(case.failed)] += np.append(layer.weights, layer.outside) * scales[twin]
        return weights

    def pod_maps(self) -> tuple[Floats, Floats]:
        unfound = np.zeros_like(self.scene.prior)
        for case in self.cases:
            unfound += case.searched.weights * math.ldexp(case.chance, case.searched.exponent)
        return self.scene.prior, unfound

    def _sum(self, amounts: list[float]) -> float:
        return sum(amount * scale for amount, scale in zip(amounts, self._scales(), strict=True))
