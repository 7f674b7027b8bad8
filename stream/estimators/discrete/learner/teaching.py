"""Learns from a label, by setting a limit that later fits must keep to. A newer label overrides an older one.

| the label says | but there was | so from now on |
|---|---|---|
| any state | a level on the wrong side of a boundary, for most of it | the boundary is beyond that level |
| rest | nothing but a gap that was taken for a pause | such a gap ends a cycle |
| rest | a short burst at a working level | such a burst is a blip |
| work | a gap that was taken for the end of a cycle | such a gap is a pause |
| work | only a burst that was taken for a blip | such a burst is a cycle |
"""

import numpy as np

from stream.estimators.discrete.learner.memory import BLIP, END, RESTING, WORKING, Learned, Records
from stream.inference.arrays import Floats

_MARGIN = 1.25


def teach(own: Learned, slot: int, state: int, start: float, end: float, reaches_now: bool) -> None:
    habits = own.habits[slot]
    values, seconds = _trace(own, slot, start, end)
    if habits["levels"] == len(own.rests) and seconds.sum():
        bursts = _bursts(own, slot)
        if not _move_boundary(own, slot, state, values, seconds):
            (_teach_work if state else _teach_rest)(habits, bursts, start, end)
        _accept(own, slot, state, values, seconds, reaches_now)
    if reaches_now:
        progress, mode = own.progress[slot], WORKING if state else RESTING
        changed = progress["mode"] != mode
        progress["began"][progress["mode"] == RESTING] = start
        progress["mode"], progress["partial"] = mode, progress["partial"] | changed
        # The next step sees the level afresh: activity is then a possible start, and quiet a possible end.
        progress["active"][changed], progress["since"][changed] = bool(state), end


def _trace(own: Learned, slot: int, start: float, end: float) -> tuple[Floats, Floats]:
    """The first input's levels between these times in rising order, and how long each lasted."""
    habits = own.habits[slot]
    count = habits["pieces"]
    ends = np.append(own.piece_ends[slot, :count] if count else habits["block_start"], max(end, habits["last_seen"]))
    open_root = habits["block_total"] / habits["block_seen"] if habits["block_seen"] else _root(habits["value"])
    roots = np.append(own.piece_roots[slot, 1:count], open_root)
    order = roots.argsort()
    return (roots * np.abs(roots))[order], np.diff(np.clip(ends, start, end))[order]


def _root(value: float) -> float:
    return float(np.sign(value) * np.sqrt(abs(value)))


def _quantile(values: Floats, seconds: Floats, share: float) -> float:
    return float(values[np.searchsorted(seconds.cumsum(), share * seconds.sum())])


def _bursts(own: Learned, slot: int) -> Records:
    """With the one that is going on, if any."""
    habits, now = own.habits[slot], own.progress[slot, own.progress.shape[1] // 2]
    bursts = own.bursts[slot, : habits["bursts"]]
    if not now["active"]:
        return bursts
    latest = np.zeros(1, bursts.dtype)
    latest["start"], latest["end"], latest["active"] = now["since"], now["last_seen"], now["last_seen"] - now["since"]
    return np.concatenate((bursts, latest))


def _move_boundary(own: Learned, slot: int, state: int, values: Floats, seconds: Floats) -> bool:
    """Returns whether the level was the mistake. It cannot be, if it is the neighbouring state's usual level."""
    levels = own.levels[slot]
    if state + 1 < len(levels):
        above = levels[state + 1]
        wrong = seconds * (values > above["boundary"])
        if wrong.any() and (not state or wrong.sum() > seconds.sum() / 2):
            level, work = _quantile(values, wrong, 0.9), _work_apart_from(own, slot, state + 1, values, wrong)
            if (limit := level + 0.4 * (level - levels[state]["usual"])) < work or (state and level < work):
                limit = min(limit, (level + work) / 2) if state else limit
                above["at_least"], above["has_least"] = (
                    max(limit, above["at_least"] if above["has_least"] else limit),
                    True,
                )
                above["has_most"] &= above["at_most"] > limit
                return True
    if state:
        own_level, below = levels[state], levels[state - 1]["usual"]
        level = _quantile(values, seconds, 0.25)
        clear = level - below > 2 * own.habits["resolution"][slot] + 0.1 * (own_level["boundary"] - below)
        if clear and _quantile(values, seconds, 0.9 if state == 1 else 0.5) < own_level["boundary"]:
            limit = below + (0.5 if state == 1 else 0.9) * (level - below)
            own_level["at_most"], own_level["has_most"] = limit, True
            own_level["has_least"] &= own_level["at_least"] < limit
            return True
    return False


def _work_apart_from(own: Learned, slot: int, state: int, values: Floats, wrong: Floats) -> float:
    """A state's usual level apart from the mistake, or minus infinity if the mistake is at the state's own level."""
    levels, (every, seconds) = own.levels[slot], _trace(own, slot, -np.inf, own.habits["last_seen"][slot])
    top = levels[state + 1]["boundary"] if state + 1 < len(levels) else np.inf
    seconds = seconds * (every > levels[state]["boundary"]) * (every <= top)
    higher = seconds * (every > _MARGIN * _quantile(values, wrong, 0.9))
    return _quantile(every, higher, 0.5) if higher.sum() > max(seconds.sum() - wrong.sum(), 0) / 2 else -np.inf


def _teach_rest(habits: np.void, bursts: Records, start: float, end: float) -> None:
    middles = (bursts["start"] + bursts["end"]) / 2
    inside = bursts[(middles > start) & (middles < end)]
    taken = inside[inside["pause"] != BLIP]
    if len(taken) and (size := _MARGIN * float(taken["active"].sum())) < habits["usual_cycle"] / 2:
        habits["blip_at_least"] = max(habits["blip_at_least"], size)
        habits["blip_at_most"] *= habits["blip_at_most"] > size
    gaps, covered = _gaps(bursts, start, end)
    pauses = gaps[(covered > gaps / 2) & (covered > (end - start) / 2) & (bursts["pause"][:-1] > 0)]
    if len(pauses):
        habits["pause_at_most"] = limit = pauses.min() / _MARGIN
        habits["pause_at_least"] *= habits["pause_at_least"] < limit


def _teach_work(habits: np.void, bursts: Records, start: float, end: float) -> None:
    gaps, covered = _gaps(bursts, start, end)
    ends = gaps[(covered > 0.9 * gaps) & (bursts["pause"][:-1] <= END)]
    if len(ends):
        habits["pause_at_least"] = limit = max(habits["pause_at_least"], _MARGIN * ends.max())
        habits["pause_at_most"] *= habits["pause_at_most"] > limit
    inside = bursts[(bursts["end"] > start) & (bursts["start"] < end)]
    if len(inside) and (inside["pause"] == BLIP).all():
        habits["blip_at_most"] = limit = max(float(inside["active"].sum()) / 2, 1e-3)
        habits["blip_at_least"] *= habits["blip_at_least"] < limit


def _gaps(bursts: Records, start: float, end: float) -> tuple[Floats, Floats]:
    """The length of the gap after each burst but the last, and how much of it the label covers."""
    begins, ends = bursts["end"][:-1], bursts["start"][1:]
    return ends - begins, np.clip(ends, start, end) - np.clip(begins, start, end)


def _accept(own: Learned, slot: int, state: int, values: Floats, seconds: Floats, reaches_now: bool) -> None:
    """What a label calls a state is no fault of that state, so its range takes those levels in."""
    levels = own.levels[slot]
    level, top = levels[state], levels[state + 1]["boundary"] if state + 1 < len(levels) else np.inf
    seconds = seconds * (values <= top) * ((values > level["boundary"]) | (not state))
    if seconds.any():
        low, high = _quantile(values, seconds, 0.05), _quantile(values, seconds, 0.95)
        if level["accepted"]:
            low, high = min(low, level["accepted_low"]), max(high, level["accepted_high"])
        level["accepted"], level["accepted_low"], level["accepted_high"] = True, low, high
    if reaches_now:
        level["alarm"] = 0.0
