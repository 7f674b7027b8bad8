"""The search estimator in the engine: publishing, commands, bad input, limits and saved state."""

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from stream import Engine, parse_config
from stream.estimators.output import Output
from stream.recordings.replay_output import Summary
from tests.estimators.search.grids import SONAR, assert_same_belief, command, config, field, follow, square, walk
from tests.support import START, Result, as_messages, replay

LOOK = ("sonar/a/boat", {"x": 10, "y": 5, "top": 100})
DRIFT = {"current": {"topic": "flow/{entity}", "east": 0.02}, "diffusion": 0.01, "step": 10, "particles": 300}


def busy_feed(seconds=300):
    rng, feed = np.random.default_rng(0), []
    for time in range(seconds):
        entity, (x, y) = rng.choice(["a", "b"]), rng.normal(0, 10, 2).tolist()
        own_time = START + time - int(rng.choice([0, 0, 0, 40, -15]))
        fix = {"x": (own_time - START) / 6 - 25, "y": 3, "time": own_time}
        feed.append((f"diver/{entity}/ana", fix, time))
        if time % 5 == 0:
            feed.append((f"sonar/{entity}/boat", {"x": x, "y": y, "top": 30, "detected": time % 45 == 0}, time + 0.3))
        if time % 50 == 20:
            feed.append((f"flow/{entity}", {"north": y / 200, "time": own_time}, time + 0.4))
        if time % 100 == 60:
            feed.append((*command("dismiss", entity=entity), time + 0.5))
    return as_messages(feed)


def estimates(result):
    return {entity: result.on(f"s/{entity}") for entity in "ab"}


def restarted(result, settings):
    engine = Engine(parse_config(settings))
    misfits = engine.restore(result.engine.take_changes(), result.engine.clock)
    return Result(engine), misfits


@pytest.mark.parametrize("settings", [config(), config(motion=DRIFT)])
def test_batch_cuts_and_restarts_make_no_difference(settings):
    feed = busy_feed()
    whole = replay(settings, feed)
    assert estimates(replay(settings, feed, batch=1)) == estimates(whole)
    first = replay(settings, feed[:200], batch=37, finish=False)
    second, misfits = restarted(first, settings)
    second.add(second.engine.process(feed[200:])).add(second.engine.finish())
    assert not misfits
    assert {entity: rows + estimates(second)[entity] for entity, rows in estimates(first).items()} == estimates(whole)
    assert second.engine.estimators["s"].detail("a") == orjson.loads(
        orjson.dumps(whole.engine.estimators["s"].detail("a"))
    )


def test_changes_are_merged_to_one_a_second_but_a_contact_goes_at_once():
    feed = [(*LOOK, tenth / 10) for tenth in range(25)] + [("sonar/a/boat", {"x": 0, "y": 0, "detected": True}, 2.5)]
    assert [estimate["readings"] for estimate in replay(config(), feed).on("s/a")] == [1, 10, 20, 26]
    assert len(replay(config(publish="every"), feed).on("s/a")) == 26


def test_commands():
    contact = ("sonar/a/boat", {"x": 4, "y": 4, "detected": True, "error": 1})
    feed = [LOOK, LOOK, command("withdraw", {"look": 2}), contact, command("confirm"), command("reset")]
    one, two, withdrawn, lead, found, fresh = replay(config(), feed).on("s/a")
    assert two["last"]["look"] == 2 and withdrawn["success"] == one["success"] and withdrawn["revision"] == 3
    assert (lead["contacts"], lead["found"], found["contacts"], found["found"]) == (1, False, 0, True)
    assert (fresh["success"], fresh["readings"], fresh["found"]) == (0, 0, False) and fresh["epoch"] > one["epoch"]


def test_a_replay_names_each_refused_command():
    summary = Summary()
    summary.add(Output(rejections=replay(config(), [LOOK, command("confirm"), command("withdraw", 9)]).rejections))
    first, second = summary.lines([])
    assert "no open contact" in first and "no look 9" in second


def test_views_are_throttled_jobs_and_cleared_on_expiry():
    result = replay(config(expire="1min"), [LOOK] * 25, batch=1, finish=False)
    assert [job.key for job in result.jobs] == ["beliefs/s/a/views"] * 3
    picture, regions = result.jobs[-1].run()
    assert picture.topic == "beliefs/s/a/map" and picture.payload.startswith(b"\x89PNG")
    assert orjson.loads(regions.payload)["type"] == "FeatureCollection"
    cleared = {each.topic for each in result.engine.process([], START + 100).publications if not each.payload}
    assert cleared == {f"beliefs/s/a{view}" for view in ("", "/map", "/regions", "/routes")}
    assert result.jobs[-1].run() == []
    assert replay(config(views=False), [LOOK]).jobs == []


@pytest.mark.parametrize(
    "message, cause",
    [
        (("sonar/a/boat", {"x": 1}), "both x and y"),
        (("sonar/a/boat", {"x": "east", "y": 1}), "x: 'east' is not a number"),
        (("sonar/a/boat", {"x": 1e300, "y": 1}), "x must be from"),
        (("sonar/a/boat", {"lat": 1, "lon": 1}), "the grid is a plane"),
        (("sonar/a/boat", {"top": 5}), "needs a position"),
        (("sonar/a/boat", {"x": 1, "y": 1, "top": 2.5}), "whole number"),
        (("sonar/a/boat", {"x": 1, "y": 1, "top": -1}), "top must be from"),
        (("sonar/a/boat", {"x": 1, "y": 1, "cells": [7, 3]}), "a cell is"),
        (("sonar/a/boat", {"x": 1, "y": 1, "searching": "maybe"}), "true or false"),
        (("sonar/a/boat", "hello"), "JSON object"),
        (("diver/a/ana", {"x": 1, "y": 1, "detected": True}), "false_alarm"),
        (("diver/a/ana", {"x": 1, "y": 1, "top": 3}), "radial sensor"),
        (("flow/a", {"speed": 3}), "toward and from"),
        (("flow/a", {"east": 1e9}), "east"),
        (command("withdraw"), "say what to withdraw"),
        (command("withdraw", {"look": 9}), "no look 9"),
        (command("withdraw", {"searcher": "bo"}), "nothing in the ledger"),
        (command("withdraw", {"sercher": "bo"}), "did you mean 'searcher'"),
        (command("confirm"), "no open contact"),
        (command("dismiss", 1), "no contact 1"),
        (command("reset", entity="nobody"), "no entity"),
        (command("withdrew"), "did you mean 'withdraw'"),
    ],
)
def test_bad_input_is_rejected_with_its_cause_and_changes_nothing(message, cause):
    result = replay(config(motion=DRIFT), [LOOK, message])
    assert [cause in rejection.reason for rejection in result.rejections] == [True], result.rejections
    clean = replay(config(motion=DRIFT), [LOOK])
    assert result.engine.estimators["s"].save(["a"]) == clean.engine.estimators["s"].save(["a"])


VALUES = st.one_of(
    st.integers(-40, 40),
    st.floats(),
    st.booleans(),
    st.none(),
    st.text(max_size=3),
    st.lists(st.lists(st.floats(-50, 50), max_size=3), max_size=2),
)
KEYS = "x y top cells detected error acc searching segment east speed from to look contact sensor searcher keep_looks"
TOPICS = [
    "sonar/a/boat",
    "diver/a/ana",
    "flow/a",
    *(command(verb)[0] for verb in ("withdraw", "confirm", "dismiss", "reset")),
]
PLACES = st.fixed_dictionaries({"x": st.floats(-1e12, 1e12) | st.integers(-30, 30), "y": st.floats(-40, 40)}) | st.just(
    {}
)
BODIES = st.builds(
    lambda place, more: place | more, PLACES, st.dictionaries(st.sampled_from(KEYS.split()), VALUES, max_size=2)
)


@given(st.lists(st.tuples(st.sampled_from(TOPICS), BODIES), max_size=25))
def test_no_message_raises_or_spoils_the_belief(feed):
    result = replay(config(motion=DRIFT, publish="every"), [LOOK, *feed])
    for estimate in result.on("s/a"):
        assert 0 <= estimate["success"] <= 1 and 0 <= estimate["outside"] <= 1
        assert estimate["next"] is None if estimate["found"] else 0 <= estimate["next"]["value"] <= 1
    assert result.engine.estimators["s"].snapshot("a").probability.sum() + estimate["outside"] == approx(1)


def test_a_flood_of_names_stops_at_the_limit_on_cells():
    feed = [(f"sonar/{name}/boat", LOOK[1]) for name in range(10)]
    result = replay(config() | {"limits": {"cells": 3 * 4096}}, feed)
    assert len(result.engine.estimators["s"].entities) == 3
    assert [rejection.code for rejection in result.rejections] == ["too_many_entities"] * 7


@pytest.mark.parametrize("motion", [None, {"current": {"east": 0.1}, "diffusion": 0.3, "particles": 1000}])
def test_a_full_ledger_seals_its_oldest_looks_and_loses_none(motion):
    grid = {"lat": 46, "lon": 14, "size": "2km", "cell": 40}
    small, large = (follow(field(grid=grid, ledger=size, motion=motion), walk(2)) for size in (300, 10**6))
    assert_same_belief(small, large, 1e-5)
    ledger = small.detail()["ledger"]
    assert ledger["size"] <= 300 and 1000 < ledger["sealed_before"] < 2000
    with pytest.raises(Exception, match="reaches back only"):
        small.update(time=11, x=0, y=0)
    with pytest.raises(Exception, match="sealed"):
        small.withdraw(sensor="team")
    for search in small, large:
        search.withdraw(sensor="team", start=1900)
    assert_same_belief(small, large, 1e-5)


@pytest.mark.parametrize("motion", [None, DRIFT])
def test_a_sealed_search_survives_a_restart(motion):
    settings, feed = config(ledger=200, motion=motion), busy_feed()
    first = replay(settings, feed[:300], finish=False)
    second, _ = restarted(first, settings)
    for result in first, second:
        result.add(result.engine.process(feed[300:])).add(result.engine.finish())
    beliefs = [result.engine.estimators["s"].snapshot("a").probability for result in (first, second)]
    np.testing.assert_allclose(*beliefs, rtol=1e-5)
    assert second.engine.estimators["s"].detail("a")["ledger"]["sealed_before"] > START


def test_the_last_routes_survive_a_restart():
    wish = {"start": {"x": 0, "y": 0}, "distance": 30, "care": 0.001}
    first = replay(config(views=False), [LOOK, command("plan", wish)])
    first.engine.take_changes()
    (routes,) = first.jobs[-1].run()
    assert first.engine.take_changes() == [] and first.engine.estimators["s"].detail("a")["routes"] is None
    first.engine.process(as_messages([(first.jobs[-1].kept_by, routes.payload, 5)]))
    second, _ = restarted(first, config(views=False))
    assert second.engine.estimators["s"].detail("a")["routes"] == orjson.loads(routes.payload)
    assert orjson.loads(routes.payload)["time"] == "2027-01-15T08:00:01Z"


def test_a_plan_for_an_entity_that_no_sensor_can_name_is_refused():
    settings = config(sensors={"diver": {"topic": "diver", "sweep": {"width": 2}}})
    result = replay(settings, [command("plan", {"start": {"x": 0, "y": 0}, "distance": 30}, "mian")])
    assert "did you mean 'main'" in result.rejections[0].reason and not result.jobs


def test_a_message_full_of_contacts_gives_two_estimates():
    contacts = [{"x": x / 10, "y": 0, "detected": True} for x in range(100)]
    assert [each["contacts"] for each in replay(config(), [("sonar/a/boat", contacts)]).on("s/a")] == [1, 100]


def test_a_saved_search_is_as_small_as_its_ledger():
    (saved,) = replay(config(grid=square(1000), views=False), [("diver/a/ana", {"x": 1, "y": 1})]).engine.take_changes()
    assert len(saved.state) < 2000


def test_a_new_config_changes_nothing_that_is_past(tmp_path):
    np.save(tmp_path / "prior.npy", np.random.default_rng(0).random((61, 61)))
    swim = [("diver/a/ana", {"x": 3 * step, "y": 0}) for step in range(5)]
    for prior in {"gaussian": {"sigma": 10}}, {"raster": str(tmp_path / "prior.npy")}:
        first = replay(config(prior=prior), [LOOK, *swim])
        np.save(tmp_path / "prior.npy", np.ones((61, 61)))
        changed = config(prior="uniform")
        changed["estimators"]["s"]["sensors"]["sonar"] |= {"radial": {"p0": 0.1, "decay": 1}}
        changed["estimators"]["s"]["sensors"]["diver"] |= {"sweep": {"width": 9}}
        second, misfits = restarted(first, changed)
        before = first.last("s/a")
        advice = dict.fromkeys(["next", "suggested", "sensors"])  # which is for the sensors as they now are
        assert not misfits and second.engine.estimate("s", "a") | advice == before | advice
        second.add(second.engine.process(as_messages([("sonar/a/boat", {"x": 0, "y": 0}, 10)])))
        found_now = 0.1 * (1 - before["outside"]) * (1 - before["success"])
        assert second.last("s/a")["success"] == approx(before["success"] + found_now)


def test_a_reset_can_keep_the_looks_for_a_new_prior():
    feed = [("sonar/a/boat", {"x": 3, "y": 4}), *(("diver/a/ana", {"x": 3 * step, "y": 0}) for step in range(5))]
    second, _ = restarted(replay(config(), feed), config(prior="uniform"))
    second.add(second.engine.process(as_messages([(*command("reset", {"keep_looks": True}), 10)])))
    assert second.last("s/a")["success"] == replay(config(prior="uniform"), feed).last("s/a")["success"]


def test_a_search_on_another_grid_is_set_aside():
    _, misfits = restarted(replay(config(), [LOOK]), config(grid=square(61), sensors={"s": SONAR | {"topic": "t"}}))
    assert [misfit.reason for misfit in misfits] == ["the grid has changed"]


@pytest.mark.parametrize("seed", range(4))
def test_after_any_corrections_the_map_is_the_one_that_its_ledger_gives(seed):
    rng, feed = np.random.default_rng(seed), []
    leeway = {"wind": {"speed": 3, "from": 0}, "leeway": "person_in_water"}
    settings = config(ledger=[300, 10**6][seed % 2], motion=DRIFT | leeway if seed > 1 else None, views=False)
    settings["estimators"]["s"]["sensors"]["diver"] |= {"never_worked": 0.2, "false_alarm": 0.1}
    for time in range(250):
        own_time, (x, y) = START + time - int(rng.exponential(15)), rng.normal(0, 8, 2).tolist()
        swim = {"x": 20 * np.sin(own_time / 40).item() + 50 * (time % 31 == 0), "y": y / 30, "time": own_time}
        choices = [
            ("sonar/a/boat", {"x": x, "y": y, "top": 50, "time": own_time}),
            ("diver/a/ana", {"x": x, "y": y, "detected": True, "time": own_time}),
            ("flow/a", {"east": x / 200, "time": own_time}),
            command(rng.choice(["withdraw", "confirm", "dismiss", "dismiss"]), str(rng.integers(time + 1))),
            command("withdraw", {"searcher": "ana", "from": own_time - 3, "to": own_time}),
        ]
        feed += [("diver/a/ana", swim, time), (*choices[rng.choice(5, p=[0.2, 0.1, 0.1, 0.55, 0.05])], time)]
    live = replay(settings, feed)
    rebuilt, _ = restarted(live, settings)
    maps = [result.engine.estimators["s"].snapshot("a").probability for result in (live, rebuilt)]
    np.testing.assert_allclose(*maps, rtol=1e-5, atol=1e-15)
    assert rebuilt.engine.estimate("s", "a")["next"] == approx(live.last("s/a")["next"])
    assert rebuilt.engine.estimate("s", "a")["success"] == approx(live.last("s/a")["success"])
