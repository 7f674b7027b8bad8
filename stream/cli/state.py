"""`state`: shows, exports and backs up a store, and corrects an entity. All of it works while the service runs."""

import argparse
import asyncio
import sys
import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson
import structlog

from stream.cli.estimate_table import gist, printable
from stream.config.loading import load_config
from stream.config.root import Config
from stream.engine.engine import Engine
from stream.errors import BeliefstreamError, ConfigError, suggestion
from stream.estimators.output import Publication
from stream.logs import configure_logs
from stream.mqtt.connection import connect
from stream.readings.commands import command_topic
from stream.readings.messages import Message
from stream.readings.times import iso_time
from stream.readings.topics import encode_level
from stream.store.database import Aside, Store
from stream.store.durable_engine import DurableEngine
from stream.store.journal import Entry
from stream.store.locks import InUseError
from stream.store.recovery import read_engine, recover

log = structlog.get_logger()

_RESET_PATIENCE = 10


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, summary: str, action: Any) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary.capitalize() + ".")
        either = "" if action in (_command, _freeze) else ", or the store itself"
        command.add_argument("config", metavar="CONFIG", type=Path, help=f"the service's config{either}")
        command.set_defaults(action=action, verb=name)
        return command

    listing = add("list", "show each entity's estimate, and any state that is set aside", _list)
    export = add("export", "print each entity's estimate as a line of JSON", _export)
    learned = add("learned", "say what each entity has learned", _say_learned)
    freeze = add("freeze", "print the config with the learned numbers in place of `learn`", _freeze)
    for command in listing, export, learned, freeze:
        command.add_argument("estimator", metavar="ESTIMATOR", nargs="?", help="only this estimator")
    export.add_argument("--detail", action="store_true", help="add what the dashboard shows beyond the estimate")
    add("backup", "copy the store to a new file", _back_up).add_argument("destination", metavar="FILE", type=Path)
    learned.add_argument("entity", metavar="ENTITY", nargs="?", help="only this entity")
    freeze.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it here")
    reset = add("reset", "return one entity to its prior", _command)
    relearn = add("relearn", "make one entity forget what it has learned", _command)
    label = add("label", "say which state an entity was really in", _command)
    for command in reset, relearn, label:
        command.add_argument("estimator", metavar="ESTIMATOR")
        command.add_argument("entity", metavar="ENTITY")
    label.add_argument("state", metavar="STATE")
    label.add_argument("--from", metavar="TIME", help="ISO 8601 (default: since the state last changed)")
    label.add_argument("--to", metavar="TIME", help="(default: now)")


def run(args: argparse.Namespace) -> None:
    configure_logs("warning")
    args.action(args)


def _store_path(path: Path) -> Path:
    with path.open("rb") as file:
        if path.suffix == ".db" or file.read(6) == b"SQLite":
            return path
    try:
        return load_config(path).store
    except ConfigError as error:
        raise ConfigError(f"{error}\nThe config is read only to find the store, whose own path will do.") from None


def _contents(args: argparse.Namespace) -> tuple[Engine, Iterator[Publication], list[Aside]]:
    with Store.reading(_store_path(args.config)) as store:
        engine, aside = recover(store, None, None).engine, store.aside()
    known = [*engine.estimators, *(each.key[0] for each in aside)]
    if args.estimator and args.estimator not in known:
        raise BeliefstreamError(f"the store has no estimator {args.estimator!r}; {suggestion(args.estimator, known)}")
    wanted = {args.estimator} if args.estimator else set(known)
    current = (each for chunk in engine.current() for each in chunk)
    estimates = (each for each in current if each.kind == "estimate" and each.estimator in wanted)
    return engine, estimates, [each for each in aside if each.key[0] in wanted]


def _print_columns(rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _list(args: argparse.Namespace) -> None:
    _, estimates, aside = _contents(args)
    rows = []
    for each in estimates:
        answer, probability = gist(estimate := orjson.loads(each.payload))
        rows.append(
            (each.estimator, each.entity, answer, f"{probability:.1%}", str(estimate["readings"]), estimate["time"])
        )
    _print_columns([("estimator", "entity", "estimate", "probability", "readings", "time"), *sorted(rows)])
    if aside:
        print("\nSet aside:")
        reasons = sorted((*each.key, iso_time(each.time), each.reason) for each in aside)
        _print_columns([("estimator", "entity", "since", "reason"), *reasons])


def _export(args: argparse.Namespace) -> None:
    def write(estimator: str, entity: str, **fields: Any) -> None:
        line = {"estimator": estimator, "entity": entity, **fields}
        sys.stdout.buffer.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY))

    engine, estimates, aside = _contents(args)
    for each in estimates:
        detail = {"detail": engine.estimators[each.estimator].detail(each.entity)} if args.detail else {}
        write(each.estimator, each.entity, topic=each.topic, payload=orjson.Fragment(each.payload), **detail)
    for kept in aside:
        write(*kept.key, set_aside=iso_time(kept.time), reason=kept.reason, state=b64encode(kept.state).decode())


def _back_up(args: argparse.Namespace) -> None:
    with Store.reading(_store_path(args.config)) as store:
        store.back_up(args.destination)
    print(f"Copied {store.path} to {args.destination}")


def _say_learned(args: argparse.Namespace) -> None:
    from stream.cli.learned import in_words, learners

    found = learners(read_engine(_store_path(args.config)), args.estimator)
    for name, estimator in found.items():
        if args.entity is not None and args.entity not in estimator.entities:
            raise BeliefstreamError(
                f"{name} has no entity {args.entity!r}; {suggestion(args.entity, estimator.entities)}"
            )
        entities = sorted(estimator.entities) if args.entity is None else [args.entity]
        print(*in_words(estimator, entities) if entities else [f"{name} has no entities yet."], sep="\n")


def _freeze(args: argparse.Namespace) -> None:
    from stream.cli.learned import freeze

    text, notes = freeze(args.config, load_config(args.config), args.estimator)
    for note in notes:
        print(note, file=sys.stderr)
    if args.output:
        args.output.write_text(text, encoding="utf-8")
    else:
        sys.stdout.buffer.write(text.encode())


def _command(args: argparse.Namespace) -> None:
    config, estimator, entity = load_config(args.config), args.estimator, args.entity
    if estimator not in config.estimators:
        raise BeliefstreamError(f"unknown estimator {estimator!r}; {suggestion(estimator, config.estimators)}")
    engine = read_engine(config.store, config)
    if (before := engine.estimate(estimator, entity)) is None:
        hint = suggestion(entity, engine.estimators[estimator].entities)
        raise BeliefstreamError(f"{estimator} has no entity {entity!r}; {hint}")
    path = f"{estimator}/{encode_level(entity)}"
    command = command_topic(config.prefix, estimator, entity, args.verb)
    body = orjson.dumps({key: getattr(args, key) for key in ("state", "from", "to")}) if args.verb == "label" else b""
    # A copy of the beliefs takes it first, to give the reason if the service would refuse it.
    engine.resume(time.time())
    for refused in engine.process([Message(command, body, time.time())]).rejections:
        raise BeliefstreamError(refused.reason)
    try:
        with Store.writing(config.store) as store:
            durable = DurableEngine(store, config)
            durable.run(Entry(resume=time.time()))
            durable.run(Entry([Message(command, body, time.time())]))
            durable.snapshot()
        log.warning("the service is stopped, so readings that the broker has queued for it will count after this")
    except InUseError:
        asyncio.run(_ask_service(config, command, body, f"{config.prefix}/{path}", before["epoch"]))
    print({"reset": "Reset {}", "relearn": "{} is learning afresh", "label": "Labelled {}"}[args.verb].format(path))


async def _ask_service(config: Config, command: str, body: bytes, estimate_topic: str, epoch: int) -> None:
    async with connect(config.broker) as link:
        await link.listen([estimate_topic])
        await link.deliver(command, body)
        if body:  # a label begins no epoch, and one that is about the past changes no estimate
            return
        try:
            async with asyncio.timeout(_RESET_PATIENCE):
                latest = epoch
                while latest <= epoch:
                    latest = orjson.loads((await link.receive()).messages[-1].payload or b"{}").get("epoch", epoch)
        except TimeoutError:
            causes = "the service is behind, or the broker does not let this client publish there"
            raise BeliefstreamError(f"sent {command}, but saw no new estimate: {causes}") from None
