"""The same readings in each format, through the engine: 20 machines to a gateway's message, and ten times as many."""

import time
from functools import partial

import numpy as np

from benchmarks.harness import as_json, options, print_table
from benchmarks.scripts import estimator, hmmlearn_model, sample
from simulators.sparkplug import encode_payload
from stream import Engine, Message, parse_config

START, USUAL, READINGS_A_BATCH = 1_767_225_600, 20, 4000


def one_each(loads, _step):
    return [(f"plant/{name}", as_json({"load": load})) for name, load in loads.items()]


def array(loads, _step):
    return [("plant", as_json([{"name": name, "load": load} for name, load in loads.items()]))]


def records(loads, _step):
    return [("plant", as_json({"values": [{"name": name, "load": load} for name, load in loads.items()]}))]


def tags(loads, _step):
    return [("plant", as_json({"values": [{"id": f"L1.{name}.Load", "load": v} for name, v in loads.items()]}))]


def senml(loads, step):
    pack = [{"n": f"{name}:load", "v": load} for name, load in loads.items()]
    pack[0] |= {"bn": "urn:dev:", "bt": START + step}
    return [("plant", as_json(pack))]


def influx(loads, step):
    lines = (f"power,name={name} load={load} {(START + step) * 10**9}" for name, load in loads.items())
    return [("plant", "\n".join(lines).encode())]


def sparkplug(loads, step):
    """A message for each device, which names its metric by an alias after its birth."""
    messages = [] if step else [("spBv1.0/plant/NBIRTH/edge", encode_payload(0, {}, True, {"bdSeq": 0}))]
    for alias, (name, load) in enumerate(loads.items()):
        payload = encode_payload((1 + step * len(loads) + alias) % 256, {"load": alias}, not step, {"load": load})
        messages.append((f"spBv1.0/plant/{'DDATA' if step else 'DBIRTH'}/edge/{name}", payload))
    return messages


gateway = partial(dict, topic="plant")
FORMATS = {
    "JSON, a message for each reading": (one_each, {}),
    "JSON, an array": (array, gateway(entity="{name}")),
    "JSON, `records`": (records, gateway(records="values", entity="{name}")),
    "JSON, `records` with a capture in `where`": (tags, gateway(records="values", where={"id": "L1.{entity}.Load"})),
    "SenML": (senml, gateway(format="senml", where={"n": "urn:dev:{entity}:load"})),
    "Influx lines": (influx, gateway(format="influx", entity="{name}")),
    "Sparkplug B, a message for each reading": (sparkplug, {"format": "sparkplug", "topic": "spBv1.0/+/+/+/{entity}"}),
}


def throughput(write, keys, machines, readings):
    """Readings a second of processor time."""
    values, model = sample(readings // machines), estimator(**keys)
    model["inputs"]["load"]["field"] = "v" if write is senml else "load"
    steps = [
        [Message(*each, START + step) for each in write({f"m{n}": value for n in range(machines)}, step)]
        for step, value in enumerate(values)
    ]
    engine, at_once = Engine(parse_config({"estimators": {"e": model}})), READINGS_A_BATCH // machines
    batches = [[each for step in steps[at : at + at_once] for each in step] for at in range(1, len(steps), at_once)]
    engine.process(steps[0])
    began = time.process_time()
    assert not any(engine.process(batch).rejections for batch in batches)
    seconds = time.process_time() - began
    expected = hmmlearn_model().predict_proba(np.array(values)[:, None])[-1]
    np.testing.assert_allclose(list(engine.estimate("e", "m1")["probabilities"].values()), expected, atol=1e-5)
    return (len(values) - 1) * machines / seconds


def main():
    readings = 10_000 if options(__doc__).parse_args().quick else 60_000
    rows = [
        [name, *(f"{throughput(*each, machines, readings):,.0f}" for machines in (USUAL, 10 * USUAL))]
        for name, each in FORMATS.items()
    ]
    print_table(["readings a second", f"{USUAL} machines", f"{10 * USUAL} machines"], rows)


if __name__ == "__main__":
    main()
