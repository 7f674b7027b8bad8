"""What may have been lost, where and when, and the particles that are drawn for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stream.config.search.ground import Ground
from stream.config.search.leeway import Push
from stream.estimators.search.saved import Loss
from stream.estimators.search.scene import Scene, centre_of
from stream.inference.arrays import Floats, Ints
from stream.inference.particles.motion import ERROR_X, ERROR_Y, ROWS, SIDE, Singles
from stream.inference.particles.sampling import choices, halton, normal_pairs, points_in_cells

_PLACE, _LEEWAY, _ERROR, _SIDE, _TIME, _SHAPE = slice(0, 2), slice(2, 4), slice(4, 6), 6, 7, 8


@dataclass(frozen=True, slots=True, eq=False)
class Draws:
    """A column for each particle. The same scenarios always give the same draws, so these are never saved."""

    scenarios: Ints
    weights: Floats
    """They sum to 1, less the chance that the target is nowhere near."""
    places: Floats
    state: Singles
    traits: Floats
    visibility: Floats


def draw(losses: Sequence[Loss], scenes: Sequence[Scene], count: int) -> Draws:
    """Half of the particles are shared out evenly, so that an unlikely scenario has enough when it becomes likely."""
    shares = np.array([loss.weight for loss in losses]) / sum(loss.weight for loss in losses)
    counts = np.diff(np.rint(np.cumsum(shares + 1 / len(losses)) / 2 * count), prepend=0).astype(int)
    uniform = halton(counts.max(), _SHAPE + 1)
    parts = [_drawn(loss, scene, uniform[:, :size]) for loss, scene, size in zip(losses, scenes, counts, strict=True)]
    weights, places, state, traits = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
    scenarios = np.repeat(np.arange(len(losses)), counts)
    visibility = np.array([loss.visibility for loss in losses])[scenarios]
    return Draws(scenarios, weights * shares[scenarios], places, state, traits, visibility)


def places_in(scene: Scene, weights: Floats, uniform: Floats) -> tuple[Ints, Floats]:
    """Cells drawn by their weights, and a place in each."""
    cells, places = points_in_cells(weights, uniform)
    return cells, np.array(scene.geometry.bounds[:2])[:, None] + places * scene.geometry.cell


def _drawn(loss: Loss, scene: Scene, uniform: Floats) -> tuple[Floats, Floats, Singles, Floats]:
    count = uniform.shape[1]
    places, held = _places(scene, uniform)
    state = np.zeros((ROWS, count), np.float32)
    state[[ERROR_X, ERROR_Y]], state[SIDE] = normal_pairs(uniform[_ERROR]), np.where(uniform[_SIDE] < 0.5, -1, 1)
    (down, right, left), (along, across) = loss.pushes, normal_pairs(uniform[_LEEWAY])
    upwind = down.slope + down.slope_sd * along < 0  # Nothing drifts into the wind.
    along[upwind] = np.resize(along[~upwind], upwind.sum())
    start = loss.since[0] + (loss.since[1] - loss.since[0]) * uniform[_TIME]
    traits = np.array([start, *_scattered(down, along), *_scattered(right, across), *_scattered(left, across)])
    return np.full(count, held / count), places, state, traits


def _scattered(push: Push, draws: Floats) -> tuple[Floats, Floats]:
    return push.slope + push.slope_sd * draws, push.offset + push.offset_sd * draws


def _places(scene: Scene, uniform: Floats) -> tuple[Floats, float]:
    """With the probability that they stand for. Normal priors are drawn exactly, even within a cell or off the grid."""
    ground = Ground.model_validate_json(scene.recipe) if scene.recipe else None
    if ground is None or not all(each.gaussian for each in ground.prior):
        return places_in(scene, scene.prior, uniform[_PLACE])[1], 1 - scene.outside
    shapes = np.array([(*centre_of(g, scene.geometry), g.sigma) for each in ground.prior if (g := each.gaussian)])
    weights = np.array([each.weight * (1 - each.outside) for each in ground.prior])
    chosen = shapes[choices(weights, uniform[_SHAPE])[0]].T
    held = weights.sum() / sum(each.weight for each in ground.prior) * (1 - ground.outside)
    return chosen[:2] + chosen[2] * normal_pairs(uniform[_PLACE]), float(held)
