"""The simplest model that the driver takes, for others to adjust."""

import math

import numpy as np

from stream.inference.arrays import Floats
from stream.inference.moves import Moves, dense_moves
from stream.inference.online.memory import INPUT, RULES
from stream.inference.online.store import Model

_STILL = dense_moves(np.zeros((0, 0)))


def plain_model(prior: Floats, moves: Moves | None = None, inputs: int = 1) -> Model:
    """Steps at each reading, takes each as a new sample, and has no thresholds. Without moves it is a posterior."""
    rules, sources, states = np.zeros(1, RULES), np.zeros(inputs, INPUT), len(prior)
    rules["tracks"], rules["confidence"], rules["decide_at"], rules["moving"] = 1, 1, math.inf, moves is not None
    rules["first_state"] = -1
    sources["hold"], sources["first_column"], sources["end_column"] = math.inf, range(inputs), range(1, inputs + 1)
    nothing = np.zeros((inputs, states))
    return Model(rules, sources, prior, np.arange(states), np.full(states, math.inf), nothing, nothing, moves or _STILL)
