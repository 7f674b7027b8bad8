"""`discover`: prints a config for what it hears on the broker, or finds in recordings."""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

from stream.cli.file_options import add_file_options, read_options
from stream.cli.live_options import duration, run_until_stopped, topic_filters
from stream.cli.progress import with_progress
from stream.config.base import format_duration
from stream.config.broker import Broker
from stream.config.loading import load_config, parse_config
from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.learning.discovery.config import discovered
from stream.learning.discovery.sample import Sample
from stream.learning.editing import block
from stream.logs import configure_logs
from stream.readings.topics import TopicPattern
from stream.recorder.record import listen
from stream.recordings.feed import Feed

_ANY_FILE = {"kind": "hmm", "topic": "{entity}", "states": ["off", "on"], "inputs": {"value": {}}}
"""Files are read for a config. Under this one, a table's rows have the file's name as their topic."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--broker", metavar="URL", help=f"listen here, unless there are files (default: {Broker().url})")
    add("--config", type=Path, metavar="FILE", help="take the broker, with its TLS settings, and the timezone from it")
    add("--seconds", metavar="N", type=duration, default=60.0, help="how long to listen; Ctrl-C ends it (default: 60)")
    add("--filter", metavar="FILTER", action="append", help="only these topics, such as tele/#; may be repeated")
    add("--all", action="store_true", help="however many estimators, and all that was passed over")
    add("--output", "-o", type=Path, metavar="FILE", help="write it there; the file must be new")
    add_file_options(parser, required=False)


def run(args: argparse.Namespace) -> None:
    if args.output and args.output.exists():
        raise BeliefstreamError(f"{args.output} exists; give a new name, so that no config of yours is lost")
    given = load_config(args.config) if args.config else None
    zone = {"timezone": str(given.timezone)} if given and "timezone" in given.model_fields_set else {}
    config = parse_config(zone | {"estimators": {"any": _ANY_FILE}})
    sample, filters = Sample((given or config).prefix), topic_filters(args.filter or ["#"], "--filter")
    if args.files:
        _read(args, config, filters, sample)
    else:
        broker = Broker.parse(args.broker) if args.broker else (given or config).broker
        configure_logs()

        def announce() -> None:
            print(f"Listening for {format_duration(args.seconds)}. Ctrl-C ends it sooner.", file=sys.stderr)

        run_until_stopped(listen(broker, filters, lambda batch: sample.add(batch.messages), announce), args.seconds)
    if not sample.heard:
        raise BeliefstreamError(f"there were no messages on {', '.join(filters)}")
    estimators = discovered(sample, config.timezone, args.all)
    topics = "one topic" if len(sample.topics) == 1 else f"{len(sample.topics):,} topics"
    heading = f"# Found by `beliefstream discover` in {sample.heard:,} messages on {topics}.\n"
    text = heading + _broker_line(args) + block(zone) + estimators
    if args.output:
        args.output.write_text(text, encoding="utf-8")
    else:
        sys.stdout.write(text)


def _read(args: argparse.Namespace, config: Config, filters: list[str], sample: Sample) -> None:
    patterns = [TopicPattern(one) for one in filters] if args.filter else []
    for batch in with_progress(Feed(args.files, config, replace(read_options(args), every_column=True))):
        topics = {message.topic for message in batch}
        wanted = {topic for topic in topics if not patterns or any(one.match(topic) is not None for one in patterns)}
        sample.add([message for message in batch if message.topic in wanted])


def _broker_line(args: argparse.Namespace) -> str:
    """A password is never written out."""
    if args.broker:
        return block({"broker": re.sub(r"^((?:\w+://)?[^:/@]*):(?!//).*@", r"\1:${MQTT_PASSWORD}@", args.broker)})
    return "# Add the `broker` section of your own config here.\n" if args.config else ""
