"""The online filter and decoder, a step for each reading."""

import numpy as np
import pytest
from pytest import approx

import stream
from tests.estimators.discrete import oracles
from tests.estimators.discrete.oracles import (
    gaussian_logs,
    hmm,
    path_of,
    probabilities,
    random_chain,
    sample_path,
    seconds,
)
from tests.support import replay


def simulate(seed, size, steps, sd, stay=0.8, density=0.6):
    rng = np.random.default_rng(seed)
    prior, matrix = random_chain(rng, size, stay, density)
    truth = sample_path(rng, prior, matrix, steps)
    return prior, matrix, truth, rng.normal(2.0 * truth, sd)


def run(config, values, **keys):
    return replay(config, [("in/a", value) for value in np.asarray(values).tolist()], **keys)


@pytest.mark.parametrize("size, density", [(1, 1), (2, 1), (5, 0.5), (17, 0.6), (40, 0.03), (20, 0)])
def test_a_wide_window_is_viterbi(size, density):
    prior, matrix, _, values = simulate(size, size, 600, 1.5, density=density)
    logs, result = gaussian_logs(values, size, 1.5), run(hmm(prior, matrix, window=600, publish="every"), values)
    segments, rows = result.on("e/a/segments"), result.on("e/a")
    assert path_of(segments).tolist() == oracles.best_path(prior, matrix, logs).tolist()
    assert all(each["exact"] and "break" not in each for each in segments)
    assert all(
        (seconds(each["start"]), seconds(each["end"])) == (each["first"] - 1, each["last"] - 1) for each in segments
    )
    assert np.allclose(
        [probabilities(row) for row in rows], oracles.filtered(prior, matrix, logs), rtol=1e-8, atol=1e-200
    )
    for steps in (1, 2, 77, 300):
        assert int(rows[steps - 1]["decoded"]) == oracles.best_path(prior, matrix, logs[:steps])[-1]


def survivors(prior, matrix, logs, window):
    """The decoder as the docs describe it, with whole paths. Gives the settled path after each step."""
    paths, scores, settled = [[] for _ in prior], oracles.log(prior), 0
    for step, row in enumerate(logs):
        reached = scores[:, None] + oracles.log(matrix) if step else np.diag(scores + 1e6) - 1e6
        origins = reached.argmax(axis=0)
        scores = (reached.max(axis=0) if step else scores) + row
        paths = [[*paths[origin], state] for state, origin in enumerate(origins)]
        while settled <= step:
            best = paths[scores.argmax()][settled]
            others = [state for state, path in enumerate(paths) if scores[state] > -np.inf and path[settled] != best]
            if others and step + 1 - settled <= window:
                break
            scores[others], settled = -np.inf, settled + 1
        yield paths[scores.argmax()], settled


@pytest.mark.parametrize("window", [1, 3, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_steps_are_settled_as_soon_as_the_paths_agree_or_the_window_fills(seed, window):
    prior, matrix, _, values = simulate(seed, 4, 150, 3)
    logs = gaussian_logs(values, 4, 3)
    model, told = stream.HMM(dict(enumerate(prior.tolist())), matrix, window=window), []
    for row, (path, settled) in zip(logs, survivors(prior, matrix, logs, window), strict=True):
        model.update(row)
        assert [int(state) for state in model.undecided] == path[settled:]
        told += [int(each.state) for each in model.take_segments() for _ in range(each.first, each.last + 1)]
        assert told == path[: len(told)] and len(set(path[len(told) : settled])) <= 1


@pytest.mark.parametrize("window", [1, 2, 8])
def test_a_short_window_is_legal_and_exact_where_it_says_so(window):
    exact = forced = 0
    for seed in range(25):
        prior, matrix, _, values = simulate(seed, 2 + seed % 5, 400, 2)
        logs, result = gaussian_logs(values, len(prior), 2), run(hmm(prior, matrix, 2, window=window), values)
        segments, true = result.on("e/a/segments"), np.r_[-1, oracles.best_path(prior, matrix, logs), -1]
        assert oracles.score(prior, matrix, logs, path_of(segments)) > -np.inf
        for each in segments:
            if each["exact"]:
                around = true[each["first"] - 1 : each["last"] + 2] == int(each["state"])
                assert around[1:-1].all() and not around[[0, -1]].any()
                exact += 1
        forced += result.counts["e", "forced"]
        assert probabilities(result.last("e/a")) == approx(oracles.filtered(prior, matrix, logs)[-1])
    assert forced and (exact or window == 1)


def test_a_forced_choice_that_proves_impossible_is_a_break():
    symbols = {"a": {"x": 0.2, "y": 0.7, "only_a": 0.1}, "b": {"x": 0.8, "y": 0.2}}
    model = stream.HMM(["a", "b"], np.eye(2), window=2, categorical=symbols)
    for symbol in ["x"] * 5 + ["only_a", "y"]:
        model.update(symbol)
    assert model.finish() == [("b", 1, 5, False, False), ("a", 6, 7, False, True)]


def test_a_state_dropped_for_good_comes_back_when_the_filter_insists():
    result = run(hmm([1, 0], [[0.99, 0.01], [0, 1]], 0.5, window=4), [0] * 5 + [2] * 10 + [0] * 100)
    assert [(each["state"], each.get("break")) for each in result.on("e/a/segments")] == [
        ("0", None),
        ("1", None),
        ("0", True),
    ]


def test_a_missing_value_is_a_step_without_evidence():
    matrix = np.array([[0.9, 0.1], [0.3, 0.7]])
    first, second = run(hmm([0.5, 0.5], matrix, publish="every"), [2.0, None]).on("e/a")
    assert probabilities(second) == approx(probabilities(first) @ matrix) and second["missing"] == ["v"]


def test_a_repeated_latest_value_is_no_step():
    config = hmm([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], evidence="latest")
    chatty, plain = run(config, [2, 2, 2, 0, 0, 2]), run(config, [2, 0, 2])
    assert probabilities(chatty.last("e/a")) == probabilities(plain.last("e/a"))
    assert (chatty.last("e/a")["readings"], chatty.last("e/a/segments")["last"]) == (6, 3)


def test_states_reported_at_ninety_percent_are_right_nine_times_in_ten():
    said, right = [], []
    for seed in range(12):
        prior, matrix, truth, values = simulate(seed, 3, 2500, 2)
        rows = run(hmm(prior, matrix, 2, publish="every"), values).on("e/a")
        said += [row["probability"] for row in rows]
        right += [int(row["state"]) == state for row, state in zip(rows, truth, strict=True)]
    said, right = np.array(said), np.array(right)
    for level in (0.6, 0.75, 0.9):
        near = abs(said - level) < 0.03
        assert near.sum() > 1000 and right[near].mean() == approx(level, abs=0.03)


def test_surprise_rises_when_the_model_stops_fitting():
    prior, matrix, _, values = simulate(0, 3, 1000, 1)
    values[700:] += np.random.default_rng(0).normal(0, 3, 300)
    surprise = [row["surprise"] for row in run(hmm(prior, matrix, 1, publish="every"), values).on("e/a")]
    assert max(surprise[:700]) < 0.5 and min(surprise[800:]) > 1


def test_detail_shows_the_open_segment_and_the_undecided_rest():
    result = run(hmm([0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]], 1), [-2, -2, -2, -2, 3, 2.5], finish=False)
    detail = result.engine.estimators["e"].detail("a")
    runs = [(each["state"], each["first"], each["last"]) for each in (detail["open"], *detail["undecided"])]
    assert runs == [("0", 1, 4), ("1", 5, 6)] and detail["steps"] == 6
    assert detail["inputs"]["v"].items() >= {"status": "held", "value": 2.5, "until": None}.items()


def test_an_expired_entity_settles_its_segment_and_gives_back_its_memory():
    prior, matrix, _, values = simulate(1, 4, 300, 2)
    feed = [(f"in/{n // 10}", value) for n, value in enumerate(values.tolist())]
    result = replay(hmm(prior, matrix, 2, expire="20s"), feed, batch=7, finish=False)
    result.add(result.engine.process([], tick=result.engine.clock + 60))
    assert all(len(path_of(result.on(f"e/{n}/segments"))) == 10 and result.last(f"e/{n}") is None for n in range(30))
    store = result.engine.estimators["e"]._store
    assert store.tally["live_runs"] == 0 and store.slots <= 4
