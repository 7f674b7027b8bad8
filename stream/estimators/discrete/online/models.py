"""The simplest model that the driver takes, for others to adjust."""

import math

import numpy as np

from stream.estimators.discrete.online.memory import INPUT, RULES
from stream.estimators.discrete.online.table import OnlineModel
from stream.inference.arrays import Floats
from stream.inference.chains.transitions import Transitions, dense_transitions

_STILL = dense_transitions(np.zeros((0, 0)))


def plain_model(prior: Floats, moves: Transitions | None = None, inputs: int = 1) -> OnlineModel:
    """Steps at each reading, takes each as a new sample, and has no thresholds. Without moves it is a posterior."""
    rules, sources, states = np.zeros(1, RULES), np.zeros(inputs, INPUT), len(prior)
    rules["tracks"], rules["confidence"], rules["decide_at"], rules["moving"] = 1, 1, math.inf, moves is not None
    rules["first_state"] = -1
    sources["hold"], sources["first_column"], sources["end_column"] = math.inf, range(inputs), range(1, inputs + 1)
    nothing = np.zeros((inputs, states))
    return OnlineModel(
        rules, sources, prior, np.arange(states), np.full(states, math.inf), nothing, nothing, moves or _STILL
    )
