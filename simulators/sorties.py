"""Searchers on the Earth who ask for routes, follow them, and may see the target as they pass it."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from simulators.base import Sent
from simulators.hunt import Hunt

Points = NDArray[np.float64]

_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438
_STEPS_OF_PATIENCE = 100
_GPS_ERROR = 2.0


def metres_a_degree(latitude: float) -> Points:
    """Of longitude and of latitude."""
    squash = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(latitude)) ** 2
    radii = np.array([math.cos(math.radians(latitude)), (1 - _ECCENTRICITY_SQUARED) / squash])
    metres: Points = np.radians(radii * _EQUATOR_RADIUS / squash**0.5)
    return metres


def pass_exposure(curve: str, width: float, distance: Points) -> Points:
    """Minus the log of the chance that one straight pass at this distance misses."""
    widths = np.maximum(distance / width, 1e-9)
    if curve == "definite":
        return np.where(widths <= 0.5, 1e9, 0.0)
    exposure: Points = 1 / (4 * np.pi * widths**2) if curve == "inverse_cube" else -np.log1p(-np.exp(-2 * widths))
    return exposure


def leg_exposure(curve: str, width: float, start: Points, end: Points) -> Points:
    """Of targets from which a straight leg's ends lie at these offsets: half comes on approach, and half on leaving."""
    leg = end - start
    nearest = np.clip(-(start * leg).sum(-1) / np.maximum((leg * leg).sum(-1), 1e-18), 0, 1)
    first, closest, last = (
        pass_exposure(curve, width, np.linalg.norm(offset, axis=-1))
        for offset in (start, start + nearest[..., None] * leg, end)
    )
    return closest if curve == "definite" else closest - (first + last) / 2


@dataclass(frozen=True, slots=True)
class Unit:
    name: str
    sensor: str
    width: float
    curve: str
    speed: float
    base: tuple[float, float]
    """Metres east and north of the middle."""
    returns: bool = False


class Sorties(Hunt):
    middle: ClassVar[tuple[float, float]]
    """Latitude and longitude."""
    units: ClassVar[tuple[Unit, ...]]
    sortie: ClassVar[float]
    """Seconds from one plan to the next."""

    def __init__(self, rng: np.random.Generator, estimator: str, entity: str, targets: int = 1) -> None:
        """With many targets, each meets the same searchers, who go on until they have seen them all."""
        super().__init__(rng, estimator, entity)
        self.targets = self.hide(targets)
        self._luck = rng.exponential(size=targets)
        self._ahead: dict[str, list[Points]] = {unit.name: [] for unit in self.units}
        self._at = {unit.name: np.array(unit.base, dtype=np.float64) for unit in self.units}
        self._asked: str | None = None
        self._waited = 0
        self._metres_a_degree = metres_a_degree(self.middle[0])

    @abstractmethod
    def hide(self, count: int) -> Points:
        """Where the targets start, drawn from the config's prior."""

    def moved(self, seconds: float) -> Points:
        """How far the targets go."""
        return np.zeros(2)

    @property
    def seen(self) -> NDArray[np.bool_]:
        return self._luck < 0

    def place(self) -> dict[str, float]:
        return self._degrees(self.targets[0])

    def hear(self, view: str, payload: dict[str, Any]) -> None:
        super().hear(view, payload)
        if view == "routes" and self._asked and payload.get("id") == self._asked:
            self._asked = None
            for route in payload["features"]:
                points = (np.array(route["geometry"]["coordinates"]) - self.middle[::-1]) * self._metres_a_degree
                self._ahead[route["properties"]["searcher"]] = list(points[:0:-1])

    def step(self, seconds: float) -> list[Sent]:
        self.targets = self.targets + self.moved(seconds)
        sent: list[Sent] = []
        for unit in self.units:
            topic = f"{self.estimator}/{self.entity}/{unit.sensor}/{unit.name}"
            self._travel(unit, unit.speed * seconds)
            if self.seen.all():
                return sent + self.report_find(topic)
            fix = self._degrees(self._at[unit.name] + self.rng.normal(0, _GPS_ERROR, 2))
            sent.append(Sent(topic, fix, self.entity))
        return sent if any(self._ahead.values()) else sent + self._ask()

    def _travel(self, unit: Unit, reach: float) -> None:
        ahead = self._ahead[unit.name]
        while ahead and reach > 0:
            start = self._at[unit.name]
            distance = math.dist(start, ahead[-1])
            end = ahead.pop() if distance <= reach else start + (ahead[-1] - start) * reach / distance
            self._luck -= leg_exposure(unit.curve, unit.width, start - self.targets, end - self.targets)
            self._at[unit.name], reach = end, reach - distance

    def _ask(self) -> list[Sent]:
        self._waited += 1
        if self._asked and self._waited < _STEPS_OF_PATIENCE:
            return []
        self._asked, self._waited = self._asked or f"sortie-{self.rng.integers(10**9)}", 0
        searchers = [
            {
                "name": unit.name,
                "sensor": unit.sensor,
                "start": self._degrees(self._at[unit.name]),
                "distance": unit.speed * self.sortie,
                "return": unit.returns,
            }
            for unit in self.units
        ]
        return [self.command("plan", {"id": self._asked, "searchers": searchers, "care": 0.05})]

    def _degrees(self, point: Points) -> dict[str, float]:
        lon, lat = (point / self._metres_a_degree + self.middle[::-1]).round(7).tolist()
        return {"lat": lat, "lon": lon}
