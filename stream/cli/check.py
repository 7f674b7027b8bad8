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
    from stream.check.searches import describe_prior, search_warnings
    from stream.check.sources import source_warnings
    from stream.check.warnings import left_to_fit, warnings_for
    from stream.config.discrete import DiscreteConfig
    from stream.config.loading import load_config
    from stream.estimators.base import EstimatorContext
    from stream.estimators.kinds import build_estimator
    from stream.estimators.search import SearchEstimator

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
        discrete = estimator if isinstance(estimator, DiscreteConfig) else None
        lines = list(describe(name, config))
        if not (warnings := left_to_fit(discrete) if discrete else []):
            # Building it finds what only its files or its symbols can show.
            with config.naming_its_file():
                built = build_estimator(estimator, EstimatorContext(name, name, config.limits))
            warnings = warnings_for(discrete) if discrete else []
            if isinstance(built, SearchEstimator):
                prior = built.snapshot("")
                lines.append(f"  {describe_prior(prior)}")
                warnings = list(search_warnings(built.config, prior, time.time()))
        warnings += source_warnings(estimator)
        count += len(warnings)
        print(*lines, *(f"  Warning: {warning}." for warning in warnings), "", sep="\n")
    print(f"{args.config} is valid, with {count or 'no'} warning{'' if count == 1 else 's'}.")
    return int(args.strict and count > 0)
