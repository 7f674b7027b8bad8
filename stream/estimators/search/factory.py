"""Begins a search under a config, and saves and restores it.

A saved search is its ledger, from which the belief is made again. Each look keeps its sensor's numbers, and a search
keeps its prior, so a new config changes nothing that is past.
"""

import zlib
from functools import cached_property
from typing import TYPE_CHECKING, cast

import msgspec
import numpy as np

from stream.config.search import SearchConfig
from stream.estimators.search.belief import Case, GridBelief
from stream.estimators.search.ledger import GridLedger, Ledger
from stream.estimators.search.reports import ReportReader
from stream.estimators.search.saved import SavedCase, SavedLayer, SavedSearch
from stream.estimators.search.scene import SavedScene, Scene, packed
from stream.estimators.search.search import Progress, Search
from stream.estimators.search.site import Site
from stream.inference.grids.layer import Layer
from stream.inference.grids.sweeps import points_per_cell

if TYPE_CHECKING:
    from stream.estimators.search.drift.factory import DriftFactory
    from stream.estimators.search.drift.ledger import DriftLedger


class SearchFactory:
    """Reads a config's files once, for all its searches."""

    def __init__(self, config: SearchConfig) -> None:
        self.config = config
        self.scene = Scene.of(config)
        grid = self.scene.geometry
        self.site = Site.of(config, grid)
        self.readers = [ReportReader(name, config.inherit(sensor), grid) for name, sensor in config.sensors.items()]
        widths = [reader.detector.width / grid.cell for reader in self.readers if reader.detector.sweeps]
        self._points = points_per_cell(min(widths, default=np.inf), grid.whole.cells * config.layers)
        self._scenes: dict[SavedScene, Scene] = {}
        if config.motion:
            _ = self._drift

    @cached_property
    def _drift(self) -> "DriftFactory":
        from stream.estimators.search.drift.factory import DriftFactory

        return DriftFactory(self.config, self.scene, self._scene_of)

    def begin(self, epoch: int, now: float, earlier: Search | None = None) -> Search:
        """From an `earlier` search it takes the live current and wind, and the areas and barriers."""
        progress = Progress(epoch, now, self.config.doubts())
        saved = SavedSearch(
            geometry=self.scene.geometry, scene=self.scene.saved, points=self._points, progress=progress
        )
        if motion := self.config.motion:
            saved.drift = self._drift.begin(now)
            if earlier and earlier.drift:
                saved.drift.history.inherit(earlier.drift.model.history, motion.live_flows())
        if earlier:
            progress.drawings = earlier.progress.drawings
        return self.restore(saved)

    def begin_again(self, search: Search, epoch: int) -> Search:
        """The same looks on this config's prior, terrain, scenarios and doubts. None may have been sealed."""
        saved = self.save(search)
        saved.scene, saved.points, saved.checkpoint = self.scene.saved, self._points, []
        saved.progress = msgspec.structs.replace(saved.progress, epoch=epoch, revision=0, doubts=self.config.doubts())
        saved.drift = self._drift.begin_again(saved.drift) if saved.drift and self.config.motion else None
        return self.restore(saved)

    def restore(self, saved: SavedSearch) -> Search:
        """The grid must be the same."""
        scene, progress = self._scene_of(saved.scene), saved.progress
        base = _restored_grids(saved.base, scene, saved.points)
        ledger: Ledger
        if saved.drift or self.config.motion:
            drift = saved.drift or self._drift.begin(progress.time)
            ledger = self._drift.ledger(drift, scene, progress.doubts, saved.detectors, base)
        else:
            base = base or GridBelief.of_prior(scene, progress.doubts, saved.points)
            ledger = GridLedger(base, saved.detectors, _restored_grids(saved.checkpoint, scene, saved.points))
        ledger.load(saved.looks, saved.last_id)
        return Search(progress, ledger, saved.tracks, self.config.ledger, self.site)

    def save(self, search: Search) -> SavedSearch:
        ledger, sealed = search.ledger, search.progress.sealed is not None
        searchers, skipped = [*search.searchers.values()], dict(search.skipped)
        saved = SavedSearch(
            geometry=search.scene.geometry,
            scene=search.scene.saved,
            points=self._points,
            progress=msgspec.structs.replace(search.progress, searchers=searchers, skipped=skipped),
            detectors=ledger.detectors,
            looks=list(ledger.looks.values()),
            last_id=ledger.last_id,
            tracks=[track.save() for track in search.tracks.values()],
        )
        if isinstance(ledger, GridLedger):
            saved.points = ledger.base.cases[0].searched.patterns.shape[1]
            saved.base, saved.checkpoint = (
                _saved_grids(ledger.base if sealed else None),
                _saved_grids(ledger.checkpoint()),
            )
        else:
            saved.drift = self._drift.save(cast("DriftLedger", ledger), sealed)
        return saved

    def shifted(self, search: Search, seconds: float) -> Search:
        """With every time moved, as if the clock had always been that much further on."""
        saved = self.save(search)
        saved.progress.shift(seconds)
        for look in saved.looks:
            look.time += seconds
            look.start = look.start and (look.start[0] + seconds, *look.start[1:])
        if saved.drift and search.drift:
            self._drift.shift(saved.drift, search.drift.base, seconds)
        moved = self.restore(saved)
        moved.shift_tracks(seconds)
        return moved

    def _scene_of(self, saved: SavedScene) -> Scene:
        if saved == self.scene.saved:
            return self.scene
        if saved not in self._scenes:
            self._scenes[saved] = Scene.restore(saved, self.scene.geometry)
        return self._scenes[saved]


def _saved_grids(belief: GridBelief | None) -> list[SavedCase]:
    if belief is None:
        return []
    return [
        SavedCase(case.failed, case.chance, [_saved_layer(layer, belief.scene) for layer in case.layers])
        for case in belief.cases
    ]


def _saved_layer(layer: Layer, scene: Scene) -> SavedLayer:
    changed = layer.weights != scene.prior
    weights, patterns = layer.weights[changed].tobytes(), layer.patterns[: layer.used].tobytes()
    slots = layer.slots[layer.slots > 0].tobytes()
    marks = packed(np.packbits([changed, layer.slots > 0]))
    return SavedLayer(marks, weights, slots, patterns, layer.outside, layer.exponent)


def _restored_grids(saved: list[SavedCase], scene: Scene, points: int) -> GridBelief | None:
    cases = []
    for case in saved:
        layers = [_restored_layer(layer, scene, points) for layer in case.layers]
        cases.append(Case(case.failed, case.chance, layers[0], layers[-1]))
    return GridBelief(scene, cases) if cases else None


def _restored_layer(saved: SavedLayer, scene: Scene, points: int) -> Layer:
    marks = np.unpackbits(np.frombuffer(zlib.decompress(saved.marks), np.uint8), count=2 * scene.prior.size)
    changed, detailed = marks.astype(bool).reshape(2, *scene.prior.shape)
    layer = Layer(scene.prior.copy(), saved.outside, points)
    layer.weights[changed], layer.slots[detailed] = np.frombuffer(saved.weights), np.frombuffer(saved.slots, np.int32)
    layer.patterns = np.frombuffer(saved.patterns, np.float32).reshape(-1, points).copy()
    layer.used, layer.exponent = len(layer.patterns), saved.exponent
    return layer
