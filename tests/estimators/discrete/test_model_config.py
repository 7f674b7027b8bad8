import numpy as np
import pytest
from pytest import approx

from stream import ConfigError, Engine, parse_config
from tests.examples import LOT, OVEN, PRESS, config_of


@pytest.mark.parametrize(
    "estimator, cause",
    [
        (LOT | {"evidence": None}, "a posterior needs `evidence`"),
        (LOT | {"states": {"good": 0.7, "bad": 0.2}}, r"states: .*sums to 0\.9"),
        (LOT | {"states": ["good", "bad", "good"]}, "listed twice"),
        (LOT | {"states": []}, "at least one state"),
        (LOT | {"threshold": 0.3}, r"whose threshold it is: \{good: 0\.3\}"),
        (LOT | {"threshold": {"god": 0.3}}, "did you mean 'good'"),
        (LOT | {"threshold": {"good": 0.3}, "hysteresis": 0.3}, "would never end"),
        (PRESS | {"transitions": {"idle": {"idle": 1}}}, "nothing is given for the state 'warm'"),
        (PRESS | {"transitions": None}, "does not say how its state changes"),
        (PRESS | {"dwell": OVEN["dwell"]}, "either `transitions`"),
        (OVEN | {"step": None}, "needs `step`"),
        (OVEN | {"step": "25s"}, "dwell.warm: 12s is shorter than the step"),
        (OVEN | {"dwell": {"idle": "1h"}}, "nothing is given for the state 'warm'"),
        (OVEN | {"dwell": OVEN["dwell"] | {"warm": {"mean": "1h"}}}, "dwell.warm.sd: this is required"),
        (OVEN | {"dwell": OVEN["dwell"] | {"warm": {"mean": "9w", "sd": "1d"}}}, "use a longer step"),
        (OVEN | {"next": {"idle": ["idle"]}}, "`dwell` says how long"),
        (OVEN | {"next": {"run": []}}, "never ends and takes no dwell"),
    ],
)
def test_mistakes_are_named(estimator, cause):
    with pytest.raises(ConfigError, match=cause):
        Engine(parse_config(config_of(estimator)))


def test_dwell_and_next_make_the_matrix():
    keys = {"dwell": {"idle": "20s", "warm": "8s"}, "next": {"warm": {"idle": 1, "run": 3}, "run": []}}
    matrix = parse_config(config_of(OVEN | keys)).estimators["e"].matrix()
    assert matrix == approx(np.array([[0.9, 0.05, 0.05], [1 / 16, 0.75, 3 / 16], [0, 0, 1]]))
