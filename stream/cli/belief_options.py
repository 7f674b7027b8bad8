"""Which search a command works on, and whether on its prior, on replayed files or on the service's store."""

import argparse
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import cast

from stream.cli.file_options import add_file_options, open_feed
from stream.cli.progress import with_progress
from stream.config.root import Config
from stream.config.search import SearchConfig
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError, suggestion
from stream.estimators.search.estimator import SearchEstimator
from stream.estimators.search.maps.snapshot import Snapshot
from stream.estimators.search.maps.wording import forecast_warnings
from stream.recordings.replay_output import Summary


def add_belief_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    add = parser.add_argument_group(
        "the belief", "It is what the FILEs leave; without any, the service's, if there is a store; else the prior."
    ).add_argument
    add("--prior", action="store_true", help="use the prior, although there is a store")
    add("--estimator", metavar="NAME", help="needed if the config has several searches")
    add("--entity", metavar="NAME", help="needed if the search has several")
    add_file_options(parser)
    # Declared as "any number", the files would be matched as none straight after CONFIG, and could not follow options.
    files = next(action for action in parser._actions if action.dest == "files")
    files.required, files.default = False, []


def read_belief(args: argparse.Namespace, config: Config) -> Snapshot:
    searches = [name for name, estimator in config.estimators.items() if isinstance(estimator, SearchConfig)]
    if not searches:
        raise BeliefstreamError(f"{args.config} has no estimator of the kind search")
    name = _chosen(args.estimator, searches, "estimator")
    if args.files and args.prior:
        raise BeliefstreamError("give files to replay or --prior, not both")
    if args.files:
        engine, origin = _replayed(args, config), "what the files leave"
    elif config.store.exists() and not args.prior:
        engine, origin = _stored(config, name), f"the live belief in {config.store}"
    else:
        engine, origin = Engine(config), "the prior"
    search = cast(SearchEstimator, engine.estimators[name])
    entity = _chosen(args.entity, search.entities, "entity") if search.entities else args.entity or "main"
    if not search.entities:
        engine.suppose(name, entity)
        if args.files and not search.entities:
            raise BeliefstreamError(f"nothing in the files is a reading for {name!r}")
        origin = "the prior, with the current and wind so far" if search.entities else "the prior"
    print(f"{name}/{entity}: using {origin}", file=sys.stderr)
    snapshot = search.snapshot(entity, engine.clock if args.files else time.time())
    for warning in forecast_warnings(snapshot):
        print(f"warning: {warning}", file=sys.stderr)
    return snapshot


def _chosen(name: str | None, known: Collection[str], what: str) -> str:
    if name is None and len(known) == 1:
        return next(iter(known))
    if name is None:
        raise BeliefstreamError(f"say which with --{what}: {suggestion('', known)}")
    if name not in known:
        raise BeliefstreamError(f"there is no search {what} {name!r}; {suggestion(name, known)}")
    return name


def _replayed(args: argparse.Namespace, config: Config) -> Engine:
    engine, summary = Engine(config), Summary()
    for estimator in engine.estimators.values():
        if isinstance(estimator, SearchEstimator):
            estimator.publishes = False
    for batch in with_progress(open_feed(args, config)):
        summary.add(engine.process(batch))
    summary.add(engine.finish())
    for line in summary.lines([]):
        print(line, file=sys.stderr)
    return engine


def _stored(config: Config, name: str) -> Engine:
    from stream.config.packed import PackedConfig
    from stream.store.database import Store
    from stream.store.recovery import recover

    with Store.reading(config.store) as store:
        recovered = recover(store, config, PackedConfig.of(config))
    for (estimator, entity), _, reason in recovered.unfit:
        if estimator == name:
            raise BeliefstreamError(f"the stored {name}/{entity} does not fit this config: {reason}; try --prior")
    # The target has drifted on since the last commit.
    recovered.engine.resume(time.time())
    recovered.engine.process([], tick=time.time())
    return recovered.engine
