"""How right the events are, on simulated machines: false alarms and delay of `abnormal`, cycles, and `remaining`."""

import json
from datetime import datetime

import numpy as np
from scipy.signal import lfilter

from benchmarks.harness import options, print_table
from stream import Engine, Message, parse_config

START, PERIOD, MONTH = 1_800_000_000, 30, 30 * 86_400
LEVELS, SPREADS = np.array([0.0, 4.0, 10.0]), np.array([0.2, 0.6, 1.2])
STATES, LENGTHS = ["down", "idle", "running"], [(50, 50), (12, 12), (40, 8)]
PRESS = {
    "kind": "hmm",
    "topic": "press/{entity}",
    "states": STATES,
    "step": PERIOD,
    "dwell": {"down": 50 * PERIOD, "idle": 12 * PERIOD, "running": 40 * PERIOD},
    "inputs": {"current": {"independent_after": PERIOD}},
}


def estimator(noise=1.0, **keys):
    levels = {name: {"mean": LEVELS[n], "sd": noise * SPREADS[n]} for n, name in enumerate(STATES)}
    return PRESS | {"inputs": {"current": PRESS["inputs"]["current"] | {"gaussian": levels}}} | keys


def states_of(rng, count):
    order = np.tile([0, 1, 2], count // 50 + 3)
    mean, sd = np.array(LENGTHS)[order].T
    return np.repeat(order, np.ceil(rng.gamma((mean / sd) ** 2, sd**2 / mean)).astype(int))[:count]


def readings(rng, states, kind):
    noise, size = rng.standard_normal(len(states)), 1.0
    if kind == "heavy tails":
        noise = rng.standard_t(4, len(states))
    elif kind == "correlated noise":
        noise = lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], noise)
    elif kind == "sizes differ by 15%":
        size = rng.lognormal(0, 0.15)
    return size * (LEVELS[states] + SPREADS[states] * noise)


def published(config, values):
    """What one entity's readings give, as the kind of each publication and its payload."""
    engine = Engine(parse_config({"estimators": {"e": config}}))
    for first in range(0, len(values), 4096):
        rows = enumerate(values[first : first + 4096].tolist(), first)
        for each in engine.process([Message("press/a", value, START + PERIOD * n) for n, value in rows]).publications:
            yield each.kind, each.payload


def seconds(written):
    return datetime.fromisoformat(written).timestamp() - START


def alarms(values):
    """When `abnormal` was raised, and when `surprise` went above 1."""
    raised, surprised, above = [], [], False
    for kind, payload in published(estimator(alerts={"odd": {"abnormal": True}}), values):
        if kind == "event" and (event := json.loads(payload))["active"]:
            raised.append(seconds(event["time"]))
        elif kind == "estimate" and above != (b'"surprise":0.' not in payload):
            above = not above
            surprised += [seconds(json.loads(payload)["time"])] * above
    return np.array(raised), np.array(surprised)


def false_alarms(rng, machines, count):
    rows = []
    for kind in "as the model says", "sizes differ by 15%", "heavy tails", "correlated noise":
        found = [alarms(readings(rng, states_of(rng, count), kind)) for _ in range(machines)]
        months = machines * count * PERIOD / MONTH
        rows.append(
            [kind, f"{months:.1f}", *(f"{sum(len(each[side]) for each in found) / months:.1f}" for side in (0, 1))]
        )
    print_table(["healthy machines", "months in all", "abnormal, a month", "surprise > 1, a month"], rows)


def delays(rng, machines):
    rows, onset = [], 2000
    for rise in 0.2, 0.3, 0.5:
        found = []
        for _ in range(machines):
            states = states_of(rng, onset + 1000)
            faulty = (np.arange(len(states)) >= onset) & (states == 2)
            times = alarms(readings(rng, states, "") + rise * LEVELS[2] * faulty)
            firsts = (min(each[each >= onset * PERIOD], default=np.inf) / PERIOD for each in times)
            found.append([faulty[: int(first) + 1].sum() if first < np.inf else first for first in firsts])
        cells = (f"{np.median(side):.0f} ({np.isfinite(side).mean():.0%})" for side in np.array(found).T)
        rows.append([f"{rise:.0%}, or {rise * LEVELS[2] / SPREADS[2]:.1f} sd", *cells])
    print_table(["running current rises by", "faulty readings until abnormal (found)", "until surprise > 1"], rows)


def cycles(rng, count):
    rows, states = [], states_of(rng, count)
    edges = PERIOD * (np.flatnonzero(np.diff(states == 2)) + 1)
    starts, ends = edges[::2], edges[1::2]
    dwell = PRESS["dwell"] | {"running": {"mean": 40 * PERIOD, "sd": 8 * PERIOD}}
    moves = {"dwell": dwell, "next": {"down": ["idle"], "idle": ["running"], "running": ["down"]}}
    for noise in 1, 4:
        values = LEVELS[states] + noise * SPREADS[states] * rng.standard_normal(count)
        plain = [
            json.loads(p)["state"] == "running"
            for k, p in published(estimator(noise, **moves), values)
            if k == "estimate"
        ]
        config = estimator(noise, cycle={"rest": ["down", "idle"]}, **moves)
        output = [json.loads(payload) for _, payload in published(config, values)]
        finished = [each for each in output if each.get("event") == "finished"]
        late = [seconds(each["time"]) - seconds(each["end"]) for each in finished]
        forecasts = [(seconds(each["time"]), each["remaining"]) for each in output if "remaining" in each]
        left = [(ends[ends.searchsorted(time - 5 * PERIOD)] - time, one) for time, one in forecasts if time < ends[-1]]
        inside = np.mean([one["low"] <= max(truth, 0) <= one["high"] for truth, one in left])
        counts = min(len(starts), len(ends)), len(finished), np.count_nonzero(np.diff(np.array(plain, int)) < 0)
        rows.append([f"{noise}x", *counts, f"{np.median(late):.0f} s", f"{inside:.0%}"])
    print_table(["noise", "true cycles", "finished", "without `cycle`", "median delay", "within `remaining`"], rows)


def main():
    parser = options(__doc__)
    parser.add_argument("--seed", type=int, default=2027)
    args = parser.parse_args()
    rng = np.random.default_rng(args.seed)
    false_alarms(rng, *((2, 2000) if args.quick else (40, 21_600)))
    delays(rng, 2 if args.quick else 40)
    cycles(rng, 2000 if args.quick else 30_000)


if __name__ == "__main__":
    main()
