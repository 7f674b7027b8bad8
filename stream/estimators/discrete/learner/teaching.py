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
    if habits["levels"] < 2:
        habits["only_state"] = state
    elif habits["levels"] == len(own.rests) and seconds.sum():
        bursts = _bursts(own, slot)
        if state:
            if not (
                _raise_boundary(own, slot, state, values, seconds) or _lower_boundary(own, slot, state, values, seconds)
            ):
                _teach_work(habits, bursts, start, end)
        else:
            # A label's ends are seldom exact, so a burst that lies mostly outside it is not what it speaks of.
            middles = (bursts["start"] + bursts["end"]) / 2
            taken = bursts[(middles > start) & (middles < end) & (bursts["pause"] != BLIP)]
            mistake = (
                _trace(own, slot, max(start, taken["start"][0]), min(end, taken["end"][-1])) if len(taken) else None
            )
            if not (mistake and _raise_boundary(own, slot, 0, *mistake)):
                _teach_rest(habits, bursts, float(taken["active"].sum()), start, end)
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


def _raise_boundary(own: Learned, slot: int, state: int, values: Floats, seconds: Floats) -> bool:
    """Returns whether the level was the mistake. It cannot be, if the state above is mostly at that level itself."""
    levels = own.levels[slot]
    if state + 1 == len(levels):
        return False
    above = levels[state + 1]
    wrong = seconds * (values > above["boundary"])
    if wrong.sum() <= seconds.sum() / 2:
        return False
    level = _quantile(values, wrong, 0.9)
    every, lengths = _trace(own, slot, -np.inf, own.habits["last_seen"][slot])
    lengths = lengths * (every > above["boundary"]) * (every <= _top(levels, state + 1))
    higher = lengths * (every > level + (_MARGIN - 1) * (level - levels[state]["usual"]))
    if higher.sum() <= 0.8 * max(lengths.sum() - wrong.sum(), 0):
        return False
    limit = (level + _quantile(every, higher, 0.1)) / 2
    above["at_least"], above["has_least"] = max(limit, above["boundary"]), True
    above["has_most"] &= above["at_most"] > limit
    return True


def _lower_boundary(own: Learned, slot: int, state: int, values: Floats, seconds: Floats) -> bool:
    """Returns whether the level was the mistake. It cannot be, if it is the usual level of the state below."""
    level, below = own.levels[slot, state], own.levels["usual"][slot, state - 1]
    lowest = _quantile(values, seconds, 0.25)
    clear = lowest - below > 2 * own.habits["resolution"][slot] + 0.1 * (level["boundary"] - below)
    if not clear or _quantile(values, seconds, 0.9 if state == 1 else 0.5) >= level["boundary"]:
        return False
    level["at_most"], level["has_most"] = below + (0.5 if state == 1 else 0.9) * (lowest - below), True
    level["has_least"] &= level["at_least"] < level["at_most"]
    return True


def _top(levels: Records, state: int) -> float:
    return float(levels["boundary"][state + 1]) if state + 1 < len(levels) else np.inf


def _teach_rest(habits: np.void, bursts: Records, mistaken: float, start: float, end: float) -> None:
    """`mistaken` is how many active seconds in the label were taken for a cycle."""
    if 0 < (size := _MARGIN * mistaken) < habits["usual_cycle"] / 2:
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
    level, top = own.levels[slot, state], _top(own.levels[slot], state)
    seconds = seconds * (values <= top) * ((values > level["boundary"]) | (not state))
    if seconds.any():
        low, high = _quantile(values, seconds, 0.05), _quantile(values, seconds, 0.95)
        if level["accepted"]:
            low, high = min(low, level["accepted_low"]), max(high, level["accepted_high"])
        level["accepted"], level["accepted_low"], level["accepted_high"] = True, low, high
    if reaches_now:
        level["alarm"] = 0.0
