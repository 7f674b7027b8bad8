"""Made-up walks with a Bluetooth tag, through a hall with its own size, receivers, walls and echoes."""

import numpy as np

RECEIVERS = 10
_ADVERT = 0.5


def walks(seed, count=9):
    """Rows of time, walk, receiver, signal strength and zone. The zones cut the hall into three by two."""
    rng = np.random.default_rng(seed)
    size = rng.uniform([15, 10], [30, 20])
    places, gains = rng.uniform(0, size, (RECEIVERS, 2)), rng.normal(-58, 3, RECEIVERS)
    waves, phases = rng.normal(0, 0.6, (RECEIVERS, 12, 2)), rng.uniform(0, 2 * np.pi, (RECEIVERS, 12))
    noise, speed, rows = rng.uniform(3, 6), rng.uniform(0.3, 0.8), []
    for walk in range(count):
        corners = rng.uniform(0, size, (rng.integers(4, 9), 2))
        reached = np.r_[0, np.cumsum(np.hypot(*np.diff(corners, axis=0).T))] / speed
        carried = rng.normal(0, 1.5, RECEIVERS)
        for time in np.arange(0, reached[-1], _ADVERT * rng.uniform(0.85, 1.15)):
            at = np.array([np.interp(time, reached, along) for along in corners.T])
            strengths = gains + carried - 18 * np.log10(1 + np.hypot(*(places - at).T))
            strengths += np.cos(waves @ at + phases).sum(axis=1) + rng.normal(0, noise, RECEIVERS)
            zone = "abcdef"[int(at[0] / size[0] * 3) + 3 * int(at[1] / size[1] * 2)]
            heard = np.flatnonzero((strengths > -92) & (rng.random(RECEIVERS) < 0.85))
            rows += [(1.6e9 + 1000 * walk + time, walk, str(one), round(strengths[one]), zone) for one in heard]
    return rows
