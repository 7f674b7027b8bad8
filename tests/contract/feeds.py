"""Configs of every kind with all that the engine offers switched on, and feeds that use it all."""

import copy
import random

import orjson

from stream import Message, parse_config
from stream.readings.commands import command_topic
from tests.examples import EXAMPLES, config_of
from tests.support import START

ENTITIES = "abc"
BROKEN = b"{broken"
_SUN = {"topic": "sun", "evidence": "latest", "hold": "40s"}


def _search_command(rng):
    return rng.choice(
        [
            ("reset", {"keep_looks": rng.random() < 0.5}),
            ("withdraw", {"look": rng.randint(1, 4)}),
            ("dismiss", {"look": rng.randint(1, 4)}),
            ("plan", {"start": {"x": 0, "y": 0}, "distance": 5, "width": 2}),
        ]
    )


def _discrete_command(rng, estimator, now):
    if estimator["kind"] == "posterior" or rng.random() < 0.5:
        return "relearn" if estimator.get("learn") and rng.random() < 0.5 else "reset", b""
    return "label", {"state": rng.choice(list(estimator["states"])), "from": now - 20, "to": now - rng.choice([0, 10])}


def _with_every_feature(estimator):
    """Ids, availability, expiry, a rate where there is a number, events, and an input that serves every entity."""
    estimator = copy.deepcopy(estimator) | {"expire": "45s"}
    for source in (estimator.get("inputs") or estimator["sensors"]).values():
        source["id"] = "n"
    if estimator["kind"] == "search":
        if "motion" in estimator:
            estimator["motion"]["current"]["topic"] = "current"
        return estimator
    states, inputs = list(estimator["states"]), estimator["inputs"]
    for name in {"load", "noise"} & inputs.keys():
        trend = {state: {"mean": position, "sd": 30} for position, state in enumerate(states)}
        inputs["trend"] = {"field": name, "id": "n", "rate": {"over": "3s", "per": "1s"}, "gaussian": trend}
    for source in inputs.values():
        source["availability"] = "status/{entity}"
    table = {state: {"up": 0.2 + 0.2 * position, "down": 0.8 - 0.2 * position} for position, state in enumerate(states)}
    estimator["alerts"] = {"long": {"state": states[1], "for": "5s"}, "silent": {"stale": True, "for": "2s"}}
    if estimator["kind"] == "hmm":
        estimator["cycle"] = {"rest": states[0]}
    inputs["sun"] = _SUN | {"categorical": table}
    return estimator


def generate(name, publish, seed, full):
    """A config and a feed with bursts, pauses, bad messages and commands. A plain one only resets `b`, once."""
    estimator, payload = EXAMPLES[name]
    estimator = (_with_every_feature(estimator) if full else estimator) | {"publish": publish}
    rng, now, feed, root = random.Random(f"{name} {seed}"), float(START), [], name.partition("-")[0]
    is_search = estimator["kind"] == "search"

    def add(topic, body, retained=False):
        feed.append(Message(topic, body if isinstance(body, bytes) else orjson.dumps(body), now, retained))

    def reading():
        body = payload(rng)
        if full:
            body = (body if isinstance(body, dict) else {"part": body}) | {"n": len(feed)}
        if "time" in estimator:
            body["at"] = now - rng.choice([0, 0, 1, 2, 8])
        return body

    for position in range(120):
        now += rng.choice([0, 0.1, 0.3, 0.3, 1, 2.5, 11]) + 50 * (full and rng.random() < 0.04)
        entity, luck = rng.choice(ENTITIES), rng.random() if full else 1
        topic = f"{root}/{entity}"
        if rng.random() < 0.04:
            add(topic, BROKEN)
        elif luck < 0.12:
            add(topic, unacceptable(len(feed)), rng.random() < 0.3)
        elif luck < 0.17:
            add(topic, rng.choice([b"", {"battery": 80}]))
        elif luck < 0.27 and feed:
            again = rng.choice(feed[-6:])
            add(again.topic, again.payload, rng.random() < 0.5)
        elif luck < 0.37:
            add(f"status/{entity}", rng.choice([b"online", b"offline"]), rng.random() < 0.3)
        elif luck < 0.45 and is_search:
            add("current", {"east": rng.choice([-0.1, 0.1, "strong"]), "north": 0})
        elif luck < 0.45:
            add("sun", rng.choice([b"up", b"down", b"sideways"]), rng.random() < 0.3)
        elif luck < 0.52:
            verb, body = _search_command(rng) if is_search else _discrete_command(rng, estimator, now)
            add(command_topic("beliefs", "e", entity, verb), body)
        elif luck < 0.6:
            add(topic, [unacceptable(len(feed) + 1000), reading()], rng.random() < 0.3)
        else:
            add(topic, reading(), full and rng.random() < 0.15)
        if position == 70 and not full:
            add(command_topic("beliefs", "e", "b", "reset"), b"")
    return parse_config(config_of(estimator)), feed


def unacceptable(identity):
    """A record that reaches the estimator, of whichever kind, and is rejected there."""
    return {"part": "junk", "noise": "junk", "load": "junk", "x": "junk", "y": 0, "n": identity}
