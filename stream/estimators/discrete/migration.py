"""Carries saved entities over to a changed config.

Beliefs are kept as long as the set of states is the same. Values that are held or queued are weighed again, so a
corrected likelihood applies to them. What has entered a belief stays there.
"""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from stream.estimators.discrete.inputs import Inputs
from stream.estimators.discrete.online.memory import LAYOUT, Memory
from stream.estimators.discrete.online.records import (
    ABSENT,
    ALERT,
    BASELINE,
    CLOSED,
    HELD,
    HOLD,
    NEVER,
    UNHEARD,
    UNKNOWN,
    VALUE,
    Records,
    blank,
)
from stream.estimators.discrete.online.snapshots import BY_ENTRY, EntityRows, drop_unused_runs, set_tracks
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
    likelihoods: int = 0
    display: int = 0
    """Digests of the inputs, and of what turns a belief into an estimate and events."""
    alerts: list[str] = []
    dimensions: dict[str, int] = {}
    """The sizes of those that the lists above do not give, unless they are 0."""
    fields: bytes = b""
    """A bit for each of `saved_fields.FIELDS`. Format 1 has none."""

    def of(self, array: str) -> tuple[int, ...]:
        """The dimensions of one entity's, run's or entry's part of an array."""
        states, inputs, (along, *others) = len(self.states), len(self.inputs), LAYOUT[array][1]
        sizes = {"two": 2, "states": states, "inputs": inputs, "figures": states + inputs}
        sizes |= {"substates": sum(self.sizes), "columns": sum(self.widths)} | self.dimensions
        return (*[self.tracks] * (along == "tracks"), *(sizes.get(name, 0) for name in others))


def why_unfit(old: Shape, new: Shape) -> str | None:
    gone, added = sorted(set(old.states) - set(new.states)), sorted(set(new.states) - set(old.states))
    changes = [f"{', '.join(names[:10])} {what}" for names, what in ((gone, "removed"), (added, "added")) if names]
    return f"the states have changed: {'; '.join(changes)}" if changes else None


def migrate(snapshot: EntityRows, old: Shape, new: Shape, model: Memory) -> None:
    arrays, entities, rules = snapshot.arrays, snapshot.arrays["entities"], model.rules[0]
    if (old.step, old.tracks) != (new.step, new.tracks):
        _retime(snapshot, new)
    _reorder_states(arrays, old, new)
    _match_inputs(arrays, old, new, model)
    _match_alerts(arrays, old, new)
    if not rules["moving"] and (all(old.latest) or all(new.latest)):
        arrays["beliefs"][:] = model.prior  # either no reading has entered it, or only current values are to count
    if new.tracks == 1:
        entities["delay"], entities["paused_until"] = 0, -math.inf
    if not rules["cycling"]:
        entities["phase"], arrays["estimates"]["remaining_median"] = UNKNOWN, -1
    drop_unused_runs(snapshot)
    entities["reconfigured"] = True
    entities["unshown"] |= old.display != new.display
    arrays["due"] = entities["clock"]  # the next tick finds when its timers really are


def reweigh(snapshot: EntityRows, names: Sequence[str], inputs: Inputs, model: Memory) -> None:
    """Gives the values that are held or queued their new likelihoods. What was usual under the old is forgotten."""
    arrays, entities = snapshot.arrays, np.array(names, object)
    for index, (rule, columns) in enumerate(zip(model.inputs, inputs.columns, strict=True)):
        if rule["latest"] or model.rules["moving"][0]:
            slots, tracks = np.nonzero(arrays["holds"]["status"][..., index] == HELD)
            logs = inputs.log_likelihoods(index, arrays["values"][slots, tracks, columns], entities[slots].tolist())
            changed = ~np.isclose(logs, arrays["said"][slots, tracks, index], 1e-12, 1e-12).all(axis=1)
            arrays["said"][slots, tracks, index], arrays["entities"]["unshown"][slots[changed]] = logs, True
        rows = arrays["entry_statuses"][:, index] == VALUE
        owners = entities.repeat(snapshot.entry_counts)[rows].tolist()
        arrays["entry_logs"][rows, index] = inputs.log_likelihoods(index, arrays["entry_values"][rows, columns], owners)
    arrays["baselines"] = blank(arrays["baselines"].shape, BASELINE)
    arrays["entities"]["abnormality"] = 0


def _match_alerts(arrays: dict[str, Records], old: Shape, new: Shape) -> None:
    alerts = blank((len(arrays["alerts"]), len(new.alerts)), ALERT)
    for index, name in enumerate(new.alerts):
        if name in old.alerts:
            alerts[:, index] = arrays["alerts"][:, old.alerts.index(name)]
    arrays["alerts"] = alerts
    if not new.alerts:
        arrays["entities"]["alert_due"] = math.inf


def _retime(snapshot: EntityRows, new: Shape) -> None:
    """Goes on with the head's belief and the decoder's count of steps."""
    arrays = snapshot.arrays
    decoder = CLOSED if arrays["tracks"].shape[1] > 1 else 0
    entities, head, closed = arrays["entities"], arrays["tracks"][:, 0], arrays["tracks"][:, decoder]
    closed["diverged"] |= (arrays["scores"][:, 0] != arrays["scores"][:, decoder]).any(axis=1) & (closed["root"] != 0)
    closed["inexact_until"][closed["diverged"]] = NEVER
    head["steps"], head["ended"] = closed["steps"], closed["ended"]
    set_tracks(snapshot, [0] * new.tracks, decoder)
    for name in BY_ENTRY:
        arrays[name] = arrays[name][:0]
    entities["queued"], entities["passed"], tracks = 0, 0, arrays["tracks"]
    tracks["stride"], tracks["idle"], tracks["steady_steps"] = 1, 0, 0
    tracks["cursor"] = np.maximum(tracks["cursor"], tracks["ended"])
    if new.step:
        tracks["cursor"] = np.maximum(tracks["cursor"], entities["clock"][:, None])
        tracks["index"] = np.floor(tracks["cursor"] / new.step)
        tracks["offset"] = np.clip(tracks["cursor"] - tracks["index"] * new.step, 0, new.step)


def _reorder_states(arrays: dict[str, Records], old: Shape, new: Shape) -> None:
    position = {name: index for index, name in enumerate(old.states)}
    was = np.array([position[name] for name in new.states])
    becomes = np.append(np.argsort(was), -1)  # -1, for none, stays so
    for name in ("gathered", "said", "entry_logs", "regularities", "baselines", "carried"):
        if arrays[name].shape[-1]:
            arrays[name] = arrays[name][..., was]
    arrays["figures"][:, : len(was)] = arrays["figures"][:, was]
    for field in ("state", "decoded", "decision"):
        arrays["estimates"][field] = becomes[arrays["estimates"][field]]
    for name, field in (("runs", "state"), ("holds", "favoured"), ("entities", "published_state")):
        arrays[name][field] = becomes[arrays[name][field]]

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
    best = last + kept[..., last:].argmax(axis=-1, keepdims=True)
    for array in (kept, leaves):
        array[..., last] = np.take_along_axis(array, best, -1)[..., 0]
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
        ("rejections", 1, 0),
        ("said", 2, 0.0),
        ("regularities", 2, 0),
        ("entry_statuses", 1, ABSENT),
        ("entry_logs", 1, 0.0),
        ("holds", 2, blank((), HOLD)),
    ):
        arrays[name] = arrays[name].take(was, axis)
        np.moveaxis(arrays[name], axis, 0)[added] = empty

    # A new `hold` applies at once, or a value that was held for ever would never end.
    holds, clock = arrays["holds"], arrays["entities"]["clock"][:, None, None]
    waiting = (holds["status"] == UNHEARD) & arrays["tracks"]["started"][..., None]
    until = np.where(holds["status"] == HELD, holds["stamp"], clock) + model.inputs["hold"]
    changes = (holds["status"] == HELD) | waiting
    holds["until"][changes] = np.maximum(until, clock)[changes]
