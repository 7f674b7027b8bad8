"""`replay`: the engine over files, with no store and no connection."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

from stream.cli.file_options import add_file_options, open_feed
from stream.cli.progress import with_progress
from stream.cli.replay_output import Summary, as_lines
from stream.config.loading import load_config
from stream.engine import Engine
from stream.estimators.output import Job, Output
from stream.readings.messages import Message


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_file_options(parser)
    parser.add_argument("--views", type=Path, metavar="FOLDER", help="save each search's last map and regions there")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    # On one terminal, the bar and the lines would garble each other.
    batches = with_progress(open_feed(args, config), show_bar=not sys.stdout.isatty())
    engine, summary = Engine(config), Summary()
    views: dict[str, Job] = {}
    if args.views:
        args.views.mkdir(parents=True, exist_ok=True)
    for output in replayed(engine, batches):
        sys.stdout.buffer.write(as_lines(output.publications))
        summary.add(output)
        if args.views:
            views |= {job.key: job for job in output.jobs}
    sys.stdout.flush()
    _save_views(views.values(), args.views)
    for line in summary.lines(engine.unheard()):
        print(line, file=sys.stderr)


def replayed(engine: Engine, batches: Iterable[list[Message]]) -> Iterator[Output]:
    """Each batch's output, then that of the end of the feed."""
    for batch in batches:
        yield run_routes(engine.process(batch))
    yield run_routes(engine.finish())


def run_routes(output: Output) -> Output:
    """Plans the routes that were asked for, and leaves the other jobs, which only draw."""
    for job in output.jobs:
        if job.key.endswith("/routes"):
            output.publications += job.run()
    output.jobs = [job for job in output.jobs if not job.key.endswith("/routes")]
    return output


def _save_views(jobs: Iterable[Job], folder: Path) -> None:
    for job in jobs:
        for view in job.run():
            name = quote(f"{view.estimator}-{view.entity}", safe="")
            suffix = ".png" if view.topic.endswith("/map") else ".geojson"
            (folder / (name + suffix)).write_bytes(view.payload)
