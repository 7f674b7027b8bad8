"""The belief of one search: a layer of weights for each thing that may be true besides where the target is.

A sensor that may never have worked, or a target that may slide to either side of the wind, doubles the layers.
Contacts do not enter `success`, so from the first one each layer also has a twin that leaves them out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from stream.estimators.search.drift_history import DriftHistory, Stand
from stream.estimators.search.looks import RULED_OUT, Detector, Look, footprint_of
from stream.estimators.search.scene import Scene
from stream.inference.arrays import Floats
from stream.inference.grids.grid import Box
from stream.inference.grids.layer import Layer
from stream.inference.grids.peaks import BestLook, Tiles

_FLOOR, _FLOOR_IF_UNFORESEEN = 1e-12, 1e-3
"""What a find adds to the weights around it, in shares of an even prior, so that it wins even where they are 0."""
_MOST_PENDING_BOXES = 512


@dataclass(slots=True)
class Case:
    side: int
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
        return Case(self.side, self.failed, self.chance, layers[0], layers[-1])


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

    def best_look(self, detector: Detector, scene: Scene) -> tuple[int, float]:
        if detector not in self._finders:
            self._finders[detector] = BestLook(footprint_of(detector, scene.geometry), detector.ground(scene))
        self._tiles.total(self.weights)
        cell, value = self._finders[detector].find(self._weights, self._tiles.highest)
        return cell, value * self.scale


class Belief:
    def __init__(self, scene: Scene, cases: list[Case], step: int = 0, variance: float = 0.0) -> None:
        self.scene = scene
        self.cases = cases
        self.step = step
        self.variance = variance
        self._blends: dict[str | None, Blend] = {}
        self._blended = self._exponents()

    @classmethod
    def of_prior(cls, scene: Scene, doubts: Mapping[str, float], points: int) -> "Belief":
        """Its layers share the scene's array, so it is only for copying from."""
        cases = []
        for failures in product((False, True), repeat=len(doubts)):
            fates = list(zip(doubts.items(), failures, strict=True))
            layer = Layer(scene.prior, scene.outside, points)
            chance = math.prod(doubt if fails else 1 - doubt for (_, doubt), fails in fates)
            cases.append(Case(0, tuple(sensor for (sensor, _), fails in fates if fails), chance, layer, layer))
        return cls(scene, cases)

    def copy(self, course: DriftHistory) -> "Belief":
        cases = self.cases
        if course.two_sided and cases[0].side == 0:
            cases = [Case(side, c.failed, c.chance / 2, c.searched, c.believed) for c in cases for side in course.sides]
        return Belief(self.scene, [case.copy() for case in cases], self.step, self.variance)

    def copy_box(self, source: "Belief", box: Box) -> None:
        for case, earlier in zip(self.cases, source.cases, strict=True):
            for layer, was in zip(case.layers, (earlier.searched, earlier.believed), strict=False):
                layer.copy_box(was, box)
        self._touch(box, rose=True)

    def scaled_like(self, other: "Belief") -> bool:
        return [[case.searched.exponent, case.believed.exponent] for case in self.cases] == [
            [case.searched.exponent, case.believed.exponent] for case in other.cases
        ]

    def move(self, step: int, stand: Stand) -> None:
        spread = max(stand.variance - self.variance, 0.0)
        for case in self.cases:
            if spread or case.searched.moved != stand.moved[case.side]:
                self._blends.clear()
                for layer in case.layers:
                    layer.move(stand.moved[case.side], spread)
        self.step, self.variance = step, self.variance + spread

    def weigh(self, look: Look, detector: Detector, course: DriftHistory, within: Box | None = None) -> None:
        """Bayes' rule, but for the division: every summary divides by the same total."""
        if not look.is_miss and self.cases[0].believed is self.cases[0].searched:
            self._blends.clear()
            for case in self.cases:
                case.believed = case.searched.copy()
        for case in self.cases:
            works = detector.sensor not in case.failed
            if look.kind == "confirmed":
                self._confirm(case, look, detector, course, within)
            elif works and look.kind == "stretch":
                self._sweep(case, look, detector, course, within)
            elif works and look.counts:
                box, chances = self._chances(case, look, detector, course, within)
                factors = look.factors(detector, chances)
                for layer in case.layers if look.is_miss else [case.believed]:
                    layer.weigh(box, factors)
                if not look.is_miss:
                    case.believed.rescale()
                self._touch(box, rose=not look.is_miss)

    def chance_of(self, look: Look, detector: Detector, course: DriftHistory) -> float:
        """That the target is where this look would report it."""
        found = 0.0
        for case, scale in zip(self.cases, self._scales(), strict=True):
            if detector.sensor not in case.failed:
                box, chances = self._chances(case, look, detector, course, None)
                found += scale * float((case.believed.weights[box.slices] * chances).sum())
        return found / self.mass

    def _seen_from(self, case: Case, course: DriftHistory, time: float, x: float, y: float) -> tuple[float, float]:
        """A place at some time, on a layer that has moved by whole cells only, and only up to its step."""
        if not course.moves:
            return x, y
        (east, north), (rows, columns) = course.offset(time, case.side), case.searched.moved
        return x - east + columns * course.cell, y - north + rows * course.cell

    def _chances(
        self, case: Case, look: Look, detector: Detector, course: DriftHistory, within: Box | None
    ) -> tuple[Box, Floats]:
        x, y = self._seen_from(case, course, look.time, look.x, look.y) if look.cells is None else (look.x, look.y)
        box = look.box(detector, self.scene.geometry, x, y)
        box = box.within(within) if within else box
        return box, look.chances(detector, self.scene, box, x, y)

    def _sweep(self, case: Case, look: Look, detector: Detector, course: DriftHistory, within: Box | None) -> None:
        assert look.start
        grid = self.scene.geometry
        x0, y0 = self._seen_from(case, course, *look.start)
        x1, y1 = self._seen_from(case, course, look.time, look.x, look.y)
        box = grid.box(x0, y0, x1, y1, detector.reach)
        box = box.within(within) if within else box
        if box.cells:
            cell = grid.cell
            stretch = (x0 - grid.x) / cell, (y0 - grid.y) / cell, (x1 - grid.x) / cell, (y1 - grid.y) / cell
            for layer in case.layers:
                layer.sweep(box, stretch, detector.width / cell, detector.curve, detector.ground(self.scene))
            self._touch(box, rose=False)

    def _confirm(self, case: Case, look: Look, detector: Detector, course: DriftHistory, within: Box | None) -> None:
        grid = self.scene.geometry
        area = within or grid.whole
        factors = np.full((area.row_end - area.row, area.column_end - area.column), RULED_OUT)
        if detector.sensor not in case.failed:
            box, chances = self._chances(case, look, detector, course, area)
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
        for blend in self._blends.values():
            blend.touch(box, rose)

    def _exponents(self) -> list[int]:
        return [case.believed.exponent for case in self.cases]

    def _scales(self) -> list[float]:
        highest = max(self._exponents())
        return [math.ldexp(case.chance, case.believed.exponent - highest) for case in self.cases]

    def blend(self, sensor: str | None = None) -> Blend:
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
        return self._sum([case.believed.mass for case in self.cases])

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
        blend = self.blend()
        return blend.weights * (blend.scale / self.mass)

    def pod_maps(self) -> tuple[Floats, Floats]:
        """The probability in each cell had nobody looked, and the part of it that the looks would have missed."""
        unfound = np.zeros_like(self.scene.prior)
        for case in self.cases:
            unfound += case.searched.weights * math.ldexp(case.chance, case.searched.exponent)
        return self.scene.prior, unfound

    def _sum(self, amounts: list[float]) -> float:
        return sum(amount * scale for amount, scale in zip(amounts, self._scales(), strict=True))
