"""False switches and delay on the simulators: the example configs' live `state`, against the rules that people write.

A switch is true if it is the first to the true state during a stay in that state. Every other switch is false. The
delay is from the start of a stay until the answer is right, and a stay during which it never is counts as missed.
"""

import json
import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import groupby, pairwise

import numpy as np

from benchmarks.harness import options, print_table
from simulators import SCENARIOS
from simulators.feed import steps
from stream import Engine, Message, load_config
from stream.cli.playing import START

SEED = 2026


def timeout(is_active, seconds, active, idle):
    """Active from a reading that says so, until readings have said otherwise for `seconds`."""

    def rule():
        ends = -math.inf

        def answer(now, sent):
            nonlocal ends
            for flag in (is_active(each.payload) for each in sent):
                if flag is not None:
                    ends = math.inf if flag else min(ends, now + seconds)
            return active if now < ends else idle

        return answer

    return rule


def nearest_receiver(smoothing):
    """The strongest of the receivers heard in the last 30 s. Each keeps this share of its old level at a reading."""

    def rule():
        heard = {}

        def answer(now, sent):
            for each in sent:
                room, rssi = each.topic.rpartition("/")[2], each.payload["rssi"]
                heard[room] = smoothing * heard.get(room, (rssi,))[0] + (1 - smoothing) * rssi, now
            return max(((level, room) for room, (level, at) in heard.items() if now - at < 30), default=(0, "away"))[1]

        return answer

    return rule


def draws_power(payload):
    return payload["ENERGY"]["Power"] >= 5


def sees_motion(payload):
    return payload.get("occupancy")


def on_or_off(state):
    return "off" if state == "off" else "on"


# By scenario: its hours, what counts as an answer, then the plain rule and a more careful one.
CASES = {
    "washer": (
        24,
        on_or_off,
        {
            "5 W threshold": timeout(draws_power, 0, "on", "off"),
            "the same, off after 5 min": timeout(draws_power, 300, "on", "off"),
        },
    ),
    "occupancy": (
        48,
        str,
        {
            "motion sensor": timeout(sees_motion, 0, "occupied", "empty"),
            "the same, empty after 5 min": timeout(sees_motion, 300, "occupied", "empty"),
        },
    ),
    "rooms": (6, str, {"nearest receiver": nearest_receiver(0), "the same, smoothed": nearest_receiver(0.7)}),
}


def switches(timeline):
    return [next(group) for _, group in groupby(timeline, lambda pair: pair[1])]


def score(truth, answers, end):
    """One entity's false switches, its delay in each stay that was noticed, and its missed stays."""
    answers = switches(answers)
    times = [time for time, _ in answers]
    false, delays, missed = 0, [], 0
    for (start, state), (stop, _) in pairwise([*switches(truth)[1:], (end, None)]):
        first, last = bisect_left(times, start), bisect_left(times, stop)
        right = [time for time, answer in answers[first:last] if answer == state]
        if answers[bisect_right(times, start) - 1][1] == state and start not in right:
            right, false = [start], false + 1  # It was already there, so no switch during this stay was needed.
        false += last - first - bool(right)
        delays += [time - start for time in right[:1]]
        missed += not right
    return false, delays, missed


def measure(name, hours, entities=6, seed=SEED):
    """By rule, ours first: the true changes, false switches, delays and missed stays."""
    _, answer_of, rules = CASES[name]
    scenario = SCENARIOS[name](np.random.default_rng(seed), entities)
    running = {(title, entity): rule() for title, rule in rules.items() for entity in scenario.truth()}
    truth, answers, messages = defaultdict(list), defaultdict(list), []
    for now, sent in steps(scenario, hours * 3600):
        messages += [Message(each.topic, each.payload, START + now) for each in sent]
        for entity, known in scenario.truth().items():
            truth[entity].append((now, answer_of(known["state"])))
            own = [each for each in sent if each.entity == entity]
            for title in rules:
                answers[title, entity].append((now, running[title, entity](now, own)))
    for each in Engine(load_config(scenario.config_file())).process(messages, START + hours * 3600).publications:
        if each.kind == "estimate":
            state = json.loads(each.payload)["state"]
            answers["beliefstream", each.entity].append((each.time - START, answer_of(state)))
    changes = sum(len(switches(timeline)) - 1 for timeline in truth.values())
    results = {}
    for title in ("beliefstream", *rules):
        false, delays, missed = zip(*(score(truth[e], answers[title, e], hours * 3600) for e in truth), strict=True)
        results[title] = changes, sum(false), np.concatenate(delays), sum(missed)
    return results


def main():
    args = options(__doc__).parse_args()
    rows = []
    for name, (hours, *_) in CASES.items():
        for title, (changes, false, delays, missed) in measure(name, hours / 4 if args.quick else hours).items():
            rows.append(
                [name, title, changes, false, missed, f"{delays.mean():.0f}", f"{np.quantile(delays, 0.9):.0f}"]
            )
    print_table(
        ["scenario", "rule", "true changes", "false switches", "missed", "mean delay, s", "90% within, s"], rows
    )


if __name__ == "__main__":
    main()
