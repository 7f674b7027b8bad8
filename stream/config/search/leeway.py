"""How the wind pushes a floating object: by name from a catalogue, or in numbers."""

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from stream.config.base import Model, Problem
from stream.errors import suggestion

Share = Annotated[float, Field(ge=0, le=1)]

# The US Coast Guard's field measurements (Allen and Plourde 1999; Allen 2005), as OpenDrift tabulates them.
# Downwind, to the right and to the left: a slope in % of the wind, an offset in cm/s, a standard deviation in cm/s.
CATALOGUE = {
    "person_in_water": ((0.96, 0, 12), (0.54, 0, 9.4), (-0.54, 0, 9.4)),
    "person_upright": ((0.48, 0, 8.3), (0.15, 0, 6.7), (-0.15, 0, 6.7)),
    "person_sitting": ((1.6, -3.98, 2.42), (0.13, 0.33, 2.11), (-0.13, -0.33, 2.11)),
    "person_in_survival_suit": ((1.71, 1.12, 3.93), (1.36, -3.3, 1.71), (-0.13, -2.65, 1.62)),
    "person_in_scuba_suit": ((0.63, 0, 5.3), (0.31, 0, 4.5), (-0.31, 0, 4.5)),
    "person_deceased": ((1.117, 10.2, 3.04), (0.04, 3.9, 4.05), (-0.04, -3.9, 4.05)),
    "life_raft": ((3.52, -2.5, 6.1), (0.62, -3, 3.5), (-0.45, -0.2, 3.6)),
    "life_raft_with_drogue": ((1.91, 0.9, 1.6), (0.78, -3.6, 3.6), (-0.47, -0.1, 3.9)),
    "life_raft_capsized": ((0.88, 0, 2.5), (0.18, 0, 2.4), (-0.18, 0, 2.4)),
    "life_raft_shallow_ballast": ((2.68, 0, 12), (1.1, 0, 9.4), (-1.1, 0, 9.4)),
    "life_raft_no_ballast": ((3.7, 0, 12), (1.98, 0, 9.4), (-1.98, 0, 9.4)),
    "life_capsule": ((3.52, 0, 1.9), (1.44, 0, 2), (-1.44, 0, 2)),
    "sea_kayak": ((1.16, 11.12, 4.12), (0.41, 0, 4.39), (-0.41, 0, 4.39)),
    "surfboard": ((1.93, 0, 8.3), (0.51, 0, 6.7), (-0.51, 0, 6.7)),
    "windsurfer": ((2.25, 5.03, 2.5), (0.69, -1.3, 2.96), (-0.69, 1.3, 2.96)),
    "skiff": ((3.15, 0, 2.2), (1.29, 0, 2.2), (-1.29, 0, 2.2)),
    "skiff_swamped": ((1.65, 0, 3.1), (0.39, 0, 2.9), (-0.39, 0, 2.9)),
    "sport_boat": ((6.54, 0, 3), (2.19, 0, 2.8), (-2.19, 0, 2.8)),
    "sailboat": ((4.5, 0, 19.4), (4.95, 0, 18.42), (-2.82, 0, 24.95)),
    "fishing_vessel": ((2.47, 0, 12), (2.76, 0, 9.4), (-2.76, 0, 9.4)),
    "coastal_freighter": ((1.87, 0, 8.3), (2.09, 0, 6.7), (-2.09, 0, 6.7)),
    "debris": ((1.97, 0, 8.3), (0.36, 0, 6.7), (-0.36, 0, 6.7)),
    "container": ((1.25, 3.96, 2.81), (0.19, 1.14, 4.36), (-0.19, -1.14, 4.36)),
}


class Push(NamedTuple):
    """A speed of `slope` times the wind's, plus `offset`. One normal draw for each object scatters both."""

    slope: float
    offset: float = 0.0
    slope_sd: float = 0.0
    offset_sd: float = 0.0


Pushes = tuple[Push, Push, Push]
"""Downwind, and towards the wind's right for an object that is on its right side and on its left."""


class LeewayShares(Model):
    """Shares of the wind's speed. The target slides to the left or to the right of the wind."""

    downwind: Share
    crosswind: Share = 0.0
    scatter: Share = 0.0
    """The standard deviation of both."""


def _known(leeway: Any) -> Any:
    if not isinstance(leeway, str):
        return LeewayShares.model_validate(leeway)
    if (name := "_".join(leeway.lower().replace("-", " ").split())) not in CATALOGUE:
        raise Problem(f"unknown leeway {leeway!r}; give downwind and crosswind, or {suggestion(name, CATALOGUE)}")
    return name


Leeway = Annotated[str | LeewayShares, BeforeValidator(_known)]


def pushes_of(leeway: str | LeewayShares | None) -> Pushes:
    if isinstance(leeway, str):
        # At a wind of 10 m/s, half of the scatter comes from the slope and half from the offset.
        down, right, left = (
            Push(slope / 100, offset / 100, sd / 2000, sd / 200) for slope, offset, sd in CATALOGUE[leeway]
        )
        return down, right, left
    shares = leeway or LeewayShares(downwind=0)
    down, right, left = (
        Push(slope, 0.0, shares.scatter) for slope in (shares.downwind, shares.crosswind, -shares.crosswind)
    )
    return down, right, left
