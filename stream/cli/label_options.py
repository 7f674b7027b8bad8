"""The arguments that `fit` and `evaluate` share."""

import argparse
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from stream.cli.file_options import add_file_options, open_feed, read_options
from stream.config.root import Config
from stream.config.source import TopicPattern
from stream.errors import BeliefstreamError
from stream.learning.labels import LabelSource
from stream.recordings.feed import Feed


def _topic(text: str) -> str:
    try:
        return TypeAdapter(TopicPattern).validate_python(text)
    except ValidationError as error:
        raise argparse.ArgumentTypeError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def add_history_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_file_options(parser)
    parser.add_argument("--estimator", action="append", default=[], metavar="NAME", help="default: all that get data")
    add = parser.add_argument_group("labels: the true state, for all of the data or a part").add_argument
    add("--label", metavar="FIELD", help="a field of the readings, or of the messages on --label-topic")
    add("--label-topic", type=_topic, metavar="TOPIC", help="such as truth/{entity}; each label holds until the next")
    add("--labels", type=Path, metavar="FILE", help="a table with the columns start, end, state and perhaps entity")
    add("--otherwise", metavar="STATE", help="the state wherever there is no label")


def label_source(args: argparse.Namespace, config: Config) -> LabelSource | None:
    if args.labels:
        from stream.learning.intervals import read_intervals

        if args.label or args.label_topic:
            raise BeliefstreamError("--labels takes the place of --label and --label-topic; give one kind of label")
        intervals = read_intervals(args.labels, read_options(args), config.timezone)
        return LabelSource(intervals=intervals, otherwise=args.otherwise)
    if args.label and Path(args.label).suffix.lower() in (".csv", ".tsv"):
        raise BeliefstreamError(f"--label names a field; for a file of intervals, use --labels {args.label}")
    if args.label or args.label_topic:
        return LabelSource(args.label, args.label_topic, otherwise=args.otherwise)
    if args.otherwise:
        raise BeliefstreamError("--otherwise needs labels, from --label, --label-topic or --labels")
    return None


def open_history(args: argparse.Namespace, config: Config) -> Feed:
    return open_feed(args, config, [args.label] if args.label and not args.label_topic else [])
