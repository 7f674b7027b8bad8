"""Builds an estimator of the kind that its config names, importing only the kinds in use."""

from importlib import import_module

from stream.config.source import EstimatorConfig
from stream.estimators.base import Estimator, EstimatorContext

_CLASSES = {
    "posterior": ("discrete.posterior", "PosteriorEstimator"),
    "hmm": ("discrete.hmm", "HmmEstimator"),
    "search": ("search", "SearchEstimator"),
}


def build_estimator(config: EstimatorConfig, place: EstimatorContext) -> Estimator:
    module, name = _CLASSES[config.kind]
    kind = getattr(import_module(f"stream.estimators.{module}"), name)
    estimator: Estimator = kind(config, place)
    return estimator
