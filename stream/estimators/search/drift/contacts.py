"""New particles for a contact or clue that is too exact for those that there are.

A sighting to within 50 m, in a cloud that is 20 km wide, would leave one particle or none. So it is weighed by the
density of the particles around it, and new ones are placed by its own likelihood. They take after those neighbours,
so the drift from then on keeps what the sighting has told of the object and of the error.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream.estimators.search.drift.model import DriftModel, Particles
from stream.estimators.search.looks import Detector, Look
from stream.inference.arrays import Floats, Ints
from stream.inference.particles.motion import AFLOAT, FOOTING, STRANDED, VX, VY
from stream.inference.particles.sampling import choices, halton, points_in_cells

_PIXELS = 96
_NEIGHBOURS = 0.01
_FAINT = 1e-12


@dataclass(frozen=True, slots=True)
class Sighting:
    """A look's chances around its place, and the particles that it is likeliest to have been."""

    chance: float
    """The weight of the target being where the look would report it."""
    kin: Floats
    """Each particle's share of that."""
    chances: Floats
    corner: Floats
    pixel: Floats
    spread: float

    @classmethod
    def of(
        cls, look: Look, detector: Detector, model: DriftModel, places: Floats, weights: Floats
    ) -> "Sighting | None":
        """None if the look has no place of its own to speak of."""
        corner, far = np.reshape(look.bounds(detector, model.scene.geometry), (2, 2))
        if not (0 < (far - corner).min() < math.inf and weights.any()):
            return None
        pixel = (far - corner) / _PIXELS
        points = corner[:, None] + pixel[:, None] * (np.indices((_PIXELS, _PIXELS))[::-1].reshape(2, -1) + 0.5)
        if not (chances := look.chances_at(detector, model.scene, *points)).any():
            return None
        middle, spread = _moments(points, chances)
        squared, counting = ((places - middle[:, None]) ** 2).sum(0), weights > _FAINT * weights.max()
        reach = math.sqrt(np.quantile(squared[counting], _NEIGHBOURS))
        variance = max(spread, min(reach, _moments(places, weights)[1]) / 2, pixel.max() / 2) ** 2
        nearest = squared[counting].min()
        kin = weights * counting * np.exp(np.minimum(nearest - squared, 0) / (2 * variance))
        density = kin.sum() * math.exp(-nearest / (2 * variance)) / (2 * math.pi * variance)
        chance = float(density * chances.sum() * pixel.prod())
        return cls(chance, kin / kin.sum(), chances.reshape(_PIXELS, _PIXELS), corner, pixel, spread)

    def offspring(self, model: DriftModel, particles: Particles, time: float, count: int) -> tuple[Particles, Ints]:
        """New particles, and which of the present ones each takes after."""
        uniform = halton(count, 3)
        chosen = choices(self.kin, uniform[2])[0]
        places = self.corner[:, None] + self.pixel[:, None] * points_in_cells(self.chances, uniform[:2])[1]
        state = np.ascontiguousarray(particles.state[:, chosen])
        if coast := model.coast:
            beside = np.hypot(*(model.places(particles, time)[:, chosen] - places)) < 3 * self.spread
            ashore = (beside & (state[FOOTING] == STRANDED)) | (coast.exact & coast.covers(*places))
            state[FOOTING], state[VX : VY + 1, ashore] = np.where(ashore, STRANDED, AFLOAT), 0
            coast.shoreline.strand(places, state, max(particles.end * model.tick - time, 0.0))
        places = places - state[VX : VY + 1] * np.float64(time - particles.start * model.tick)
        groups = np.full(count, max(particles.groups.max() + 1, len(model.losses)))
        parents = particles.parents[chosen]
        return replace(
            particles, places=places, state=state, parents=parents, groups=groups, prior=np.zeros(count)
        ), chosen


def _moments(places: Floats, weights: Floats) -> tuple[Floats, float]:
    """The mean, and the standard deviation along one axis."""
    mean = np.average(places, 1, weights)
    return mean, math.sqrt(np.average((places - mean[:, None]) ** 2, 1, weights).mean())


def joined(first: Particles, kept: int, second: Particles) -> Particles:
    """So many of the first, and then the second."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(first, name)[..., :kept], getattr(second, name)], axis=-1)
        for name in ("places", "state", "parents", "groups", "prior")
    }
    return replace(first, **arrays)
