"""`replay`: the engine over files, with no store and no connection."""

import argparse
import gc
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

from stream.cli.file_options import add_file_options, open_feed, read_options
from stream.cli.progress import say_compiling, with_progress
from stream.cli.spark_options import add_spark_options, on_spark
from stream.config.loading import load_config
from stream.engine.engine import Engine
from stream.estimators.output import Job, Publication
from stream.inference.jit.compiled import on_first_compile
from stream.recordings.replay import replayed
from stream.recordings.replay_output import Summary, as_lines

_SUFFIXES = {"map": ".png", "regions": ".geojson"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_file_options(parser)
    parser.add_argument("--views", type=Path, metavar="FOLDER", help="save each search's last map and regions there")
    add = add_spark_options(parser, "enough for the cores and the files")
    add("--parquet", type=Path, metavar="FOLDER", help="write the publications there, rather than print them")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    on_first_compile(say_compiling)
    if args.views:
        args.views.mkdir(parents=True, exist_ok=True)
    if on_spark(args):
        from stream.integrations.spark.backfill import BackfillJob, run_backfill

        plan = BackfillJob(args.spark, dict(args.conf), args.shards, args.parquet, views=bool(args.views))
        _save_views(run_backfill(config, args.files, read_options(args), plan), args.views)
        return
    # On one terminal, the bar and the lines would garble each other.
    batches = with_progress(open_feed(args, config), show_bar=not sys.stdout.isatty())
    engine, summary = Engine(config), Summary()
    views: dict[str, Job] = {}
    gc.freeze()
    # Once it has freed a block this large, glibc keeps a batch's memory rather than fault it in again for the next.
    bytes(1 << 24)
    # One batch's lines go to the disk while the next is worked out. A thread stuck on a pipe would outlast Ctrl-C.
    to_disk = sys.stdout.seekable()
    with ThreadPoolExecutor(1) as writer:
        writing = writer.submit(sys.stdout.buffer.write, b"")
        for output in replayed(engine, batches):
            lines = as_lines(output.publications)
            writing.result()
            if to_disk:
                writing = writer.submit(sys.stdout.buffer.write, lines)
            else:
                sys.stdout.buffer.write(lines)
            summary.add(output)
            if args.views:
                views |= {job.key: job for job in output.jobs}
        writing.result()
    sys.stdout.flush()
    _save_views((view for job in views.values() for view in job.run()), args.views)
    for line in summary.lines(engine.unheard()):
        print(line, file=sys.stderr)


def _save_views(views: Iterable[Publication], folder: Path) -> None:
    for view in views:
        name = quote(f"{view.estimator}-{view.entity}", safe="")
        suffix = _SUFFIXES.get(view.view, f"-{view.view}.json")
        (folder / (name + suffix)).write_bytes(view.payload)
