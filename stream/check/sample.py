"""Follows one message through a new engine, and says what each input made of it."""

from collections.abc import Iterator

import orjson

from stream.config.root import Config
from stream.engine.engine import Engine
from stream.estimators.kinds import headline, kind_of
from stream.estimators.output import Output
from stream.readings.messages import Message
from stream.readings.times import iso_time

_RECORDS_SHOWN = 5


def follow(config: Config, message: Message) -> Iterator[str]:
    if config.is_own_topic(message.topic):
        yield "Nothing is read: this is one of our own topics."
        return
    engine = Engine(config)
    out = engine.process([message])
    concerned = dict.fromkeys(route.estimator for route in engine.router.routes(message.topic))
    if not concerned:
        yield "Nothing is read: no input listens on this topic."
        near = [each for each in engine.unheard() if each.nearest_topic]
        yield from dict.fromkeys(f"  {each.estimator} listens on {each.topic}" for each in near)
    for rejection in out.rejections[:_RECORDS_SHOWN]:
        yield f"Rejected by {rejection.estimator}: {rejection.reason}."
    for name in concerned:
        yield from _read_by(name, engine, out)
        on_topic = {
            engine.router.selectors[name][position].name
            for route in engine.router.routes(message.topic)
            for position in route.match.sources
            if route.estimator == name and not route.match.availability
        }
        for each in engine.unheard():
            if each.estimator == name and each.input in on_topic and not out.rejections:
                yield f"{name}: {each.input} reads nothing: {each.hint}"


def _read_by(name: str, engine: Engine, out: Output) -> Iterator[str]:
    for readings in [readings for estimator, readings in out.readings if estimator == name]:
        for row in range(min(len(readings), _RECORDS_SHOWN)):
            match, record = readings.matches[row], readings.records[row]
            for selector in (engine.router.selectors[name][position] for position in match.sources):
                if match.availability:
                    yield f"{name}/{readings.entities[row]}: {selector.name} is {'online' if record else 'offline'}"
                elif content := selector.content(record):
                    values = ", ".join(f"{path} = {_json(value)}" if path else _json(value) for path, value in content)
                    when = f" at {iso_time(readings.time[row])}" if selector.times else ""
                    yield f"{name}/{readings.entities[row]}: {selector.name} reads {values}{when}"
        if not (out.counts[name, "readings"] or out.rejections or any(each.availability for each in readings.matches)):
            yield f"{name}: nothing changes, as it has {kind_of(engine.config.estimators[name]).needs}"
        if out.counts[name, "bad_clock"]:
            yield f"{name}: the reading's own time is far from now, so its arrival time is used"
        for entity in list(dict.fromkeys(readings.entities))[:_RECORDS_SHOWN]:
            if estimate := engine.estimate(name, entity):
                answer, probability, _ = headline(estimate)
                yield f"{name}/{entity}: from its prior, the estimate is now {answer}, {probability:.1%}"


def _json(value: object) -> str:
    return orjson.dumps(value).decode()[:200]
