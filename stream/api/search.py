"""A search grid for use from Python, without MQTT."""

from typing import Any

import numpy as np

from stream.config.loading import parse_config
from stream.config.search import SearchConfig
from stream.errors import UnreadableError, suggestion
from stream.estimators.search.commands import COMMANDS, carry_out
from stream.estimators.search.detail import detail_of
from stream.estimators.search.estimate import estimate_of
from stream.estimators.search.factory import SearchFactory
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.maps.snapshot import Snapshot
from stream.estimators.search.reports import read_velocity
from stream.estimators.search.search import Search
from stream.estimators.search.taking_snapshots import snapshot_of
from stream.inference.arrays import Floats


class SearchGrid:
    """One search. It takes the keys of a `search` estimator, without topics.

    Times are seconds on any clock. A call without one happens a second after the last.
    """

    def __init__(self, *, grid: dict[str, Any], sensors: dict[str, Any], **settings: Any) -> None:
        written = {"kind": "search", "topic": "search", "grid": grid, "sensors": sensors, **settings}
        config = parse_config({"estimators": {"search": written}}).estimators["search"]
        assert isinstance(config, SearchConfig)
        self._factory = SearchFactory(config)
        self._readers = {reader.detector.sensor: reader for reader in self._factory.readers}
        self._detectors = [reader.detector for reader in self._factory.readers]
        self._search = self._factory.begin(0, 0.0)

    def update(
        self, sensor: str | None = None, *, searcher: str = "", time: float | None = None, **message: Any
    ) -> int | None:
        """Takes the fields of a sensor's message, such as `x=10, y=5, top=100`. Returns the id of a look or contact.

        Raises `BeliefstreamError`, with nothing changed, for what the service would reject.
        """
        if sensor is None and len(self._readers) == 1:
            (sensor,) = self._readers
        if sensor not in self._readers:
            raise UnreadableError("bad_look", f"name a sensor; {suggestion(str(sensor), self._readers)}")
        message = {key: value.item() if isinstance(value, np.generic) else value for key, value in message.items()}
        if message.get("cells") is not None:
            message["cells"] = [cell if isinstance(cell, dict) else list(cell) for cell in message["cells"]]
        report = self._readers[sensor].read(message | {"time": time}, searcher or sensor, {})
        if report is None:
            raise UnreadableError("bad_look", "a look needs a position: x and y, or lat and lon")
        search, time = self._at(time)
        search.check(report, time)
        search.take(report, time)
        search.count_reading(time)
        return search.progress.last.look if search.progress.last else None

    def advance(
        self, time: float, *, current: dict[str, Any] | None = None, wind: dict[str, Any] | None = None
    ) -> None:
        """Lets the target drift until `time`, from when a new current or wind holds."""
        new_current, new_wind = read_velocity(current), read_velocity(wind)
        search, time = self._at(time)
        if new_current:
            search.set_flow("current", new_current, time)
        if new_wind:
            search.set_flow("wind", new_wind, time)
        search.count_change(time)

    def withdraw(self, look: int | None = None, **which: Any) -> None:
        """A look by its id, or all of a `searcher` or `sensor`, perhaps only between `start` and `end`."""
        names = {"start": "from", "end": "to"}
        self._correct("withdraw", {"look": look} | {names.get(key, key): value for key, value in which.items()})

    def confirm(self, contact: int | None = None) -> None:
        self._correct("confirm", contact)

    def dismiss(self, contact: int | None = None) -> None:
        self._correct("dismiss", contact)

    def command(self, verb: str, **body: Any) -> dict[str, Any]:
        """Any command that changes the evidence, areas or barriers, such as `searched`. Returns what it did."""
        if verb not in COMMANDS:
            raise UnreadableError("bad_command", f"unknown command {verb!r}; {suggestion(verb, COMMANDS)}")
        timed = [point[2] for point in body.get("points") or () if len(point) > 2 and point[2] is not None]
        time = body["time"] if isinstance(body.get("time"), int | float) else max(timed, default=None)
        search, now = self._at(time)
        return carry_out(search, verb, body, max(now, search.progress.time))

    @property
    def geometry(self) -> Geometry:
        """The grid of `probabilities`. It follows a target that drifts beyond the one that was given."""
        return self._search.ledger.belief.grid

    @property
    def probabilities(self) -> Floats:
        """Rows by columns, with row 0 at the lowest y. They sum to 1 less `outside`."""
        return self._search.ledger.belief.probabilities()

    @property
    def success(self) -> float:
        return self._search.ledger.belief.success

    @property
    def outside(self) -> float:
        return self._search.ledger.belief.outside

    def estimate(self) -> dict[str, Any]:
        """What the service would publish."""
        return estimate_of(self._search, self._detectors, self._factory.config.suggest)

    def detail(self) -> dict[str, Any]:
        return detail_of(self._search, self._detectors)

    def snapshot(self) -> Snapshot:
        """For the planning and drawing functions of `stream.estimators.search.maps`."""
        return snapshot_of(self._search, self._detectors, self._search.progress.time)

    def _at(self, time: float | None) -> tuple[Search, float]:
        progress = self._search.progress
        time = float(progress.time + bool(progress.revision) if time is None else time)
        if not abs(time) < 1e11:
            raise UnreadableError("bad_time", f"{time} is not a time in seconds")
        if not progress.revision:
            self._search = self._factory.begin(0, time)
        self._search.ledger.advance(time)
        return self._search, time

    def _correct(self, verb: str, body: Any) -> None:
        carry_out(self._search, verb, body, self._search.progress.time)
