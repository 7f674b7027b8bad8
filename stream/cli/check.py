"""`beliefstream check CONFIG [--topic T --payload P]`"""

import argparse
import time
from pathlib import Path

from stream.errors import BeliefstreamError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path)
    parser.add_argument("--topic", help="the topic of a sample message: shows what would be read from it")
    parser.add_argument("--payload", help="the sample message's payload")
    parser.add_argument("--strict", action="store_true", help="exit with status 1 if there is a warning")


def run(args: argparse.Namespace) -> int:
    from stream.check.description import describe
    from stream.check.sources import source_warnings
    from stream.config.loading import load_config
    from stream.estimators.base import EstimatorContext
    from stream.estimators.kinds import kind_of

    if (args.topic is None) != (args.payload is None):
        raise BeliefstreamError("a sample message needs both --topic and --payload")
    config = load_config(args.config)
    if args.topic is not None:
        from stream.check.sample import follow
        from stream.readings.messages import Message

        print(*follow(config, Message(args.topic, args.payload, time.time())), sep="\n")
        return 0
    count = 0
    for name, estimator in config.estimators.items():
        with config.naming_its_file():
            notes, warnings = kind_of(estimator).check(EstimatorContext.of(config, name), time.time())
        if getattr(estimator, "learn", False):
            from stream.cli.learned import learned_so_far

            notes += learned_so_far(config, name)
        lines = [*describe(name, config), *(f"  {note}" for note in notes)]
        warnings += source_warnings(estimator)
        count += len(warnings)
        print(*lines, *(f"  Warning: {warning}." for warning in warnings), "", sep="\n")
    print(f"{args.config} is valid, with {count or 'no'} warning{'' if count == 1 else 's'}.")
    return int(args.strict and count > 0)
