"""`record`: saves a feed as JSON lines, for `replay`, `fit` or Spark."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import structlog

from stream.cli.live_options import add_live_options, config_and_broker, duration, run_until_stopped, topic_filters
from stream.config.root import Config
from stream.logs import configure_logs
from stream.readings.commands import command_filter
from stream.readings.router import Router
from stream.readings.topics import disjoint_filters
from stream.recorder.folder import Folder
from stream.recorder.record import record_to_file, record_to_folder

log = structlog.get_logger()


def configure(parser: argparse.ArgumentParser) -> None:
    add_live_options(parser, "record what this config listens to, commands included")
    parser.add_argument(
        "--topic", metavar="FILTER", action="append", help="may be repeated; default: the config's, or #"
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument("--output", metavar="FILE", type=Path, help="append to this file; default: standard output")
    target.add_argument(
        "--folder", metavar="DIR", type=Path, help="write rolling files, and miss nothing while stopped"
    )
    parser.add_argument("--roll", metavar="DURATION", type=duration, default=10, help="a file's span; default: 10s")


def run(args: argparse.Namespace) -> None:
    configure_logs()
    config, broker = config_and_broker(args)
    filters = _filters(args.topic, config)
    announce = partial(log.info, "recording", filters=filters)
    if args.folder:
        with Folder.writing(args.folder) as folder:
            prefix = config.prefix if config else Config.model_fields["prefix"].default
            run_until_stopped(record_to_folder(broker, prefix, filters, folder, args.roll, announce), args.seconds)
    else:
        with args.output.open("ab") if args.output else nullcontext(sys.stdout.buffer) as file:
            run_until_stopped(record_to_file(broker, filters, file, announce), args.seconds)


def _filters(topics: Sequence[str] | None, config: Config | None) -> list[str]:
    if config and not topics:
        return disjoint_filters([*Router(config).filters, command_filter(config.prefix)])
    return topic_filters(topics or ["#"], "--topic")
