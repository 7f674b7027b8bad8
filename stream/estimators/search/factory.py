"""Begins a search under a config, and saves and restores it.

A saved search is its ledger, from which the map is made again. It holds grids only once looks have been sealed.
Each look keeps its sensor's numbers, and a search keeps its prior, so a new config changes nothing that is past.
"""

import zlib

import msgspec
import numpy as np

from stream.config.search import SearchConfig
from stream.estimators.search.belief import Belief, Case
from stream.estimators.search.drift_history import DriftHistory
from stream.estimators.search.geometry import Geometry
from stream.estimators.search.ledger import Ledger
from stream.estimators.search.looks import Detector, Look
from stream.estimators.search.reports import ReportReader
from stream.estimators.search.scene import SavedScene, Scene, packed
from stream.estimators.search.search import Progress, Search
from stream.estimators.search.site import Site
from stream.estimators.search.tracks import SavedTrack
from stream.inference.grids.layer import Layer
from stream.inference.grids.sweeps import points_per_cell


class SavedLayer(msgspec.Struct, array_like=True):
    marks: bytes
    """Which cells differ from the prior, and which have a pattern. Only theirs are among the weights and slots."""
    weights: bytes
    slots: bytes
    patterns: bytes
    outside: float
    exponent: int
    moved: tuple[int, int]


class SavedBase(msgspec.Struct, array_like=True):
    cases: list[tuple[int, tuple[str, ...], float, list[SavedLayer]]]
    step: int
    variance: float


class SavedSearch(msgspec.Struct):
    geometry: Geometry
    scene: SavedScene
    points: int
    progress: Progress
    course: DriftHistory
    step: int
    detectors: list[Detector]
    looks: list[Look]
    last_id: int
    tracks: list[SavedTrack]
    base: SavedBase | None


class SearchFactory:
    def __init__(self, config: SearchConfig) -> None:
        self.config = config
        self.scene = Scene.of(config)
        grid = self.scene.geometry
        self.site = Site.of(config, grid)
        self.readers = [ReportReader(name, config.inherit(sensor), grid) for name, sensor in config.sensors.items()]
        widths = [reader.detector.width / grid.cell for reader in self.readers if reader.detector.sweeps]
        self._points = points_per_cell(min(widths, default=np.inf), grid.whole.cells * config.layers)
        self._earlier_scenes: dict[SavedScene, Scene] = {}

    def begin(self, epoch: int, now: float) -> Search:
        config = self.config
        course = DriftHistory.of(config.motion, config.grid.cell, now)
        base = Belief.of_prior(self.scene, config.doubts(), self._points)
        ledger = Ledger(base, course, [], course.step_at(now))
        return Search(Progress(epoch, now, config.doubts()), ledger, [], config.ledger, self.site)

    def begin_again(self, search: Search, epoch: int) -> Search:
        """The same looks on this config's prior, terrain and chances of failure. None may have been sealed."""
        saved = save(search)
        saved.scene, saved.points = self.scene.saved, self._points
        saved.progress = msgspec.structs.replace(saved.progress, epoch=epoch, revision=0, doubts=self.config.doubts())
        return self.restore(saved)

    def restore(self, saved: SavedSearch) -> Search:
        """The grid must be the same."""
        scene = self.scene
        if saved.scene != scene.saved:
            scene = self._earlier_scenes.get(saved.scene) or Scene.restore(saved.scene, saved.geometry)
            self._earlier_scenes[saved.scene] = scene
        if saved.base:
            base = _restored_base(saved.base, scene, saved.points)
        else:
            base = Belief.of_prior(scene, saved.progress.doubts, saved.points)
        course, now = saved.course, max(saved.progress.time, saved.step * saved.course.step)
        course.reconfigure(self.config.motion, now)
        ledger = Ledger(base, course, saved.detectors, saved.step or course.step_at(now))
        ledger.load(saved.looks, saved.last_id)
        return Search(saved.progress, ledger, saved.tracks, self.config.ledger, self.site)


def save(search: Search) -> SavedSearch:
    ledger, base = search.ledger, search.ledger.base
    ledger.course.settle()
    cases = base.cases if search.progress.sealed is not None else []
    saved_cases = [
        (case.side, case.failed, case.chance, [_saved_layer(layer, search.scene) for layer in case.layers])
        for case in cases
    ]
    return SavedSearch(
        search.scene.geometry,
        search.scene.saved,
        base.cases[0].searched.patterns.shape[1],
        msgspec.structs.replace(search.progress, searchers=[*search.searchers.values()], skipped=dict(search.skipped)),
        ledger.course,
        ledger.step,
        ledger.detectors,
        list(ledger.looks.values()),
        ledger.last_id,
        [track.save() for track in search.tracks.values()],
        SavedBase(saved_cases, base.step, base.variance) if cases else None,
    )


def _saved_layer(layer: Layer, scene: Scene) -> SavedLayer:
    changed = layer.weights != scene.prior
    weights, patterns = layer.weights[changed].tobytes(), layer.patterns[: layer.used].tobytes()
    slots = layer.slots[layer.slots > 0].tobytes()
    marks = packed(np.packbits([changed, layer.slots > 0]))
    return SavedLayer(marks, weights, slots, patterns, layer.outside, layer.exponent, layer.moved)


def _restored_layer(saved: SavedLayer, scene: Scene, points: int) -> Layer:
    marks = np.unpackbits(np.frombuffer(zlib.decompress(saved.marks), np.uint8), count=2 * scene.prior.size)
    changed, detailed = marks.astype(bool).reshape(2, *scene.prior.shape)
    layer = Layer(scene.prior.copy(), saved.outside, points)
    layer.weights[changed], layer.slots[detailed] = np.frombuffer(saved.weights), np.frombuffer(saved.slots, np.int32)
    layer.patterns = np.frombuffer(saved.patterns, np.float32).reshape(-1, points)
    layer.used, layer.exponent, layer.moved = len(layer.patterns), saved.exponent, saved.moved
    return layer


def _restored_base(saved: SavedBase, scene: Scene, points: int) -> Belief:
    cases = []
    for side, failed, chance, saved_layers in saved.cases:
        layers = [_restored_layer(layer, scene, points) for layer in saved_layers]
        cases.append(Case(side, failed, chance, layers[0], layers[-1]))
    return Belief(scene, cases, saved.step, saved.variance)
