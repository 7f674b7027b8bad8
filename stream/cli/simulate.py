"""`simulate`: a scenario's feed, as a recording or live on a broker."""

import argparse
import asyncio
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson

from simulators import SCENARIOS
from simulators.base import Scenario
from simulators.feed import Faults, Step, paced, spoilt, steps
from stream.cli.playing import START, answered, as_bytes, play
from stream.config.base import parse_duration
from stream.config.broker import Broker
from stream.errors import BeliefstreamError
from stream.readings.messages import Message
from stream.readings.times import parse_time
from stream.recordings.line import as_line


def within(convert: Callable[[str], Any], low: float, high: float, what: str) -> Callable[[str], Any]:
    """An argument's type that says what it expected."""

    def parse(text: str) -> Any:
        try:
            if low <= (value := convert(text)) <= high:
                return value
        except (ValueError, BeliefstreamError):
            pass
        raise argparse.ArgumentTypeError(f"{text!r} is not {what}")

    return parse


DURATION = within(parse_duration, 1e-3, 1e10, "a duration such as 90s or 2h")
SEED = within(int, 0, math.inf, "a whole number, 0 or more")
_POSITIVE = within(float, 1e-6, math.inf, "a positive number")
_CHANCE = within(float, 0, 1, "a chance from 0 to 1")
_ENTITIES = within(int, 1, 1_000_000, "a count from 1 to 1,000,000")
_TIME = within(lambda text: parse_time(text, UTC), 0, 1e10, "an ISO 8601 time")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = "scenarios:\n" + "\n".join(f"  {name:<11}{kind.summary}" for name, kind in SCENARIOS.items())
    add = parser.add_argument
    add("scenario", choices=SCENARIOS, metavar="SCENARIO", help="`init SCENARIO` writes the config that reads it")
    target = parser.add_mutually_exclusive_group().add_argument
    target("--output", "-o", type=Path, metavar="FILE", help="write a recording there (default: standard output)")
    target("--broker", metavar="URL", help="send it live, such as to mqtt://localhost:1883")
    add("--entities", type=_ENTITIES, metavar="N")
    add("--duration", type=DURATION, help="in the scenario's own time (default: on a broker, for ever)")
    add("--seed", type=SEED, default=0)
    pace = parser.add_mutually_exclusive_group().add_argument
    pace("--speed", type=_POSITIVE, default=1.0, metavar="X", help="times faster than life; inf never waits")
    pace("--rate", type=_POSITIVE, metavar="N", help="messages a second, evenly spaced")
    add("--start", type=_TIME, default=START, metavar="TIME", help="when a recording begins")
    add("--label", metavar="FIELD", help="put the true state in this field of each reading, for fit and evaluate")
    add("--truth", type=Path, metavar="FILE", help="write each change of the truth there, as JSON lines")
    add = parser.add_argument_group("a bad network, as the chance for each reading").add_argument
    add("--drop", type=_CHANCE, default=0.0, metavar="P", help="it is lost")
    add("--duplicate", type=_CHANCE, default=0.0, metavar="P", help="it arrives twice")
    add("--delay", type=_CHANCE, default=0.0, metavar="P", help="it arrives up to 10 s late")
    add("--garbage", type=_CHANCE, default=0.0, metavar="P", help="a mangled copy arrives too")


def run(args: argparse.Namespace) -> None:
    kind = SCENARIOS[args.scenario]
    world, network = np.random.default_rng(args.seed), np.random.default_rng([args.seed, 1])
    scenario = kind(world, args.entities or kind.usual_entities)
    broker = Broker.parse(args.broker) if args.broker else None
    feed = steps(scenario, args.duration or (math.inf if broker else scenario.duration), args.label)
    with ExitStack() as files:
        if args.truth:
            feed = _noting_truth(feed, scenario, files.enter_context(args.truth.open("wb")))
        feed = spoilt(feed, Faults(args.drop, args.duplicate, args.delay, args.garbage), network)
        if broker:
            print(f"sending {scenario.name} to {broker.url}; Ctrl-C stops it", file=sys.stderr)
            asyncio.run(play(scenario, paced(feed, args.speed, args.rate), broker))
            return
        lines = files.enter_context(args.output.open("wb")) if args.output else sys.stdout.buffer
        for elapsed, sent in answered(scenario, paced(feed, args.speed, args.rate), args.start):
            time = round(args.start + elapsed, 6)
            for each in sent:
                lines.write(as_line(Message(each.topic, as_bytes(each), time)))


def _noting_truth(feed: Iterator[Step], scenario: Scenario, lines: BinaryIO) -> Iterator[Step]:
    before: dict[str, dict[str, Any]] = {}
    for elapsed, sent in feed:
        for entity, truth in scenario.truth().items():
            if truth != before.get(entity):
                before[entity] = dict(truth)
                line = {"elapsed": elapsed, "entity": entity, **truth}
                lines.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))
        yield elapsed, sent


def record_scenario(scenario: Scenario, seconds: float) -> Iterator[Step]:
    """What a clean recording would hold, with each step's time since the epoch."""
    return ((START + elapsed, sent) for elapsed, sent in answered(scenario, steps(scenario, seconds)))
