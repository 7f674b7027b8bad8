"""What `fit` has learned, before it is written as a config."""

from collections.abc import Callable
from dataclasses import dataclass, field

from stream.inference.arrays import Floats, Ints
from stream.learning.features import LearnedFeature

Progress = Callable[[str, float], None]
"""Told what is being done, and the share that is."""


@dataclass(frozen=True)
class FittedModel:
    """An estimator's numbers."""

    prior: Floats
    matrix: Floats
    path: Ints
    """Each step's state, as labelled or as inferred."""
    inputs: list[LearnedFeature]
    weights: dict[str, float] | None = None
    """By input. None if nothing was learned about them."""
    confidence: float = 1.0
    notes: list[str] = field(default_factory=list)
    entities: dict[str, list[LearnedFeature]] = field(default_factory=dict)
    """The inputs of those that have likelihoods of their own."""
