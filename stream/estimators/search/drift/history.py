"""The current, wind, diffusion and error that have been given for each time, by the config or by messages."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from operator import itemgetter

import msgspec

from stream.config.search.motion import Motion

Vector = tuple[float, float]
Change = tuple[float, float, float]
"""A time, and the two numbers that hold from then on."""

_time = itemgetter(0)


def _configured(motion: Motion | None, on_earth: bool) -> dict[str, Vector]:
    motion = motion or Motion()
    flows = {cause: flow.vector for cause, flow in motion.flows().items() if flow.given}
    return flows | {"diffusion": (motion.diffusion, 0.0), "error": (motion.drift_error(on_earth), motion.persistence)}


class DriftHistory(msgspec.Struct, kw_only=True):
    """Changes in order of time, by cause. Before a cause's first change, nothing is known of it."""

    changes: dict[str, list[Change]] = {}
    configured: dict[str, Vector] = {}

    @classmethod
    def of(cls, motion: Motion, on_earth: bool) -> "DriftHistory":
        history = cls()
        history.reconfigure(motion, on_earth, -math.inf)
        return history

    def __len__(self) -> int:
        return sum(len(changes) - 1 for changes in self.changes.values())

    def reconfigure(self, motion: Motion | None, on_earth: bool, now: float) -> None:
        """New numbers hold from now on. A drift that had no error at all takes the new one from its start."""
        before, self.configured = self.configured, _configured(motion, on_earth)
        new = {cause: value for cause, value in self.configured.items() if value != before.get(cause)}
        for cause in {"current", "wind"} & self.changes.keys() - self.configured.keys():
            flow = getattr(motion, cause, None)
            if cause in before or (flow is None and any(self.changes[cause][-1][1:])):
                del self.changes[cause][bisect_left(self.changes[cause], now, key=_time) + 1 :]
                new[cause] = (math.nan, math.nan) if flow else (0.0, 0.0)
        for cause, value in new.items():
            self.change(cause, now if cause in self.changes or cause != "error" else -math.inf, value)

    def change(self, cause: str, time: float, value: Vector) -> None:
        """It replaces one for the same time, as a newer forecast does. NaN means that nothing is known from then."""
        changes = self.changes.setdefault(cause, [])
        changes[bisect_left(changes, time, key=_time) : bisect_right(changes, time, key=_time)] = [(time, *value)]

    def inherit(self, earlier: "DriftHistory", causes: Collection[str]) -> None:
        """Takes over what is known of these causes from a search that has been reset."""
        self.changes |= {cause: earlier.changes[cause].copy() for cause in causes if cause in earlier.changes}

    def mean(self, cause: str, start: float, end: float) -> Vector | None:
        """Between two times, with 0 while it was not known. None if it was not known at all."""
        changes = self.changes.get(cause, [])
        changes = changes[max(bisect_right(changes, start, key=_time) - 1, 0) : bisect_left(changes, end, key=_time)]
        ends = [*(change[0] for change in changes[1:]), end]
        parts = [
            ((until - max(time, start)) / (end - start), one, other)
            for (time, one, other), until in zip(changes, ends, strict=False)
            if not math.isnan(one)
        ]
        if not parts:
            return None
        return sum(share * one for share, one, _ in parts), sum(share * other for share, _, other in parts)

    def calm_from(self, time: float) -> bool:
        """Whether nothing that it holds moves the target at any time from then on."""
        for cause, changes in self.changes.items():
            for _, one, other in changes[max(bisect_right(changes, time, key=_time) - 1, 0) :]:
                if one or (other and cause != "error"):
                    return False
        return True

    def count_after(self, time: float) -> int:
        return sum(len(changes) - bisect_right(changes, time, key=_time) for changes in self.changes.values())

    def times(self) -> list[float]:
        return [change[0] for changes in self.changes.values() for change in changes[1:]]

    def forget_before(self, time: float) -> None:
        for changes in self.changes.values():
            del changes[: max(bisect_right(changes, time, key=_time) - 1, 0)]

    def copy_from(self, time: float) -> "DriftHistory":
        copy = DriftHistory(changes={cause: changes.copy() for cause, changes in self.changes.items()})
        copy.forget_before(time)
        return copy

    def shift(self, seconds: float) -> None:
        for changes in self.changes.values():
            changes[:] = [(time + seconds, one, other) for time, one, other in changes]
