"""`replay`: the engine over files, with no store and no connection."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from stream.cli.file_options import add_file_options, open_feed
from stream.cli.progress import with_progress
from stream.cli.replay_output import Printer, Summary
from stream.config.loading import load_config
from stream.engine import Engine
from stream.estimators.output import Job, Output
from stream.readings.messages import Message


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_file_options(parser)
    parser.add_argument("--maps", type=Path, metavar="FOLDER", help="save each search's last map there, as a PNG")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    # On one terminal, the bar and the lines would garble each other.
    batches = with_progress(open_feed(args, config), show_bar=not sys.stdout.isatty())
    printer, summary = Printer(sys.stdout.buffer, args.maps), Summary()
    engine = Engine(config)
    for output in replayed(engine, batches):
        printer.write(output.publications)
        summary.add(output)
    for line in summary.lines(engine.unheard()):
        print(line, file=sys.stderr)


def replayed(engine: Engine, batches: Iterable[list[Message]]) -> Iterator[Output]:
    """Each batch's output, then that of the end of the feed. Of the maps and regions, only the last are made."""
    views: dict[str, Job] = {}

    def with_routes(output: Output) -> Output:
        for job in output.jobs:
            if job.key.endswith("routes"):
                output.publications += job.run()
            else:
                views[job.key] = job
        return output

    for batch in batches:
        yield with_routes(engine.process(batch))
    yield with_routes(engine.finish())
    for job in views.values():
        yield Output(job.run())
