"""What every kind of estimator promises. Set CONTRACT_SEEDS to try more feeds than one for each."""

import os
import re
from collections import defaultdict

import orjson
import pytest
from pytest import approx

from stream import Engine, Message
from tests.contract.feeds import BROKEN, ENTITIES, generate, unacceptable
from tests.examples import EXAMPLES
from tests.support import Result, replay

SEEDS = range(int(os.environ.get("CONTRACT_SEEDS", 1)))
CASES = [(name, "changes", 0, False) for name in EXAMPLES]
CASES += [(name, publish, seed, True) for name in EXAMPLES for publish in ("changes", "every") for seed in SEEDS]
BELIEF = ("probabilities", "readings", "success", "peak", "epoch")


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case)))
def case(request):
    return generate(*request.param)


@pytest.fixture(scope="module")
def whole(case):
    """The feed in one batch, which every other way of running it must match."""
    return replay(*case)


def flatten(value, path=""):
    if isinstance(value, dict | list | tuple):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten(inner, f"{path}/{key}")
    else:
        yield path, value


def by_topic(result, entity=None):
    topics = defaultdict(list)
    for each in result.publications:
        if each.kind != "view" and entity in (None, each.entity):
            topics[each.topic].append(orjson.loads(each.payload or b"null"))
    assert topics
    if entity is None:
        topics["rejected"] = sorted((each.time, each.topic, each.code) for each in result.rejections)
    return dict(flatten(topics))


def alike(values):
    return {
        path: approx(value, rel=1e-9, abs=1e-12) if type(value) is float else value for path, value in values.items()
    }


@pytest.mark.parametrize("batch", [1, 7])
def test_batch_cuts_do_not_matter(case, whole, batch):
    assert by_topic(replay(*case, batch=batch)) == alike(by_topic(whole))


def test_ticks_between_messages_do_not_matter(case, whole):
    config, messages = case
    ticked = Result(Engine(config))
    for message, following in zip(messages, [*messages[1:], messages[-1]], strict=True):
        ticked.add(ticked.engine.process([message], tick=(message.time + following.time) / 2))
    assert by_topic(ticked.add(ticked.engine.finish())) == alike(by_topic(whole))


def test_a_restored_engine_continues_identically(case, whole):
    config, messages = case
    result, store = Result(Engine(config)), {}
    for start in range(0, len(messages), 13):
        result.add(result.engine.process(messages[start : start + 13]))
        store |= {saved[:2]: saved for saved in result.engine.take_changes()}
        clock, result.engine = result.engine.clock, Engine(config)
        assert result.engine.restore(store.values(), clock) == []
    assert by_topic(result.add(result.engine.finish())) == alike(by_topic(whole))


def test_entities_do_not_affect_each_other(case, whole):
    config, messages = case
    alone, others = Result(Engine(config)), set(ENTITIES) - {"a"}
    alone.add(
        alone.engine.process(
            [each for each in messages if not others & set(each.topic.split("/"))], tick=messages[-1].time
        )
    )
    assert by_topic(alone.add(alone.engine.finish()), "a") == alike(by_topic(whole, "a"))


def test_rejected_messages_change_no_belief_and_postpone_no_expiry(case):
    config, messages = case
    junk = orjson.dumps(unacceptable(0))[:30]
    # A retained copy is known by the last message on its topic, whatever became of that.
    live = [each for each in messages if not each.retained]
    clean = [each for each in live if each.payload != BROKEN and not each.payload.startswith(junk)]
    beliefs = []
    for feed in live, clean:
        result = Result(Engine(config))
        for message in feed:
            result.add(result.engine.process([message]))
        result.add(result.engine.process([], tick=messages[-1].time))
        ends = sorted((each.entity, each.time) for each in result.publications if not each.payload)
        estimates = {name: result.engine.estimate("e", name) for name in result.engine.estimators["e"].entities}
        beliefs.append(dict(flatten([ends, {name: pick(each, *BELIEF) for name, each in estimates.items()}])))
    assert beliefs[0] == alike(beliefs[1])


def pick(estimate, *keys):
    return {key: estimate[key] for key in keys if key in estimate}


@pytest.mark.parametrize("seconds", [7200, -86_400 * 400])
def test_after_a_shift_it_goes_on_as_if_the_clock_had_always_been_so(case, seconds):
    config, messages = case
    before, after = messages[:60], messages[60:]
    stories = []
    for shift in 0, seconds:
        result = Result(Engine(config))
        result.engine.process([moved(each, -shift) for each in before] if shift < 0 else before)
        result.engine.shift(shift)
        later = max(shift, 0)
        result.add(result.engine.process([moved(each, later) for each in after])).add(result.engine.finish())
        story = defaultdict(list)
        for each in [each for each in result.publications if each.kind != "view"]:
            said = pick(orjson.loads(each.payload or b"{}"), "probabilities", "readings", "success", "state", "event")
            story[each.topic].append([round(each.time - later, 2), said])
        stories.append(dict(flatten(story)))
    assert stories[0] == {path: approx(value, abs=1e-4) for path, value in stories[1].items()}


def moved(message, seconds):
    times = rb'(?:(?<="at":)|(?<="to":)|(?<="from":))[\d.]+'
    own_time = re.sub(times, lambda found: b"%r" % (float(found[0]) + seconds), message.payload)
    return Message(message.topic, own_time, message.time + seconds, message.retained)


def test_looking_at_the_state_changes_nothing(case, whole):
    config, messages = case
    watched = Result(Engine(config))
    estimator = watched.engine.estimators["e"]
    for start in range(0, len(messages), 11):
        watched.add(watched.engine.process(messages[start : start + 11]))
        list(watched.engine.current())
        assert sorted(estimator.overview().entities) == sorted(estimator.entities)
        orjson.dumps([estimator.detail(entity) for entity in estimator.entities])
    assert by_topic(watched.add(watched.engine.finish())) == alike(by_topic(whole))


def test_estimates_are_probabilities_in_order(case, whole):
    for entity in ENTITIES:
        estimates = list(filter(None, whole.on(f"e/{entity}")))
        versions = [(each["epoch"], each["revision"]) for each in estimates]
        assert versions == sorted(set(versions))
        if not case[0].estimators["e"].expire:
            assert len({epoch for epoch, _ in versions}) == (2 if entity == "b" else 1)
        for each in estimates:
            if "probabilities" in each:
                assert sum(each["probabilities"].values()) == approx(1)
                assert each["probability"] == each["probabilities"][each["state"]]
            else:
                assert all(
                    0 <= chance <= 1 for chance in (each["success"], each["outside"], each["peak"]["probability"])
                )
        assert (whole.engine.estimate("e", entity) or {}).get("readings") == (whole.last(f"e/{entity}") or {}).get(
            "readings"
        )


def test_the_feed_reaches_every_feature(case, whole):
    """Or the checks above would pass without having been put to the test."""
    if case[0].estimators["e"].expire:
        assert whole.counts["e", "expired"] and whole.counts["e", "duplicates"]
        assert {each.code for each in whole.rejections} - {"bad_json", "bad_command"}
    assert whole.counts["e", "readings"] > 30
