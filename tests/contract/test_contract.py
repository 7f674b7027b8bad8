"""What every kind of estimator promises, in both ways of publishing."""

import random
from collections import defaultdict

import orjson
import pytest
from pytest import approx

from stream import Engine, parse_config
from tests.examples import EXAMPLES, config_of
from tests.support import START, Result, as_messages, replay


@pytest.fixture(params=[(name, publish) for name in EXAMPLES for publish in ("changes", "every")], ids="-".join)
def case(request):
    """A config, and a feed for three entities with bursts, pauses, bad messages and a reset."""
    name, publish = request.param
    estimator, payload = EXAMPLES[name]
    rng, now, feed = random.Random(name), 0.0, []
    for position in range(150):
        now += rng.choice([0, 0.1, 0.3, 0.3, 1, 2.5, 11])
        body = payload(rng) if rng.random() > 0.04 else "{broken"
        if "time" in estimator and isinstance(body, dict):
            body["at"] = START + now - rng.choice([0, 0, 1, 2, 8])
        feed.append((f"{name.partition('-')[0]}/{rng.choice('abc')}", body, now))
        if position == 90:
            feed.append(("beliefs/_command/e/b/reset", "", now))
    return parse_config(config_of(estimator | {"publish": publish})), as_messages(feed)


def flatten(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(inner, f"{path}/{key}")
    else:
        yield path, value


def by_topic(result, entity=None):
    topics = defaultdict(list)
    for each in result.publications:
        if each.kind != "view" and entity in (None, each.entity):
            topics[each.topic].append(orjson.loads(each.payload))
    assert topics
    return dict(flatten(topics))


def alike(values):
    return {
        path: approx(value, rel=1e-9, abs=1e-12) if type(value) is float else value for path, value in values.items()
    }


@pytest.mark.parametrize("batch", [1, 7])
def test_batch_cuts_do_not_matter(case, batch):
    assert by_topic(replay(*case, batch=batch)) == alike(by_topic(replay(*case)))


def test_ticks_between_messages_do_not_matter(case):
    config, messages = case
    ticked = Result(Engine(config))
    for message, following in zip(messages, [*messages[1:], messages[-1]], strict=True):
        ticked.add(ticked.engine.process([message], tick=(message.time + following.time) / 2))
    assert by_topic(ticked.add(ticked.engine.finish())) == alike(by_topic(replay(*case)))


def test_a_restored_engine_continues_identically(case):
    config, messages = case
    result, store = Result(Engine(config)), {}
    for start in range(0, len(messages), 13):
        result.add(result.engine.process(messages[start : start + 13]))
        store |= {saved[:2]: saved for saved in result.engine.take_changes()}
        clock, result.engine = result.engine.clock, Engine(config)
        assert result.engine.restore(store.values(), clock) == []
    assert by_topic(result.add(result.engine.finish())) == alike(by_topic(replay(*case)))


def test_entities_do_not_affect_each_other(case):
    config, messages = case
    alone = Result(Engine(config))
    alone.add(alone.engine.process([each for each in messages if each.topic.endswith("/a")], tick=messages[-1].time))
    assert by_topic(alone.add(alone.engine.finish())) == alike(by_topic(replay(*case), "a"))


def test_rejected_messages_change_nothing(case):
    config, messages = case
    clean = Result(Engine(config))
    clean.add(clean.engine.process([each for each in messages if each.payload != "{broken"], tick=messages[-1].time))
    assert by_topic(clean.add(clean.engine.finish())) == alike(by_topic(replay(*case)))


def test_looking_at_the_state_changes_nothing(case):
    config, messages = case
    watched = Result(Engine(config))
    estimator = watched.engine.estimators["e"]
    for start in range(0, len(messages), 11):
        watched.add(watched.engine.process(messages[start : start + 11]))
        list(watched.engine.current())
        assert sorted(estimator.overview().entities) == sorted(estimator.entities)
        orjson.dumps([estimator.detail(entity) for entity in estimator.entities])
    assert by_topic(watched.add(watched.engine.finish())) == alike(by_topic(replay(*case)))


def test_estimates_are_probabilities_in_order(case):
    result = replay(*case)
    for entity in "abc":
        estimates = result.on(f"e/{entity}")
        versions = [(each["epoch"], each["revision"]) for each in estimates]
        assert versions == sorted(set(versions))
        assert len({epoch for epoch, _ in versions}) == (2 if entity == "b" else 1)
        for each in estimates:
            if "probabilities" in each:
                assert sum(each["probabilities"].values()) == approx(1)
                assert each["probability"] == each["probabilities"][each["state"]]
            else:
                assert all(
                    0 <= chance <= 1 for chance in (each["success"], each["outside"], each["peak"]["probability"])
                )
        assert result.engine.estimate("e", entity)["readings"] == estimates[-1]["readings"]
