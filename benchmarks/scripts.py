"""What one would write instead of beliefstream, and two yardsticks. None of them keeps anything on disk.

python -m benchmarks.scripts hmmlearn|numpy|echo|limit PORT
"""

import json
import sys
from collections import Counter, defaultdict, deque

import numpy as np
import orjson
import paho.mqtt.client as mqtt

STATES = ["off", "idle", "light", "heavy"]
MEANS, SD = np.array([0.0, 2.0, 4.0, 6.0]), 1.5
TRANSITIONS = 0.92 * np.eye(4) + 0.02
WINDOW = 64
SOURCE, RESULT, STATUS = "plant/", "beliefs/machine/", "beliefs/_status"


def estimator(**changes):
    """The same model, for beliefstream."""
    return {
        "kind": "hmm",
        "topic": SOURCE + "{entity}",
        "states": STATES,
        "transitions": {
            state: dict(zip(STATES, row.tolist(), strict=True)) for state, row in zip(STATES, TRANSITIONS, strict=True)
        },
        "window": WINDOW,
        "inputs": {
            "load": {
                "gaussian": {
                    state: {"mean": mean, "sd": SD} for state, mean in zip(STATES, MEANS.tolist(), strict=True)
                }
            }
        },
    } | changes


def sample(count, seed=0):
    rng = np.random.default_rng(seed)
    runs = np.cumsum(rng.random(count) < 0.08)
    return rng.normal(MEANS[rng.integers(4, size=count + 1)[runs]], SD).round(4).tolist()


def hmmlearn_model():
    from hmmlearn.hmm import GaussianHMM

    model = GaussianHMM(len(STATES))
    model.startprob_, model.transmat_ = np.full(4, 0.25), TRANSITIONS
    model.means_, model.covars_ = MEANS[:, None], np.full((4, 1), SD**2)
    return model


def run_hmmlearn(port):
    """aiomqtt, and Viterbi over an entity's last 64 readings for each message."""
    import asyncio

    import aiomqtt

    async def consume():
        model, recent, counts = hmmlearn_model(), defaultdict(lambda: deque(maxlen=WINDOW)), Counter()
        async with aiomqtt.Client("127.0.0.1", port) as client:
            await client.subscribe(SOURCE + "+", qos=1)
            await client.publish(STATUS, "online")
            async for message in client.messages:
                name = str(message.topic).removeprefix(SOURCE)
                recent[name].append([json.loads(message.payload)["load"]])
                counts[name] += 1
                _, path = model.decode(np.array(recent[name]))
                await client.publish(RESULT + name, json.dumps({"decoded": STATES[path[-1]], "readings": counts[name]}))

    asyncio.run(consume())


def serve_with_paho(port, answer):
    def handle(client, _userdata, message):
        name = message.topic.removeprefix(SOURCE)
        client.publish(RESULT + name, answer(name, message.payload))

    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_connect = lambda *_: client.subscribe(SOURCE + "+", 1)
    client.on_subscribe = lambda *_: client.publish(STATUS, "online")
    client.on_message = handle
    client.connect("127.0.0.1", port)
    return client


def run_numpy(port):
    """paho, and one step of the filter and of Viterbi for each message."""

    class Machine:
        def __init__(self):
            self.belief, self.scores, self.origins, self.readings = (
                np.full(4, 0.25),
                np.zeros(4),
                deque(maxlen=WINDOW),
                0,
            )

    machines, log_transitions = defaultdict(Machine), np.log(TRANSITIONS)

    def answer(name, payload):
        machine = machines[name]
        log_likelihoods = -0.5 * ((orjson.loads(payload)["load"] - MEANS) / SD) ** 2
        weights = machine.belief @ TRANSITIONS * np.exp(log_likelihoods)
        machine.belief = weights / weights.sum()
        arrivals = machine.scores[:, None] + log_transitions
        machine.origins.append(arrivals.argmax(axis=0))
        machine.scores = arrivals.max(axis=0) + log_likelihoods
        machine.readings += 1
        decoded = STATES[machine.scores.argmax()]
        return orjson.dumps(
            {"decoded": decoded, "probabilities": machine.belief.tolist(), "readings": machine.readings}
        )

    serve_with_paho(port, answer).loop_forever()


def run_echo(port):
    """paho, sending each payload straight back: the least latency that a Python consumer can have."""
    import socket

    client = serve_with_paho(port, lambda _name, payload: payload)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.loop_forever()


def run_limit(port):
    """An echo on beliefstream's own connection, with no work and no store: about as fast as the broker goes."""
    import asyncio

    from stream.config.broker import Broker
    from stream.mqtt.connection import connect

    answer = orjson.dumps({"padding": " " * 300})  # as long as an estimate, and retained as one is

    async def echo():
        async with connect(Broker.parse(f"127.0.0.1:{port}")) as link:
            await link.listen([SOURCE + "+"])
            link.send([(STATUS, b"online")])
            while True:
                messages = (await link.receive()).messages
                link.send([(RESULT + each.topic.removeprefix(SOURCE), answer) for each in messages], True)

    asyncio.run(echo())


if __name__ == "__main__":
    {"hmmlearn": run_hmmlearn, "numpy": run_numpy, "echo": run_echo, "limit": run_limit}[sys.argv[1]](int(sys.argv[2]))
