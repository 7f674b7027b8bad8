"""Moves particles through one interval, in which each keeps one velocity.

The velocity is the current, plus the particle's own leeway, plus its own error, plus a random walk. Random numbers
are a hash of the interval and the particle, so a drift comes out the same however often it is worked out again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.jit.compiled import inline, kernel

Singles = NDArray[np.float32]

VX, VY, ERROR_X, ERROR_Y, SIDE, FOOTING, UNFORECAST, _, ROWS = range(9)
"""The rows of a state. The error is in standard deviations, and the side is 1 for the wind's right or -1.
The last two mark a particle that has been beyond the forecasts of the current, and of the wind."""
AFLOAT, LANDING, STRANDED = range(3)
"""A particle that is landing reaches the shore as its interval ends."""
START, DOWN, RIGHT, LEFT = 0, 1, 3, 5
"""The rows of the traits: when it goes adrift, and then a slope and an offset for each direction."""

SIDE_CHANGES_A_SECOND = -math.log(1 - 0.04) / 3600
BLIND_ERROR = 2.0
"""How many times larger the error is where nothing gives the current or the wind."""
_EARTH_RADIUS = 6_371_000.0


class Interval(NamedTuple):
    """A span of time, with what holds for all particles in it."""

    number: int
    start: float
    seconds: float
    error: float
    persistence: float
    diffusion: float


def turned_to_plane(vector: tuple[float, float], places: Floats, latitude: float | None) -> Floats:
    """East and north at each place, on a map of the Earth about a latitude, where meridians meet towards the pole."""
    east, north = vector
    if latitude is None or not (east or north):
        return np.repeat(np.array([[east], [north]], np.float64), places.shape[1], axis=1)
    slope = math.tan(math.radians(latitude)) / _EARTH_RADIUS
    sine, cosine = slope * places[0], 1 - slope * places[1]
    turned: Floats = np.array([east * cosine - north * sine, east * sine + north * cosine])
    turned /= np.sqrt(sine * sine + cosine * cosine + 1e-300)
    return turned


@inline
def _hash(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inline
def _noise(bits: np.uint64) -> float:
    """Mean 0 and variance 1, from the lower 32 bits. It is only triangular, since many are added up."""
    one, other = np.int64(bits & np.uint64(0xFFFF)), np.int64((bits >> np.uint64(16)) & np.uint64(0xFFFF))
    return float(one - other) * (math.sqrt(6.0) / 0x10000)


@kernel
def steer(
    state: Singles, parents: Ints, traits: Floats, current: Floats, wind: Floats, blind: Bools, interval: Interval
) -> None:
    """Gives each particle its velocity for the interval, and carries its error and side on."""
    seconds = interval.seconds
    kept = math.exp(-seconds / interval.persistence)
    fresh = math.sqrt(1 - kept * kept)
    # An error that changes within the interval partly cancels itself.
    error = interval.error * math.sqrt(min(2 * interval.persistence / seconds, 1.0))
    walk = math.sqrt(2 * interval.diffusion / seconds)
    side_changes = np.uint64(-math.expm1(-2 * SIDE_CHANGES_A_SECOND * seconds) * 2.0**62) << np.uint64(1)
    golden = np.uint64(0x9E3779B97F4A7C15)
    seed = _hash(np.uint64(interval.number + 1) * golden)
    for each in range(state.shape[1]):
        if state[FOOTING, each] != AFLOAT:
            state[VX, each], state[VY, each], state[FOOTING, each] = 0, 0, STRANDED
            continue
        own = np.uint64(parents[each])
        adrift = min(max((interval.start + seconds - traits[START, own]) / seconds, 0.0), 1.0)
        key = seed + np.uint64(3 * each) * golden
        erring, walking, turning = _hash(key), _hash(key + golden), _hash(key + golden + golden)
        if turning < side_changes:
            state[SIDE, each] = -state[SIDE, each]
        error_x = state[ERROR_X, each] = kept * state[ERROR_X, each] + fresh * _noise(erring)
        error_y = state[ERROR_Y, each] = kept * state[ERROR_Y, each] + fresh * _noise(erring >> np.uint64(32))
        wrong = error * BLIND_ERROR if blind[each] else error

        wind_x, wind_y = wind[0, each], wind[1, each]
        squared = wind_x * wind_x + wind_y * wind_y
        calm = 1 / math.sqrt(squared) if squared > 1e-12 else 0.0
        side = np.uint64(LEFT - (LEFT - RIGHT) * (state[SIDE, each] > 0))
        down = traits[DOWN, own] + traits[DOWN + 1, own] * calm
        across = traits[side, own] + traits[side + np.uint64(1), own] * calm

        x = current[0, each] + down * wind_x + across * wind_y + wrong * error_x
        y = current[1, each] + down * wind_y - across * wind_x + wrong * error_y
        stray = walk * math.sqrt(adrift)
        state[VX, each] = x * adrift + stray * _noise(walking)
        state[VY, each] = y * adrift + stray * _noise(walking >> np.uint64(32))
