"""`export`: one table of the store's history, as CSV or Parquet."""

import argparse
import sys
from pathlib import Path

from stream.cli.history_options import add_history_options, selection
from stream.cli.progress import say_compiling
from stream.config.loading import load_config
from stream.errors import BeliefstreamError
from stream.inference.jit.compiled import on_first_compile
from stream.store.history.export import TABLES, export_csv, export_parquet
from stream.store.history.sources import stored_history


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    parser.add_argument("table", choices=list(TABLES))
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="a .csv or .parquet file; default: print CSV")
    add_history_options(parser)


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    suffix = args.output and args.output.suffix.lower()
    if args.output and suffix not in (".csv", ".parquet"):
        raise BeliefstreamError(f"{args.output} must end in .csv or .parquet")
    on_first_compile(say_compiling)
    with stored_history(config) as reader:
        chosen = selection(args, config, reader)
        if suffix == ".parquet":
            export_parquet(reader, args.table, chosen, args.output)
        elif args.output:
            with args.output.open("w", encoding="utf-8", newline="") as file:
                export_csv(reader, args.table, chosen, file)
        else:
            export_csv(reader, args.table, chosen, sys.stdout)
