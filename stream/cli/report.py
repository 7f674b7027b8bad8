"""`report`: time and count by state, from the store or from a replay of files."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from stream.cli.file_options import add_file_options, open_feed
from stream.cli.history_options import add_history_options, chosen_span, selection
from stream.cli.progress import say_compiling, with_progress
from stream.config.loading import load_config
from stream.engine.engine import Engine
from stream.estimators.output import Output
from stream.inference.jit.compiled import on_first_compile
from stream.recordings.feed import Feed
from stream.recordings.replay_output import Summary
from stream.store.history.periods import PERIODS, check_period
from stream.store.history.sources import replayed_history, stored_history
from stream.store.history.totals import total_columns, totals, write_csv


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add_file_options(parser, required=False)
    parser.add_argument("--by", choices=PERIODS, default="day", help="default: day")
    add_history_options(parser)


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    check_period(args.by, config.shifts)
    chosen_span(args, config)  # A slip should not wait for the replay.
    on_first_compile(say_compiling)
    engine, summary = Engine(config) if args.files else None, Summary()
    if engine:
        source = replayed_history(engine, _outputs(engine, open_feed(args, config), summary))
    else:
        source = stored_history(config)
    with source as reader:
        chosen = selection(args, config, reader)
        rows = totals(reader, config, chosen.entities, args.by, chosen.start, chosen.end, for_spreadsheet=True)
        write_csv(sys.stdout, total_columns(args.by), rows)
    for line in summary.lines(engine.unheard()) if engine else ():
        print(line, file=sys.stderr)


def _outputs(engine: Engine, feed: Feed, summary: Summary) -> Iterator[Output]:
    for batch in with_progress(feed, show_bar=True):
        out = engine.process(batch)
        summary.add(out)
        yield out
