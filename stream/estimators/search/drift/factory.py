"""Sets a search adrift under a config, and saves and restores its drift.

Particles are drawn again from the same seeds, so a saved drift is a few numbers. It holds particles only once looks
have been sealed, or working them out again would be slow.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import msgspec
from xxhash import xxh3_64_hexdigest

from stream.config.search import SearchConfig
from stream.config.search.ground import Ground
from stream.config.search.leeway import pushes_of
from stream.config.search.motion import Motion
from stream.errors import ConfigError
from stream.estimators.search.belief import GridBelief
from stream.estimators.search.drift.belief import ParticleBelief
from stream.estimators.search.drift.cloud import Cloud
from stream.estimators.search.drift.coast import Coast
from stream.estimators.search.drift.forecasts import Forecast, read_forecast
from stream.estimators.search.drift.history import DriftHistory
from stream.estimators.search.drift.ledger import DriftLedger
from stream.estimators.search.drift.model import DriftModel
from stream.estimators.search.drift.scenarios import draw
from stream.estimators.search.looks import Detector
from stream.estimators.search.saved import Loss, SavedDrift
from stream.estimators.search.scene import SavedScene, Scene

_LEAST_AFLOAT = 0.02


class DriftFactory:
    """Reads a config's forecasts and coast once, for all its searches."""

    def __init__(self, config: SearchConfig, scene: Scene, scene_of: Callable[[SavedScene], Scene]) -> None:
        self._configured, self._scene_of, grid = config.motion, scene_of, scene.geometry
        self._motion = motion = config.motion or Motion()
        self._on_earth = config.grid.on_earth
        self._scenarios = motion.filled_scenarios()
        self._priors = {
            name: Scene.of(Ground(grid=config.grid, prior=each.prior, outside=config.outside)).saved
            for name, each in self._scenarios.items()
            if each.prior
        }
        flows = motion.flows().items()
        read = [read_forecast(path, cause, flow.factor, grid) for cause, flow in flows for path in flow.file]
        self._forecasts = read[::-1]
        self._coast = Coast.read(motion.coast, grid) if motion.coast else None
        lands = [each.land for each in _by_precedence(self._forecasts) if each.land is not None]
        if motion.coast is None and lands:
            self._coast = Coast(lands[0], exact=False)
        if self._coast and self._coast.exact:
            draws = self._model(self.begin(0.0), scene).draws
            afloat = ~self._coast.covers(*draws.places)
            if min(afloat[draws.scenarios == each].mean() for each in range(len(self._scenarios))) < _LEAST_AFLOAT:
                raise ConfigError(f"the prior lies on the land of {motion.coast}; are its polygons land, and not sea?")

    def begin(self, now: float) -> SavedDrift:
        losses = [
            Loss(
                name=name,
                weight=each.weight,
                since=each.since or (now, now),
                dated=bool(each.since),
                pushes=pushes_of(each.leeway),
                visibility=each.visibility,
                prior=self._priors.get(name),
            )
            for name, each in self._scenarios.items()
        ]
        history = DriftHistory.of(self._motion, self._on_earth)
        return SavedDrift(losses=losses, history=history, now=now, step=self._motion.step, count=self._motion.particles)

    def begin_again(self, saved: SavedDrift) -> SavedDrift:
        """The config's scenarios and error from the start, on the current and wind that there were."""
        began = min((loss.since[0] for loss in saved.losses if not loss.dated), default=None)
        fresh = self.begin(min(loss.since[0] for loss in saved.losses) if began is None else began)
        fresh.history.inherit(saved.history, ("current", "wind", "diffusion"))
        fresh.history.configured = saved.history.configured | {"error": fresh.history.configured["error"]}
        return msgspec.structs.replace(fresh, now=saved.now, forecasts=saved.forecasts, visited=saved.visited)

    def ledger(
        self,
        saved: SavedDrift,
        scene: Scene,
        doubts: Mapping[str, float],
        detectors: list[Detector],
        sealed: GridBelief | None = None,
    ) -> DriftLedger:
        """An empty one. The config's numbers hold from now on, and its objects for all their drift."""
        saved.history.reconfigure(self._configured, self._on_earth, saved.now)
        for loss in saved.losses:
            if (scenario := self._scenarios.get(loss.name)) and scenario.leeway:
                loss.pushes = pushes_of(scenario.leeway)
            loss.visibility = scenario.visibility if scenario else loss.visibility
        model = self._model(saved, scene)
        if saved.base:
            base = ParticleBelief.restore(saved.base, model)
        else:
            base = ParticleBelief.of_grid(model, sealed) if sealed else ParticleBelief.of_prior(model, doubts)
        ledger = DriftLedger(base, detectors, saved.now)
        ledger.visited = saved.visited or ledger.visited
        if saved.checkpoint and saved.basis == _basis(model):
            ledger.resume_from(ParticleBelief.restore(saved.checkpoint, model))
        return ledger

    def save(self, ledger: DriftLedger, sealed: bool) -> SavedDrift:
        model, checkpoint = ledger.model, ledger.checkpoint()
        start, visited = ledger.base.tick * model.tick, ledger.visited if math.isfinite(ledger.visited[0]) else None
        used = [each for each in model.forecasts if each.until > start and each.period[0] <= ledger.now]
        return SavedDrift(
            losses=list(model.losses),
            history=model.history,
            now=ledger.now,
            step=model.step,
            count=len(model.draws.weights),
            forecasts=[each.save(visited or model.scene.geometry.bounds, start, ledger.now) for each in used],
            visited=visited,
            base=ledger.base.save() if sealed else None,
            checkpoint=checkpoint.save() if checkpoint else None,
            basis=_basis(model),
        )

    def shift(self, saved: SavedDrift, base: ParticleBelief, seconds: float) -> None:
        """Moves every time but those of the config and its files, which did not come from the clock."""
        saved.now, saved.checkpoint = saved.now + seconds, None
        saved.history.shift(seconds)
        for loss in saved.losses:
            loss.since = loss.since if loss.dated else (loss.since[0] + seconds, loss.since[1] + seconds)
        if saved.base:
            ticks, particles = math.floor(seconds / base.model.tick), base.particles
            particles = replace(particles, start=particles.start + ticks, end=particles.end + ticks)
            saved.base = replace(base, cloud=Cloud(base.model, particles, base.tick + ticks)).save()

    def _model(self, saved: SavedDrift, scene: Scene) -> DriftModel:
        digests = {each.digest for each in self._forecasts}
        retired = [Forecast.restore(each) for each in saved.forecasts if each.digest not in digests]
        retired = [replace(each, until=min(each.until, saved.now)) for each in retired]
        draws = draw(
            saved.losses, [self._scene_of(loss.prior) if loss.prior else scene for loss in saved.losses], saved.count
        )
        forecasts = _by_precedence([*self._forecasts, *retired])
        live = tuple(self._motion.live_flows())
        return DriftModel(scene, saved.losses, draws, saved.history, forecasts, self._coast, saved.step, live)


def _by_precedence(forecasts: list[Forecast]) -> list[Forecast]:
    """The one that begins later is the newer. Of two that begin together, the first stays first."""
    return sorted(forecasts, key=lambda each: -each.period[0])


def _basis(model: DriftModel) -> str:
    """A digest of all in a config that a checkpoint depends on."""
    files = [each.digest for each in model.forecasts if each.until == math.inf]
    parts = model.losses, model.history.configured, files, model.coast and model.coast.digest
    return xxh3_64_hexdigest(msgspec.msgpack.encode(parts))
