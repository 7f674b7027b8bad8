"""Builds an estimator of the kind that its config names, importing only the kinds in use."""

from importlib import import_module

from stream.config.source import EstimatorConfig
from stream.estimators.base import Estimator, Place

_CLASSES = {"posterior": "PosteriorEstimator", "hmm": "HmmEstimator", "search": "SearchEstimator"}


def build_estimator(config: EstimatorConfig, place: Place) -> Estimator:
    kind = getattr(import_module(f"stream.estimators.{config.kind}"), _CLASSES[config.kind])
    estimator: Estimator = kind(config, place)
    return estimator
