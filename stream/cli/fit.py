"""`fit`: prints the config with its numbers learned from history."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.markup import escape
from rich.progress import Progress as Bar
from threadpoolctl import threadpool_limits

from stream.cli.label_options import add_history_options, open_history
from stream.config.loading import load_config, parse_config, read_text
from stream.errors import BeliefstreamError
from stream.estimators.output import Output
from stream.learning.collecting import Collected, collect, usable
from stream.learning.editing import Keys, as_written, renamed, rewritten, variables
from stream.learning.features import levels
from stream.learning.fitting import STARTS, fit_estimator, usable_history
from stream.learning.model import Progress
from stream.learning.unsupervised import compare_state_counts
from stream.recordings.replay_output import Summary


def configure(parser: argparse.ArgumentParser) -> None:
    add_history_options(parser)
    parser.add_argument("--output", "-o", type=Path, metavar="FILE", help="write it there, once the fit has succeeded")
    parser.add_argument(
        "--per-entity",
        action=argparse.BooleanOptionalAction,
        help="give each entity of an hmm its own likelihoods (default: if one model does not suit them all)",
    )
    add = parser.add_argument_group("without labels").add_argument
    add("--starts", type=int, default=STARTS, metavar="N", help="how many first guesses to try (default: %(default)s)")
    add("--seed", type=int, default=0, metavar="N")
    add("--suggest-states", type=int, nargs="?", const=6, metavar="MOST", help="compare 1 to MOST states instead")


def run(args: argparse.Namespace) -> None:
    if not (1 <= args.starts <= 1000 and args.seed >= 0 and (args.suggest_states or 2) in range(2, 33)):
        raise BeliefstreamError("--starts takes 1 to 1000, --seed 0 or more, and --suggest-states 2 to 32")
    config, text, heard = load_config(args.config), read_text(args.config), list[Collected]()
    for past in open_history(args, config, every_state=True):
        out, summary = Output(), Summary()
        found = collect(past.config, past.names, past.batches, past.labels, out)
        summary.add(out)
        _say(*summary.lines([]))
        kept, notes = usable(past.config, found, bool(args.estimator))
        heard += [replace(one, fixed=past.fixed) for one in kept]
        _say(*notes)
    if args.suggest_states:
        for collected in heard:
            _suggest_states(collected, args)
        return
    wanted, comments = as_written(text), dict[Keys, str]()
    written_names = dict(zip(config.estimators, wanted["estimators"], strict=True))
    for collected in heard:
        name = written_names[collected.name]
        read_as = variables(written := wanted["estimators"][name])
        with _progress(collected.name) as progress:
            fitted = fit_estimator(
                collected, renamed(written, read_as), progress, args.starts, args.seed, args.per_entity
            )
        learned = renamed(fitted.estimator, {read: variable for variable, read in read_as.items()})
        wanted["estimators"] = wanted["estimators"] | {name: learned}
        comments |= {("estimators", name, *keys): comment for keys, comment in fitted.comments.items()}
        _say(*fitted.notes)
    text = rewritten(text, wanted, comments)
    parse_config(text, config.folder, name="the fitted config")
    if args.output:
        args.output.write_text(text, encoding="utf-8")
    else:
        sys.stdout.buffer.write(text.encode())


def _suggest_states(collected: Collected, args: argparse.Namespace) -> None:
    history, notes = usable_history(collected)
    with _progress(collected.name) as progress, threadpool_limits(1):
        features = levels(history, notes)
        scores, best = compare_state_counts(history, features, args.suggest_states, args.starts, args.seed, progress)
    _say(*notes)
    print("states  held-out log likelihood a step")
    for count, score in enumerate(scores, 1):
        print(f"{count:6}  {score:.4f}")
    more = ", or more: raise --suggest-states" if best == len(scores) else ""
    print(f"{collected.name}: suggested number of states: {best}{more}")


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


@contextmanager
def _progress(name: str) -> Iterator[Progress]:
    with Bar(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(escape(name), total=1.0)
        yield lambda doing, share: bar.update(task, completed=share, description=escape(f"{name}: {doing}"))
