"""The simplest model that the driver takes, for others to adjust."""

import math

import numpy as np

from stream.estimators.discrete.online.records import ALERT_RULE, INPUT, RULES, blank
from stream.estimators.discrete.online.table import OnlineModel
from stream.inference.arrays import Floats
from stream.inference.chains.transitions import Transitions, dense_transitions

_STILL = dense_transitions(np.zeros((0, 0)))


def plain_model(prior: Floats, moves: Transitions | None = None, inputs: int = 1) -> OnlineModel:
    """Steps at each reading, takes each as a new sample, and has no thresholds. Without moves it is a posterior."""
    rules, sources, states = blank(1, RULES), blank(inputs, INPUT), len(prior)
    rules["moving"], sources["first_column"], sources["end_column"] = (
        moves is not None,
        range(inputs),
        range(1, inputs + 1),
    )
    return OnlineModel(
        rules,
        sources,
        prior,
        owner=np.arange(states),
        thresholds=np.full(states, math.inf),
        silence=np.zeros((inputs, states)),
        entropy=np.zeros((inputs, states)),
        moves=moves or _STILL,
        phases=np.zeros(states, np.int64),
        alert_rules=blank(0, ALERT_RULE),
        alert_states=np.zeros((0, states), np.bool_),
        age_groups=np.zeros(0, np.int64),
        horizons=np.zeros(0),
        survival=np.zeros((0, 0)),
        learner=np.zeros(0, np.uint8),
        clock_table=np.zeros((inputs, 0, 0)),
        zone=np.zeros((2, 0), np.int64),
    )
