"""Picks the subcommand and turns a user's mistake into a message.

A subcommand's module has `configure(parser)` and `run(args)`. Only the chosen one is imported, so help is instant.
"""

import argparse
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from stream.errors import BeliefstreamError

COMMANDS = {
    "demo": ("demo", "see it work: a broker, simulators, the service and the dashboard"),
    "discover": ("discover", "write a config for what is on the broker, or in recordings"),
    "init": ("init", "start a config from an example"),
    "check": ("check", "explain a config, and what it would read from a message"),
    "run": ("run", "run the service"),
    "open": ("open", "open the running service's dashboard, signed in to act"),
    "watch": ("watch", "show estimates in a live table"),
    "record": ("record", "save a feed from the broker"),
    "replay": ("replay", "run a config over recordings, tables or tracks"),
    "send": ("send", "put GPX or KML tracks, or other files, into the running service"),
    "simulate": ("simulate", "send a synthetic feed to a broker or a file"),
    "fit": ("fit", "learn a config's numbers from history"),
    "evaluate": ("evaluate", "score a config against labels"),
    "report": ("report", "total the time in each state, by hour, day, week or shift"),
    "export": ("export", "save history as CSV or Parquet"),
    "plan": ("plan", "assign a search's areas and plan its routes"),
    "map": ("map", "export a search's map, areas or briefing"),
    "state": ("state", "list, export, back up or reset what the service has stored"),
    "import": ("import_config", "convert Home Assistant's bayesian sensors"),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print("beliefstream", import_module("importlib.metadata").version("beliefstream"))
        parser.exit()


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Imports only the command that was asked for."""
    parser = argparse.ArgumentParser("beliefstream", description="Turns noisy MQTT messages into live beliefs.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (module_name, summary) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if name in arguments[:1]:
            module = import_module(f"stream.cli.{module_name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(arguments or ["--help"])


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Our matrices are small, and on a busy machine OpenBLAS's threads spend their time waiting for each other.
    if not os.environ.keys() & {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"}:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Imports and batches make many objects and few cycles. To look for cycles as often as usual costs a third more.
    gc.set_threshold(100_000)
    if "run" in arguments[:1] and hasattr(signal, "SIGHUP"):  # A reload during the imports must not end it.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # what is printed may be saved as a config, which is read as UTF-8
    try:
        args = _parse(arguments)
        status: int | None = args.run(args)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (BeliefstreamError, OSError) as error:
        print(f"beliefstream: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status or 0
