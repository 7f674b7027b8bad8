"""Stepped models against a slow reading of the manual, which shares no code with them."""

import math
import random
from collections import defaultdict

import numpy as np
import pytest
from pytest import approx

from tests.estimators.discrete import oracles
from tests.estimators.discrete.oracles import gaussian_logs, hmm, path_of, probabilities, random_chain
from tests.support import START, replay

STEP, PACE, SILENCE = 10, 20, np.array([0.9, 0.5, 0.1])


def random_inputs(rng):
    choices = [{}, {"hold": 4}, {"hold": 35}, {"hold": 4, "silence": True}, {"hold": 26, "silence": True}]
    return {name: rng.choice(choices) | {"evidence": rng.choice(["each", "latest"])} for name in "uv"}


def random_events(rng, timed):
    """Arrival, own time, and either a record or word of availability."""
    now = 100 + rng.randrange(40) / 4
    for _ in range(60):
        now += rng.choice([0, 0.25, 2.5, 2.5, 10, 13, 47, rng.choice([1, 1, 2500])])
        if rng.random() < 0.1:
            yield now, now, rng.choice(["online", "offline"])
        else:
            names = rng.sample("uv", rng.choice([1, 2]))
            record = {name: None if rng.random() < 0.1 else rng.uniform(-1, 5) for name in names}
            yield now, now - timed * rng.choice([0, 0, 0.5, 3, 12, 60]), record


def spans_of(name, source, events, begin):
    """When each stretch of standing evidence starts, and its log likelihoods. Also the samples, with their times."""
    nothing, hold = np.zeros(3), source.get("hold", math.inf)
    quiet, heard = (np.log(SILENCE), np.log(1 - SILENCE)) if "silence" in source else (nothing, nothing)
    spans, samples, newest, offline, until = [], [], -math.inf, False, begin + hold
    for time, stamp, said in events:
        if until <= time:
            spans.append((until, quiet))
            until = math.inf
        if said == "offline":
            spans.append((time, nothing))
            offline, until = True, math.inf
        elif said == "online":
            if offline:
                offline, until = False, max(time, begin) + hold
        elif name in said:
            logs = nothing if said[name] is None else gaussian_logs([said[name]], 3, 1.5)[0] + heard
            if source["evidence"] == "each":
                samples.append((time, logs))
            if stamp >= newest:
                spans.append((time, logs if source["evidence"] == "latest" else nothing))
                newest, offline, until = stamp, False, math.inf if said[name] is None else time + hold
    return [*spans, (until, quiet), (math.inf, nothing)], samples


def step_logs(inputs, events):
    """The log likelihoods of every step, from that of the first reading to that of the last arrival."""
    first_arrival = next(index for index, event in enumerate(events) if isinstance(event[2], dict))
    placed = [
        (-math.inf if index < first_arrival else stamp, stamp, said) for index, (_, stamp, said) in enumerate(events)
    ]
    placed.sort(key=lambda event: event[0])
    begin = min(time for time, _, said in placed if isinstance(said, dict))
    logs, steps = defaultdict(lambda: np.zeros(3)), range(int(begin // STEP), int(events[-1][0] // STEP) + 1)
    for name, source in inputs.items():
        spans, samples = spans_of(name, source, placed, begin)
        for time, sample in samples:
            logs[time // STEP] += sample
        for (start, standing), (end, _) in zip(spans, spans[1:], strict=False):  # noqa: RUF007
            for step in steps:
                if (held := min(end, (step + 1) * STEP) - max(start, step * STEP)) > 0:
                    logs[step] += standing * held / PACE
    return np.array([logs[step] for step in steps])


@pytest.mark.parametrize("lateness", [None, 0, 25])
@pytest.mark.parametrize("seed", range(25))
def test_holds_silence_late_readings_and_gaps(seed, lateness):
    rng = random.Random(seed)
    prior, matrix = random_chain(np.random.default_rng(seed), 3, rng.choice([0.3, 0.9]))
    inputs, events = random_inputs(rng), list(random_events(rng, lateness is not None))
    end = (events[-1][0] // STEP + 4) * STEP - 1  # so that no hold runs out in what the feed leaves of its last step
    events.append((end, end, {"u": 1, "v": 1}))
    config = hmm(prior, matrix, step=STEP, window=10_000, availability="up/{entity}")
    model = config["estimators"]["e"]
    model |= {} if lateness is None else {"time": "t", "lateness": lateness}
    common, silence = model["inputs"]["v"] | {"independent_after": PACE}, dict(enumerate(SILENCE.tolist()))
    model["inputs"] = {
        name: common | source | ({"silence": silence} if "silence" in source else {}) for name, source in inputs.items()
    }
    feed = [
        ("up/a", said, arrival) if isinstance(said, str) else ("in/a", said | {"t": START + stamp}, arrival)
        for arrival, stamp, said in events
    ]
    result = replay(config, feed, batch=rng.choice([1, 7, None]))

    logs, path = step_logs(inputs, events), path_of(result.on("e/a/segments"))
    assert not result.rejections and len(path) == len(logs)
    best = oracles.score(prior, matrix, logs, oracles.best_path(prior, matrix, logs))
    if lateness is None or all(each["exact"] for each in result.on("e/a/segments")):
        assert oracles.score(prior, matrix, logs, path) == approx(best)
    if result.counts["e", "late"]:  # a segment had been published past a reading
        assert not all(each["exact"] for each in result.on("e/a/segments"))
    else:
        assert probabilities(result.last("e/a")) == approx(oracles.filtered(prior, matrix, logs)[-1])
