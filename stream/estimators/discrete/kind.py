"""The registration of `posterior` and `hmm`, which share one estimator."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream.config.discrete import DiscreteConfig, HmmConfig, PosteriorConfig
from stream.errors import ConfigError
from stream.estimators.base import Estimator, EstimatorContext
from stream.estimators.discrete.description import describe
from stream.estimators.kinds import Findings, Headline, Kind

_LISTS_OF_INPUTS = ("offline", "quiet", "rejecting")
_FLAGS = ("stale", "learning")


class DiscreteKind(Kind[DiscreteConfig]):
    """What the kinds with named states have in common."""

    def build(self, context: EstimatorContext) -> Estimator:
        from stream.estimators.discrete.estimator import DiscreteEstimator

        return DiscreteEstimator(self.config, context)

    def describe(self) -> Iterator[str]:
        return describe(self.config)

    @staticmethod
    def headline(estimate: Mapping[str, Any]) -> Headline | None:
        if "state" not in estimate or "probability" not in estimate:
            return None
        notes = ["decided"] * (estimate.get("decision") == estimate["state"])
        notes += [flag for flag in _FLAGS if estimate.get(flag)]
        notes += [f"{key}: {', '.join(estimate[key])}" for key in _LISTS_OF_INPUTS if estimate.get(key)]
        return Headline(str(estimate["state"]) + f" ({'; '.join(notes)})" * bool(notes), float(estimate["probability"]))

    def check(self, context: EstimatorContext, now: float) -> Findings:
        from stream.estimators.discrete.warnings import left_to_fit, warnings_for

        if unfinished := left_to_fit(self.config):
            return Findings([], unfinished)
        self.build(context)
        return Findings([], warnings_for(self.config))

    def warm_up(self) -> None:
        from stream.estimators.discrete.warmup import warm_up

        warm_up(self.config)


class PosteriorKind(DiscreteKind):
    """Which of these fixed explanations is true? It is the chain that does not move."""

    config_model = PosteriorConfig


class HmmKind(DiscreteKind):
    """What state is it in now, and what happened when?"""

    config_model = HmmConfig

    def build(self, context: EstimatorContext) -> Estimator:
        assert isinstance(self.config, HmmConfig)
        if self.config.learn:
            from stream.estimators.discrete.learner.estimator import LearningEstimator

            return LearningEstimator(self.config, context)
        if not self.config.has_moves:
            raise ConfigError(
                f"estimators.{context.name} does not say how its state changes: give `transitions`, or `step` and "
                "`dwell`, or `learn: true`, or let `beliefstream fit` learn them from history"
            )
        from stream.estimators.discrete.hmm import HmmEstimator

        return HmmEstimator(self.config, context)
