import numpy as np
import pandas
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM, PoissonHMM
from threadpoolctl import threadpool_limits

import stream
from tests.support import replay


def chain(rng, states, steps, leave=0.05):
    return np.cumsum((rng.random(steps) < leave) * rng.integers(1, states, steps)) % states


def decoded(model, data):
    return stream.viterbi(*stream.model_arrays(model, data))[0]


@pytest.mark.parametrize("kind", ["categorical", "poisson", "diag", "full", "spherical", "tied"])
def test_a_converted_hmmlearn_model_decodes_the_same(kind):
    rng = np.random.default_rng(1)
    path = chain(rng, 3, 600)
    if kind == "categorical":
        peer, data = CategoricalHMM(3, random_state=0), (path + rng.integers(0, 3, 600))[:, None]
    elif kind == "poisson":
        peer, data = PoissonHMM(3, random_state=0), rng.poisson(1 + np.outer(path, [2, 5]))
    else:
        peer = GaussianHMM(3, kind, random_state=0)
        data = path[:, None] + rng.normal(size=(600, 2)) @ [[1, 0.7], [0, 0.7]]
    with threadpool_limits(1):
        model = stream.from_hmmlearn(peer.fit(data))
    smoothed, log_likelihood = stream.smooth(*stream.model_arrays(model, data))
    assert smoothed == pytest.approx(peer.predict_proba(data), abs=1e-9)
    assert log_likelihood == pytest.approx(peer.score(data))
    rows = [("readings/a", {"x": row[0], "x0": row[0], "x1": row[-1]}) for row in data.tolist()]
    segments = replay({"estimators": {"h": model | {"window": 1000}}}, rows).on("h/a/segments")
    assert [int(s["state"]) for s in segments for _ in range(s["first"], s["last"] + 1)] == peer.predict(data).tolist()


def test_labels_give_back_the_model_that_made_them():
    rng = np.random.default_rng(2)
    path = chain(rng, 2, 4000)
    data = {
        "level": 101_325 + 1.5 * path + rng.normal(size=4000),
        "count": rng.poisson(8 + 2 * path),
        "size": rng.lognormal(0.5 * path),
        "door": np.where(rng.random(4000) < 0.2 + 0.3 * path, "OPEN", "shut"),
    }
    model = stream.fit(data, ["a", "b"], labels=np.array(["A", "B"])[path])
    inputs = model["inputs"]
    assert [list(one) for one in inputs.values()] == [["gaussian"], ["poisson"], ["lognormal"], ["categorical"]]
    assert inputs["level"]["gaussian"]["b"] == pytest.approx({"mean": 101_326.5, "sd": 1}, abs=0.1)
    assert inputs["door"]["categorical"]["b"]["open"] == pytest.approx(0.5, abs=0.04)
    assert model["transitions"]["a"]["b"] == pytest.approx(0.05, abs=0.015) and "confidence" not in model


def gaps_by_band(model, data, path):
    """How far the published probability is above the share that came true, from 50%, 70%, 85% and 95% up."""
    feed = [("readings/a", x) for x in data.tolist()]
    estimates = replay({"estimators": {"h": model | {"publish": "every"}}}, feed).on("h/a")
    stated = np.array([estimate["probability"] for estimate in estimates])
    right = np.array([int(estimate["state"]) for estimate in estimates]) == path
    bands = np.digitize(stated, [0.7, 0.85, 0.95])
    return np.bincount(bands, stated - right) / np.bincount(bands)


@pytest.mark.parametrize("lasting", [1, 30])
def test_ninety_percent_means_ninety_percent_on_later_data(lasting):
    rng = np.random.default_rng(3)
    path = chain(rng, 2, 50_000, leave=0.02)
    errors = np.convolve(rng.normal(size=49_999 + lasting), np.ones(lasting) / lasting**0.5, "valid")
    data = 2 * path + errors
    model = stream.fit(data[:16_000], 2, labels=path[:16_000], inputs={"x": {"gaussian": {}}})
    gaps = gaps_by_band(model, data[16_000:], path[16_000:])
    assert (np.abs(gaps) < [0.06, 0.06, 0.03, 0.02]).all(), gaps
    if lasting > 1:
        naive = model | {"confidence": 1, "inputs": {"x": model["inputs"]["x"] | {"weight": 1}}}
        assert gaps_by_band(naive, data[16_000:], path[16_000:])[2] > 0.15


def test_a_rate_is_added_where_the_level_drifts():
    rng = np.random.default_rng(4)
    path = chain(rng, 2, 3000, leave=0.02)
    level, times = np.cumsum(2 * path - 1 + rng.normal(size=3000)), 60.0 * np.arange(3000)
    model = stream.fit(level[:2000], 2, labels=path[:2000], times=times[:2000])
    filtered, _ = stream.forward(*stream.model_arrays(model, level[2000:] + 50, times=times[2000:]))
    assert np.mean(filtered.argmax(axis=1) == path[2000:]) > 0.88


def test_correlated_inputs_are_modelled_together():
    rng = np.random.default_rng(5)
    path = chain(rng, 2, 3000)
    data = 5 * rng.normal(size=(3000, 1)) + np.c_[path, -path] + 0.5 * rng.normal(size=(3000, 2))
    model = stream.fit(data[:2000], 2, labels=path[:2000])
    assert {"logistic"} <= model["inputs"]["x0"].keys() & model["inputs"]["x1"].keys()
    assert np.mean(decoded(model, data[2000:]) == path[2000:]) > 0.97


def test_a_few_scattered_labels_still_give_the_transitions():
    rng = np.random.default_rng(6)
    path = chain(rng, 2, 5000)
    labels = np.where(np.arange(5000) % 25 == 0, path, np.nan)
    model = stream.fit(3 * path + rng.normal(size=5000), 2, labels=labels)
    assert model["transitions"]["0"]["1"] == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "lognormal"])
def test_without_labels_states_rise_and_the_family_is_found(family):
    rng = np.random.default_rng(7)
    path = chain(rng, 3, 3000)
    draw = {"gaussian": rng.normal(3.0 * path), "poisson": rng.poisson(5**path), "lognormal": rng.lognormal(2.5 * path)}
    model = stream.fit(draw[family], ["low", "mid", "high"], starts=4)
    assert list(model["inputs"]["x"]) == [family] and np.mean(decoded(model, draw[family]) == path) > 0.97


def test_a_refit_keeps_the_names_and_what_is_forbidden():
    rng = np.random.default_rng(8)
    path = np.cumsum(rng.random(3000) < 0.05) % 3
    data = np.array([0, 8, 4])[path] + rng.normal(size=3000)
    moves = {"a": {"a": 0.5, "b": 0.5}, "b": {"b": 0.5, "c": 0.5}, "c": {"c": 0.5, "a": 0.5}}
    rough = {"gaussian": {state: {"mean": mean, "sd": 2} for state, mean in zip("abc", (1, 7, 3), strict=True)}}
    model = stream.fit(data, ["a", "b", "c"], transitions=moves, inputs={"x": rough}, starts=3)
    assert [set(row) for row in model["transitions"].values()] == [set(row) for row in moves.values()]
    assert np.mean(decoded(model, data) == path) > 0.98


def test_baum_welch_finds_the_loaded_die():
    rng = np.random.default_rng(9)
    path = chain(rng, 2, 6000, leave=0.03)
    rolls = np.where((path == 1) & (rng.random(6000) < 0.5), 6, rng.integers(1, 7, 6000))
    rows = stream.fit(rolls, ["fair", "loaded"], starts=4)["inputs"]["x"]["categorical"]
    assert (rows["fair"]["6"], rows["loaded"]["6"]) == pytest.approx((1 / 6, 7 / 12), abs=0.04)


@pytest.mark.parametrize("labelled", [True, False])
def test_awkward_columns_and_a_state_never_seen_give_a_config_that_reads_anything(labelled):
    rng = np.random.default_rng(10)
    path = chain(rng, 2, 300, leave=0.1)
    level = 4 * path + rng.normal(size=300)
    level[[50, 200]] = 65535
    data = {"level": level, "stuck": np.full(300, 21.5), "zero": np.zeros(300), "rare": [1.5] + [None] * 299}
    model = stream.fit(data, 3, labels=path if labelled else None, times=np.arange(300.0), starts=2)
    later = [("readings/a", {"level": 4.2, "stuck": 25.25, "zero": 0.5, "rare": 3})] * 3
    result = replay({"estimators": {"h": model}}, [*later, ("readings/a", {"level": 65535})])
    assert [one.code for one in result.rejections] == ["out_of_range"] and result.last("h/a")["state"] != "0"


def test_a_data_frame_with_dates_and_blanks():
    rng = np.random.default_rng(11)
    path = chain(rng, 2, 400)
    frame = pandas.DataFrame({"at": pandas.date_range("2026-01-01", periods=400, freq="1min", tz="Europe/Paris")})
    frame["power"], frame["truth"] = 100.0 * path + rng.normal(size=400), pandas.array(path, "Int64")
    frame.loc[5, "power"], frame.loc[300:, "truth"] = np.nan, pandas.NA
    model = stream.fit(frame, 2, labels="truth", times="at", step="1min")
    smoothed, _ = stream.smooth(*stream.model_arrays(model, frame, times="at"))
    assert list(model["inputs"]) == ["power"] and np.mean(smoothed.argmax(axis=1) == path) > 0.99


def test_a_chosen_family_copes_with_values_beyond_those_seen():
    rng = np.random.default_rng(12)
    path = chain(rng, 2, 2000)
    skewed = np.maximum(rng.lognormal(0.5 + 3 * path).round(1), 0.1)
    clumped = rng.normal(path + 10 * rng.integers(0, 2, 2000), 0.3 + 0.3 * path)
    model = stream.fit({"skewed": skewed, "clumped": clumped}, 2, labels=path)
    for one in model, stream.fit({"skewed": skewed, "clumped": clumped}, 2, labels=path, inputs=model["inputs"]):
        _, _, logs = stream.model_arrays(one, {"skewed": [0, None], "clumped": [None, 40]})
        assert logs[0, 0] > logs[0, 1] and logs[1, 0] == pytest.approx(logs[1, 1])


@pytest.mark.parametrize("size", [1e-200, 1e-30, 1e140])
@pytest.mark.parametrize("labelled", [True, False])
def test_values_of_any_size_give_a_config_that_reads_them(size, labelled):
    rng = np.random.default_rng(13)
    path = chain(rng, 2, 200, leave=0.1)
    data = size * (5 * path + rng.normal(size=200))
    model = stream.fit(data, 2, labels=path if labelled else None, times=np.arange(200.0), starts=2)
    found = stream.viterbi(*stream.model_arrays(model, data, times=np.arange(200.0)))[0]
    assert len(found) == 200 and (size < 1e-140 or np.mean(found == path) > 0.97)


def test_labels_tell_a_rare_state_from_an_error_code():
    rng = np.random.default_rng(14)
    heating = np.arange(1000) % 200 < 6
    model = stream.fit(np.where(heating, 2000, rng.normal(2, 0.3, 1000)), 2, labels=heating.astype(int))
    assert decoded(model, [2, 2, 2000, 2000]).tolist() == [0, 0, 1, 1]
    path = chain(rng, 2, 400)
    coarse = np.where(np.arange(400) % 50 == 7, 65535, np.round(5 * path + rng.normal(size=400)))
    assert stream.fit(coarse, 2, labels=path)["inputs"]["x"]["range"][1] < 1000


def test_a_family_that_rules_out_most_values_is_refused():
    with pytest.raises(stream.BeliefstreamError, match=r"poisson rules out 30 of its 40 values, such as 0\.25"):
        stream.fit(np.arange(40) / 4, 2, inputs={"x": {"poisson": {}}})


@pytest.mark.parametrize("share_on", [0.2, 0.8])
def test_without_labels_off_comes_before_on_whichever_is_commoner(share_on):
    on = np.arange(600) % 100 < 100 * share_on
    rows = stream.fit(np.where(on, "on", "off"), ["idle", "busy"], starts=2)["inputs"]["x"]["categorical"]
    assert rows["busy"]["on"] > 0.95 and rows["idle"]["off"] > 0.95


@pytest.mark.parametrize("steps_a_stay, weight", [(8, 6), (300, None)])
def test_without_labels_a_stepped_model_finds_states_of_any_length(steps_a_stay, weight):
    path, times = np.arange(1800) // steps_a_stay % 2, 10.0 * np.arange(1800)
    data = 4 * path + np.random.default_rng(15).normal(size=1800)
    model = stream.fit(data, 2, times=times, step="10s", starts=2)
    found = stream.viterbi(*stream.model_arrays(model, data, times=times))[0]
    assert np.mean(found == path[: len(found)]) > 0.98 and model["inputs"]["x"].get("weight") == weight
