"""The arguments of the commands that read history."""

import argparse

from stream.config.root import Config
from stream.errors import BeliefstreamError, suggestion
from stream.store.history.export import Selection
from stream.store.history.periods import parse_span
from stream.store.history.reader import HistoryReader


def add_history_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--from", dest="start", metavar="TIME", help="such as 2027-01-31 or 2027-01-31T06:00, in the config's timezone")
    add("--to", dest="end", metavar="TIME", help="where to stop; a date means its start")
    add("--estimator", action="append", metavar="NAME", help="only this one; may be repeated")
    add("--entity", action="append", metavar="NAME", help="only this one; may be repeated")


def chosen_span(args: argparse.Namespace, config: Config) -> tuple[int, int]:
    return parse_span(args.start, args.end, config.timezone, "--")


def selection(args: argparse.Namespace, config: Config, reader: HistoryReader) -> Selection:
    known = list(dict.fromkeys([*config.estimators, *reader.estimators()]))
    _check("estimator", args.estimator, known)
    entities = [(name, entity) for name in dict.fromkeys(args.estimator or known) for entity in reader.entities(name)]
    _check("entity", args.entity, [entity for _, entity in entities])
    chosen = [key for key in entities if not args.entity or key[1] in args.entity]
    return Selection(chosen, *chosen_span(args, config))


def _check(what: str, names: list[str] | None, known: list[str]) -> None:
    for name in names or ():
        if name not in known:
            raise BeliefstreamError(f"history has no {what} {name!r}; {suggestion(name, known)}")
