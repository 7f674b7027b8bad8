"""Reads a sensor's message: where it was, and what it did there."""

import math
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import ValidationError

from stream.config.base import first_problem
from stream.config.search.ground import FARTHEST
from stream.config.search.motion import Velocity
from stream.config.search.sensors import Position, Sensor
from stream.errors import UnreadableError
from stream.estimators.search.drift.history import Vector
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.looks import Detector
from stream.readings.fields import ABSENT, Field, is_missing, number, symbol, text
from stream.readings.sources import EntityTemplate

_TRUTH = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}
_LONGEST_NAME = 256
_FARTHEST_ON_EARTH = 2e7
_MOST_TOP = 100_000
_PRECISION_BITS, _METRES_A_MESHTASTIC_UNIT = Field("payload.precision_bits"), 0.0111


@dataclass(slots=True)
class Report:
    """One sensor's message, with its position on the grid's plane."""

    detector: Detector
    searcher: str
    x: float
    y: float
    searching: bool = True
    detected: bool = False
    accuracy: float = 0.0
    segment: str = ""
    cells: bytes | None = None
    top: int | None = None
    error: float = 0.0
    timed: bool = False
    """Whether a contact has a time of its own."""


def _refusal(reason: str) -> UnreadableError:
    return UnreadableError("bad_look", reason)


def _amount(value: Any, name: str, low: float, high: float) -> float:
    """NaN if it is absent or missing."""
    try:
        amount = math.nan if value is ABSENT else number(value)
    except UnreadableError as error:
        raise UnreadableError(error.code, f"{name}: {error}") from None
    if isinstance(value, bool) or amount < low or amount > high:
        raise UnreadableError("out_of_range", f"{name} must be from {low:g} to {high:g}, not {reprlib.repr(value)}")
    return amount


def flag(record: dict[str, Any], name: str, default: bool) -> bool:
    if name not in record or (word := symbol(record[name])) is None:
        return default
    if word not in _TRUTH:
        raise _refusal(f"{name} must be true or false, not {reprlib.repr(record[name])}")
    return _TRUTH[word]


def _is_waypoint(record: dict[str, Any]) -> bool:
    """OwnTracks and Meshtastic also send places where nobody is. Older Meshtastic firmware types them as positions."""
    payload = record.get("payload")
    marked = type(payload) is dict and (record.get("type") == "waypoint" or "locked_to" in payload)
    return marked or record.get("_type", "location") != "location"


class Locator:
    """Finds a position in a record."""

    def __init__(self, position: Position, geometry: Geometry) -> None:
        self._x, self._y, self._lat, self._lon = map(Field, (position.x, position.y, position.lat, position.lon))
        self._scale = position.scale
        self._geometry = geometry

    def _pair(self, record: Any, first: Field, second: Field, limits: Vector) -> Vector | None:
        one, other = (
            _amount(field.get(record), field.path, -limit / self._scale, limit / self._scale) * self._scale
            for field, limit in zip((first, second), limits, strict=True)
        )
        if math.isnan(one) != math.isnan(other):
            raise _refusal(f"a position needs both {first.path} and {second.path}")
        return None if math.isnan(one) else (one, other)

    def __call__(self, record: Any) -> Vector | None:
        if self._geometry.lat is not None:
            if degrees := self._pair(record, self._lat, self._lon, (90, 360)):
                return self._geometry.to_plane(*degrees)
            return self._pair(record, self._x, self._y, (_FARTHEST_ON_EARTH / 1.5, _FARTHEST_ON_EARTH / 1.5))
        place = self._pair(record, self._x, self._y, (FARTHEST, FARTHEST))
        if place is None and self._pair(record, self._lat, self._lon, (math.inf, math.inf)):
            raise _refusal(
                "the grid is a plane, so a position needs x and y; for lat and lon put the grid on the Earth"
            )
        return place


class ReportReader:
    """Reads the records of one sensor."""

    def __init__(self, name: str, sensor: Sensor, geometry: Geometry) -> None:
        self.detector = Detector.of(name, sensor, geometry)
        self._geometry = geometry
        self._locate = Locator(sensor.position_paths(), geometry)
        self._locate_cell = Locator(Position(), geometry)
        accuracy = sensor.position.accuracy
        self._accuracy = [Field(accuracy)] if accuracy else [Field("acc"), Field("accuracy")]
        self._times = [Field(path) for path in (*sensor.time_paths(), "time")]
        self._searcher = sensor.searcher_template()

    def read(self, record: Any, topic: str, captures: Mapping[str, str]) -> Report | None:
        """None if the record says nothing of a position."""
        if type(record) is not dict:
            if is_missing(record):
                return None
            raise _refusal("a sensor's message is a JSON object with x and y, or lat and lon")
        if _is_waypoint(record):
            return None
        place = self._locate(record)
        if place is None:
            if record.keys() & {"cells", "top"} or flag(record, "detected", False):
                raise _refusal("a look needs a position: x and y, or lat and lon")
            return None
        report = Report(self.detector, self._name(record, topic, captures), *place)
        report.searching, report.detected = flag(record, "searching", True), flag(record, "detected", False)
        self._read_extent(record, report)
        if report.detected:
            self._read_contact(record, report)
        elif self.detector.sweeps:
            self._read_fix(record, report)
        return report

    def _name(self, record: dict[str, Any], topic: str, captures: Mapping[str, str]) -> str:
        if self._searcher is None:
            return topic[-_LONGEST_NAME:]
        try:
            name = EntityTemplate(self._searcher, captures).fill(record)
        except UnreadableError:
            raise _refusal(f"the searcher is {self._searcher}, which topic and payload do not fill in") from None
        if len(name) > _LONGEST_NAME:
            raise _refusal(f"a searcher's name has at most {_LONGEST_NAME} characters")
        return name

    def _read_extent(self, record: dict[str, Any], report: Report) -> None:
        cells, top = record.get("cells"), record.get("top")
        if cells is None and top is None:
            return
        if self.detector.sweeps:
            raise _refusal("cells and top are for a radial sensor; a sweep covers what lies along its track")
        if cells is not None and top is not None:
            raise _refusal("a look has either cells or top")
        if cells is not None:
            if type(cells) is not list:
                raise _refusal("cells must be a list such as [[7, 3], [8, 3]]")
            report.cells = np.array(sorted({self._cell(cell) for cell in cells} - {-1}), np.int64).tobytes()
        elif (count := _amount(top, "top", 0, FARTHEST)).is_integer():
            if min(count, self._geometry.whole.cells) > _MOST_TOP:
                raise _refusal(f"top is at most {_MOST_TOP:,}; leave it out for a look at every cell")
            report.top = int(count)
        else:
            raise _refusal(f"top must be a whole number, not {reprlib.repr(top)}")

    def _cell(self, written: Any) -> int:
        """A cell's flat position, or -1 beyond the grid."""
        grid, pair = self._geometry, type(written) is list and len(written) == 2
        place = self._locate_cell({"x": written[0], "y": written[1]} if pair else written)
        if place is None:
            raise _refusal(f"a cell is [x, y] or an object with a position, not {reprlib.repr(written)}")
        column, row = (place[0] - grid.x) / grid.cell, (place[1] - grid.y) / grid.cell
        if pair and grid.lat is not None and math.hypot(column - round(column), row - round(row)) > 1e-3:
            raise _refusal(f'{written} is not the x and y of a cell; for degrees write {{"lat": ..., "lon": ...}}')
        column, row = math.floor(column + 0.5), math.floor(row + 0.5)
        return row * grid.columns + column if 0 <= row < grid.rows and 0 <= column < grid.columns else -1

    def _read_contact(self, record: dict[str, Any], report: Report) -> None:
        if not self.detector.false_alarm:
            raise _refusal(f"a contact needs a positive false_alarm rate for the sensor {self.detector.sensor}")
        error = _amount(record.get("error"), "error", 0, FARTHEST)
        if not math.isnan(error):
            report.error = max(error, self._geometry.cell / 100)
        elif (usual := self.detector.contact_error) and (accuracy := self._accuracy_of(record)) < FARTHEST:
            report.error = math.hypot(usual, accuracy)
        else:
            report.error = usual
        if report.error:
            report.cells = report.top = None
        report.timed = self._is_timed(record)

    def _read_fix(self, record: dict[str, Any], report: Report) -> None:
        report.accuracy = self._accuracy_of(record)
        if record.get("segment") is not None:
            report.segment = text(record["segment"])[-_LONGEST_NAME:]
            if not self._is_timed(record):
                raise UnreadableError(
                    "untimed", "a track point with no time earns nothing; load its file with --untimed"
                )

    def _accuracy_of(self, record: dict[str, Any]) -> float:
        for field in self._accuracy:
            if (accuracy := _amount(field.get(record), field.path, -math.inf, math.inf)) and not math.isnan(accuracy):
                return accuracy if accuracy > 0 else math.inf  # iOS marks an invalid fix with -1.
        bits = _PRECISION_BITS.get(record)  # Meshtastic blurs a position by keeping only its leading bits.
        return _METRES_A_MESHTASTIC_UNIT * 2.0 ** (31 - bits) if type(bits) is int and 0 < bits < 32 else 0.0

    def _is_timed(self, record: dict[str, Any]) -> bool:
        return any((time := field.get(record)) is not ABSENT and not is_missing(time) for field in self._times)


def read_velocity(record: Any) -> Vector | None:
    """A live current or wind. None if the record says nothing of it."""
    keys = ("east", "north", "speed", "toward", "from")
    if type(record) is not dict and not is_missing(record):
        raise UnreadableError("bad_flow", 'a current or wind is a JSON object such as {"speed": 5, "from": 270}')
    given = {key: record[key] for key in keys if not is_missing(record.get(key))} if type(record) is dict else {}
    try:
        return Velocity.model_validate(given).vector if given else None
    except ValidationError as error:
        raise UnreadableError("bad_flow", first_problem(error)) from None
