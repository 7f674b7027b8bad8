"""Carries saved entities over to a changed config.

Beliefs are kept as long as the set of states is the same. Values that are held or queued keep the likelihoods that
they were given, so new numbers apply only to new readings. A track that is asleep stays so until the restart wakes
it, and thus spends its past under the old numbers.
"""

import math

import msgspec
import numpy as np

from stream.estimators.discrete.online.memory import ABSENT, HELD, NEVER, UNHEARD, Memory, Records
from stream.estimators.discrete.online.snapshots import BY_ENTRY, EntityRows, drop_unused_runs
from stream.inference.arrays import Floats


class Shape(msgspec.Struct, array_like=True):
    """What is needed to read an entity's arrays, and to tell whether the config has changed."""

    states: list[str]
    sizes: list[int]
    """Substates in each state."""
    inputs: list[str]
    widths: list[int]
    latest: list[bool]
    step: float
    tracks: int
    numbers: int
    """A digest of whatever else bears on the timers."""

    def size_of(self, dimension: str) -> int:
        states, inputs = len(self.states), len(self.inputs)
        sizes = {"two": 2, "states": states, "inputs": inputs, "figures": states + inputs}
        return (sizes | {"substates": sum(self.sizes), "columns": sum(self.widths)})[dimension]


def why_unfit(old: Shape, new: Shape) -> str | None:
    gone, added = sorted(set(old.states) - set(new.states)), sorted(set(new.states) - set(old.states))
    changes = [f"{', '.join(names[:10])} {what}" for names, what in ((gone, "removed"), (added, "added")) if names]
    return f"the states have changed: {'; '.join(changes)}" if changes else None


def refit(snapshot: EntityRows, old: Shape, new: Shape, model: Memory) -> None:
    arrays = snapshot.arrays
    if (old.step, old.tracks) != (new.step, new.tracks):
        _retime(arrays, new)
    _reorder_states(arrays, old, new)
    _match_inputs(arrays, old, new, model)
    if not model.rules["moving"][0] and (all(old.latest) or all(new.latest)):
        arrays["beliefs"][:] = model.prior  # either no reading has entered it, or only current values are to count
    drop_unused_runs(snapshot)
    arrays["due"] = arrays["entities"]["clock"]  # the next tick finds when its timers really are


def _retime(arrays: dict[str, Records], new: Shape) -> None:
    """Goes on with the head's belief and the decoder's count of steps."""
    entities, head, closed = arrays["entities"], arrays["tracks"][:, 0], arrays["tracks"][:, -1]
    entities["diverged"] |= (arrays["scores"][:, 0] != arrays["scores"][:, -1]).any(axis=1) & (entities["root"] != 0)
    entities["doubt"][entities["diverged"]] = NEVER
    head["steps"], head["ended"] = closed["steps"], closed["ended"]
    for name in ("tracks", "beliefs", "scores", "gathered", "holds", "values", "said"):
        arrays[name] = np.repeat(arrays[name][:, :1], new.tracks, axis=1)
    for name in BY_ENTRY:
        arrays[name] = arrays[name][:0]
    entities["queued"], tracks = 0, arrays["tracks"]
    tracks["stride"], tracks["idle"], tracks["calm"] = 1, 0, 0
    if new.step:
        tracks["cursor"] = np.maximum(tracks["cursor"], entities["clock"][:, None]) * tracks["started"]
        tracks["index"] = np.floor(tracks["cursor"] / new.step)
        tracks["offset"] = np.clip(tracks["cursor"] - tracks["index"] * new.step, 0, new.step)


def _reorder_states(arrays: dict[str, Records], old: Shape, new: Shape) -> None:
    position = {name: index for index, name in enumerate(old.states)}
    was = np.array([position[name] for name in new.states])
    becomes = np.append(np.argsort(was), -1)  # -1, for none, stays so
    for name in ("gathered", "said", "entry_logs"):
        arrays[name] = arrays[name][..., was]
    arrays["figures"][:, : len(was)] = arrays["figures"][:, was]
    for field in ("state", "decoded", "decision"):
        arrays["estimates"][field] = becomes[arrays["estimates"][field]]
    arrays["runs"]["state"] = becomes[arrays["runs"]["state"]]

    cuts = np.cumsum(old.sizes)[:-1]
    parts = {name: np.split(arrays[name], cuts, axis=-1) for name in ("beliefs", "scores", "kept", "leaves")}
    for state, size in zip(was.tolist(), new.sizes, strict=True):
        if size != old.sizes[state]:
            _resize(parts, state, size)
    for name, split in parts.items():
        arrays[name] = np.concatenate([split[state] for state in was], axis=-1)


def _resize(parts: dict[str, list[Records]], state: int, size: int) -> None:
    """Gives a state another number of ages. Each age keeps its place, and those beyond the last merge into it.

    New ages start empty. So a state that had no typical length counts its age from now.
    """
    for name, empty in (("beliefs", 0.0), ("scores", -math.inf), ("kept", -math.inf), ("leaves", 0)):
        if (lacking := size - parts[name][state].shape[-1]) > 0:
            widths = [(0, 0)] * (parts[name][state].ndim - 1) + [(0, lacking)]
            parts[name][state] = np.pad(parts[name][state], widths, constant_values=empty)
    beliefs, scores, kept, leaves = (parts[name][state] for name in ("beliefs", "scores", "kept", "leaves"))
    last = size - 1
    beliefs[..., last] = _sum_of_beliefs(beliefs[..., last:])
    scores[..., last] = scores[..., last:].max(axis=-1)
    best = np.arange(len(kept)), last + kept[:, last:].argmax(axis=-1)
    kept[:, last], leaves[:, last] = kept[best], leaves[best]
    for split in parts.values():
        split[state] = split[state][..., :size]


def _sum_of_beliefs(held: Floats) -> Floats:
    plain, deep = held.clip(0).sum(axis=-1), np.logaddexp.reduce(np.where(held < 0, held, -math.inf), axis=-1)
    return np.where(plain > 0, plain, np.where(deep > -math.inf, deep, 0.0))


def _match_inputs(arrays: dict[str, Records], old: Shape, new: Shape, model: Memory) -> None:
    """An input carries over if its name and its kind of evidence do."""
    position = {kind: index for index, kind in enumerate(zip(old.inputs, old.widths, old.latest, strict=True))}
    was = np.array([position.get(kind, -1) for kind in zip(new.inputs, new.widths, new.latest, strict=True)])
    starts, states, added = np.cumsum([0, *old.widths]), len(new.states), was < 0
    columns = [
        starts[index] + column if index >= 0 else 0
        for index, width in zip(was, new.widths, strict=True)
        for column in range(width)
    ]
    arrays["values"], arrays["entry_values"] = arrays["values"][..., columns], arrays["entry_values"][:, columns]
    evidence = np.where(added, 0.0, arrays["figures"][:, states + was])
    arrays["figures"] = np.hstack((arrays["figures"][:, :states], evidence))
    for name, axis, empty in (
        ("statuses", 1, UNHEARD),
        ("said", 2, 0.0),
        ("entry_statuses", 1, ABSENT),
        ("entry_logs", 1, 0.0),
        ("holds", 2, np.array((-math.inf, 0, math.inf, 0, UNHEARD), arrays["holds"].dtype)),
    ):
        arrays[name] = arrays[name].take(was, axis)
        np.moveaxis(arrays[name], axis, 0)[added] = empty

    # A new `hold` applies at once, or a value that was held for ever would never end.
    holds, clock = arrays["holds"], arrays["entities"]["clock"][:, None, None]
    waiting = (holds["status"] == UNHEARD) & arrays["tracks"]["started"][..., None]
    until = np.where(holds["status"] == HELD, holds["stamp"], clock) + model.inputs["hold"]
    changes = (holds["status"] == HELD) | waiting
    holds["until"][changes] = np.maximum(until, clock)[changes]
