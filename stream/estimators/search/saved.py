"""A search as it is stored: named fields with defaults, so that a new one needs no new format.

What there are thousands of, such as looks, is stored as lists of values, and grows by a default at the end.
"""

import math

import msgspec

from stream.config.search.leeway import Pushes, pushes_of
from stream.estimators.search.drift.history import DriftHistory
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.looks import Detector, Look
from stream.estimators.search.scene import SavedScene
from stream.estimators.search.search import Progress
from stream.estimators.search.tracks import SavedTrack

MERGE_SECONDS = 1.0


class SavedLayer(msgspec.Struct):
    """A grid of weights, as far as it differs from the prior."""

    marks: bytes
    """Which cells differ, and which have a pattern. Only theirs are among the weights and slots."""
    weights: bytes
    slots: bytes
    patterns: bytes
    outside: float = 0.0
    exponent: int = 0


class SavedCase(msgspec.Struct):
    """The layers for one set of sensors that have failed."""

    failed: tuple[str, ...]
    chance: float
    layers: list[SavedLayer]


class Loss(msgspec.Struct, kw_only=True):
    """A scenario of what went adrift, where and when, as a search keeps it."""

    name: str = ""
    weight: float = 1.0
    since: tuple[float, float] = (0.0, 0.0)
    dated: bool = False
    """Whether the config gave the time. Else it is when the search began."""
    pushes: Pushes = pushes_of(None)
    visibility: float = 1.0
    prior: SavedScene | None = None
    """None stands for the search's own."""


class SavedForecast(msgspec.Struct, kw_only=True):
    """The part of a forecast that a search has drifted through, which it needs once the file is replaced."""

    cause: str
    name: str
    digest: str
    arrays: bytes
    until: float = math.inf


class SavedDrift(msgspec.Struct, kw_only=True):
    """All that a moving target adds to a search."""

    losses: list[Loss]
    history: DriftHistory
    now: float
    step: float = 60.0
    count: int = 20_000
    forecasts: list[SavedForecast] = []
    visited: tuple[float, float, float, float] | None = None
    base: bytes | None = None
    """The particles into which looks have been sealed."""
    checkpoint: bytes | None = None
    basis: str = ""
    """What the checkpoint was worked out from. It is dropped if that has changed."""


class SavedSearch(msgspec.Struct, kw_only=True):
    """The ledger, from which the belief is made again, and what it rests on."""

    geometry: Geometry
    scene: SavedScene
    points: int
    progress: Progress
    detectors: list[Detector] = []
    looks: list[Look] = []
    last_id: int = 0
    tracks: list[SavedTrack] = []
    base: list[SavedCase] = []
    """The grids into which looks have been sealed."""
    checkpoint: list[SavedCase] = []
    """The present grids, if they would be slow to make again."""
    drift: SavedDrift | None = None


class Timers(msgspec.Struct):
    """When a search was last heard of, published and drawn, and when each is next due."""

    published: float = -math.inf
    publish: float = math.inf
    drawn: float = -math.inf
    draw: float = math.inf
    move: float = math.inf
    gone: bool = False
    """Whether all probability has drifted off the map, so that nothing is left to move."""
    pause: float = MERGE_SECONDS
    """From the last estimate to the next. It is longer while late readings make each cost a replay."""
    heard: float = -math.inf

    @property
    def unannounced(self) -> bool:
        """Whether no estimate has been published yet."""
        return self.published == -math.inf

    @property
    def due(self) -> float:
        return min(self.publish, self.draw, self.move)


class SavedEntity(msgspec.Struct):
    """A search with its timers and its last plan."""

    search: SavedSearch
    timers: Timers = msgspec.field(default_factory=Timers)
    routes: bytes | None = None
