"""Which of these fixed explanations is true?"""

from stream.estimators.discrete.estimator import DiscreteEstimator


class PosteriorEstimator(DiscreteEstimator):
    """The chain that does not move."""
