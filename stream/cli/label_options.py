"""The arguments that `fit` and `evaluate` share."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from stream.cli.file_options import add_file_options, open_feed, read_options
from stream.cli.progress import with_progress
from stream.config.root import Config
from stream.config.source import TopicPattern
from stream.errors import BeliefstreamError
from stream.learning.collecting import choose_estimators
from stream.learning.labels import LabelSource
from stream.readings.messages import Message


def _topic(text: str) -> str:
    try:
        return TypeAdapter(TopicPattern).validate_python(text)
    except ValidationError as error:
        raise argparse.ArgumentTypeError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def add_history_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_file_options(parser, required=False)
    add = parser.add_argument_group("with no FILE, the readings and labels in the config's store are used").add_argument
    add("--from", dest="start", metavar="TIME", help="such as 2027-01-31 or 2027-01-31T06:00, in the config's timezone")
    add("--to", dest="end", metavar="TIME", help="where to stop; a date means its start")
    parser.add_argument("--estimator", action="append", default=[], metavar="NAME", help="default: all that get data")
    add = parser.add_argument_group("labels: the true state, for all of the data or a part").add_argument
    add("--label", metavar="FIELD", help="a field of the readings, or of the messages on --label-topic")
    add("--label-topic", type=_topic, metavar="TOPIC", help="such as truth/{entity}; each label holds until the next")
    add("--labels", type=Path, metavar="FILE", help="a table with the columns start, end, state and perhaps entity")
    add("--otherwise", metavar="STATE", help="the state wherever there is no label")


def _label_source(args: argparse.Namespace, config: Config) -> LabelSource | None:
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
    if args.otherwise and args.files:
        raise BeliefstreamError("--otherwise needs labels, from --label, --label-topic or --labels")
    return None


class Past(NamedTuple):
    """Messages and labels, and the config that reads them for the estimators in `names`."""

    config: Config
    names: list[str]
    batches: Iterable[list[Message]]
    labels: LabelSource | None
    fixed: frozenset[str] = frozenset()
    """As in `Collected`."""


def open_history(args: argparse.Namespace, config: Config, every_state: bool) -> Iterator[Past]:
    """The files, or else the store, an estimator at a time. Stored labels may be of use only with `every_state`."""
    estimators, labels = choose_estimators(config, args.estimator), _label_source(args, config)
    if args.files:
        if args.start or args.end:
            raise BeliefstreamError("--from and --to choose a part of the store; with files, give only those wanted")
        feed = open_feed(args, config, [args.label] if args.label and not args.label_topic else [])
        yield Past(config, list(estimators), with_progress(feed), labels)
        return
    from stream.learning.stored import stored_feed
    from stream.store.history.periods import parse_span

    if args.label or args.label_topic:
        raise BeliefstreamError("the store keeps no messages for --label to read; give files, or use --labels")
    start, end = parse_span(args.start, args.end, config.timezone, "--")
    causes = []
    for name, estimator in estimators.items():
        try:
            stored = stored_feed(config, name, start / 1e6, end / 1e6 if args.end else None)
        except BeliefstreamError as error:
            if args.estimator:
                raise
            causes.append(str(error))
            continue
        own = LabelSource(intervals=stored.labels, otherwise=args.otherwise) if stored.labels else None
        lacking = set(estimator.names) - {one.state for one in stored.labels} - {args.otherwise}
        if own and not labels and every_state and lacking:
            print(f"{name}: no stored label says {min(lacking)!r}, so the labels are not used", file=sys.stderr)
            own = None
        yield Past(stored.config, [name], stored.batches(), labels or own, stored.fixed)
    if len(causes) == len(estimators):
        raise BeliefstreamError("\n".join(dict.fromkeys(causes)))
    for cause in causes:
        print(f"passed over: {cause}", file=sys.stderr)
