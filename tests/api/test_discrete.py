import numpy as np
import pytest
from pytest import approx

import stream
from tests.estimators.discrete import oracles

ROLLS = (
    "315116246446644245311321631164152133625144543631656626566666651166453132651245636664631636663162326455236266666625151631"
    "222555441666566563564324364131513465146353411126414626253356366163666466232534413661661163252562462255265252266435353336"
    "233121625364414432335163243633665562466662632666612355245242"
)
GAUSSIAN = {state: {"mean": 2 * state, "sd": 1.5} for state in range(3)}


def test_the_casino_of_durbin_and_others():
    dice = {"fair": dict.fromkeys(range(1, 7), 1 / 6), "loaded": dict.fromkeys(range(1, 6), 0.1) | {6: 0.5}}
    casino = stream.HMM(list(dice), [[0.95, 0.05], [0.1, 0.9]], window=64, categorical=dice)
    for roll in ROLLS:
        casino.update(roll)
    loaded = [(each.first, each.last) for each in casino.finish() if each.state == "loaded" and each.exact]
    assert loaded == [(49, 66), (79, 112), (180, 192), (271, 289)]


@pytest.mark.parametrize("written", [float, np.float64, np.float32, int, str])
def test_a_number_may_come_in_any_form(written):
    rng = np.random.default_rng(0)
    (prior, matrix), values = oracles.random_chain(rng, 3, 0.5), rng.integers(-1, 6, 200)
    model = stream.HMM(dict(enumerate(prior)), matrix, gaussian=GAUSSIAN)
    states = [int(model.update(written(value))) for value in values]
    wanted = oracles.filtered(prior, matrix, oracles.gaussian_logs(values, 3, 1.5))
    assert states == wanted.argmax(axis=1).tolist() and list(model.probabilities.values()) == approx(wanted[-1])
    assert model.probability == approx(wanted[-1].max()) and model.readings == 200


@pytest.mark.parametrize(
    "likelihood, good, bad, cause",
    [
        ({"gaussian": GAUSSIAN}, 1.0, 9999.0, "standard deviations"),
        ({"gaussian": GAUSSIAN}, 1.0, "warm", "warm"),
        ({"gaussian": GAUSSIAN}, 1.0, {"a": 1}, "neither"),
        ({"categorical": {0: {"x": 1}, 1: {"y": 1}, 2: {"y": 1}}}, "y", "x", "impossible"),
        ({}, [0, -1, -2], [0, 1], "each of the 3 states"),
        ({}, [0, -1, -2], [0, 1, np.nan], "each of the 3 states"),
    ],
)
def test_a_bad_reading_raises_and_changes_nothing(likelihood, good, bad, cause):
    model = stream.Posterior(range(3), **likelihood)
    model.update(good)
    before = model.probabilities
    with pytest.raises(stream.BeliefstreamError, match=cause):
        model.update(bad)
    model.update(None)
    assert model.probabilities == approx(before) and model.readings == 2


def test_mistakes_in_the_model_are_named():
    with pytest.raises(stream.ConfigError, match="did you mean 'gaussian'"):
        stream.Posterior(range(3), gausian=GAUSSIAN)
    with pytest.raises(stream.ConfigError, match=r"sums to 0\.9"):
        stream.HMM("ab", [[0.9, 0], [0, 1]])


def test_before_any_reading_and_after_a_reset_it_is_the_prior():
    model = stream.HMM({"a": 0.3, "b": 0.7}, {"a": {"a": 1}, "b": {"a": 0.5, "b": 0.5}})
    for _ in range(2):
        assert (model.probabilities, model.decoded, model.undecided) == (approx({"a": 0.3, "b": 0.7}), "b", [])
        model.update([0, -9])
        model.reset()


def test_readings_may_follow_a_finish():
    model = stream.HMM("ab", [[0.9, 0.1], [0.1, 0.9]])
    segments = []
    for logs in ([0, -9], [-9, 0]):
        model.update(logs)
        model.update(logs)
        segments += model.finish() + model.finish()
    assert [each[:3] for each in segments] == [("a", 1, 2), ("b", 3, 4)]
