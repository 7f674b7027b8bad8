"""Where is it, and where do we look next?"""

from stream.estimators.search.estimator import SearchEstimator

__all__ = ["SearchEstimator"]
