"""What a model weighs in each step, and for how long, from the code that runs it. This is what `fit` learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from stream.config.discrete import DiscreteConfig, HmmConfig
from stream.estimators.discrete.model import describe_inputs, timing_rules
from stream.estimators.discrete.online.driver import FINISH
from stream.estimators.discrete.online.memory import Rows
from stream.estimators.discrete.online.models import plain_model
from stream.estimators.discrete.online.records import Records
from stream.estimators.discrete.online.table import NONE_RETAINED, EntityTable
from stream.inference.arrays import Bools, Floats, Ints
from stream.inference.chains.transitions import dense_transitions


@dataclass(frozen=True, slots=True)
class Weighings:
    """The steps of a feed, and what was weighed in each."""

    entities: list[str]

    # A row for each step, by entity and then by time. Without `step`, a step is a reading.
    entity: Ints
    start: Floats
    end: Floats
    repeats: Ints
    """1, except deep in a long silence, where one step stands for several that are alike."""

    # A row for each time that an input was weighed.
    step: Ints
    row: Ints
    """The reading whose value it was, or -1 for silence."""
    input: Ints
    weight: Floats


def weighings(
    config: DiscreteConfig,
    entities: Sequence[str],
    time: Floats,
    clock: Floats,
    status: NDArray[np.int8],
    values: Floats,
    retained: Bools = NONE_RETAINED,
) -> Weighings:
    """Takes a whole feed, as the rows of `Evidence`. The config needs no likelihoods and no transitions."""
    sources = config.sources().values()
    model = plain_model(
        np.ones(1), dense_transitions(np.ones((1, 1))) if isinstance(config, HmmConfig) else None, len(sources)
    )
    ends = accumulate((len(source.measures()) for source in sources), initial=0)
    model = model._replace(rules=timing_rules(config))
    describe_inputs(model, config, [slice(*pair) for pair in pairwise(ends)])
    model.rules["tracing"] = model.rules["every"] = True
    pieces: list[Records] = []

    def drain() -> None:
        pieces.append(store.memory.trace[: store.tally["traced"]].copy())
        store.tally["traced"] = store.tally["sent"] = store.tally["settled"] = store.tally["events"] = 0

    store = EntityTable(model, drain)
    slot_of = {name: slot for slot, name in enumerate(dict.fromkeys(entities))}
    store.take_slots(len(slot_of))
    slots = np.fromiter(map(slot_of.__getitem__, entities), np.int64, len(entities))
    order = np.arange(len(slots))
    if store.tracks > 1:
        # With hindsight no reading is late, and the model never has to take a step twice.
        clock = np.where(retained, clock, time) if len(retained) else time
        order = np.argsort(clock, kind="stable")
    clock, time, values = (np.asarray(column, np.float64)[order] for column in (clock, time, values))
    status, logs = np.asarray(status, np.int8)[order], np.zeros((*status.shape, 1))
    said = np.ascontiguousarray(status), np.ascontiguousarray(values), logs
    store.read(Rows(slots[order], clock, time, retained[order] if len(retained) else retained, *said))
    store.run(FINISH, np.arange(len(slot_of)), clock.max(initial=0))

    # An entity's lines are in order, and each step's own line follows those of its weighings.
    trace = np.concatenate(pieces)
    trace = trace[np.argsort(trace["slot"], kind="stable")]
    closes = trace["input"] < 0
    steps, weighed, step = trace[closes], trace[~closes], np.cumsum(closes)[~closes]
    closed = np.append(steps["slot"], -1)[step] == weighed["slot"]
    return Weighings(
        list(slot_of),
        entity=steps["slot"].copy(),
        start=steps["start"].copy(),
        end=steps["end"].copy(),
        repeats=steps["weight"].astype(np.int64),
        step=step[closed],
        row=np.append(order, -1)[weighed["row"][closed]],
        input=weighed["input"][closed],
        weight=weighed["weight"][closed],
    )
