"""What state is it in now, and what happened when?"""

from stream.config.discrete import HmmConfig
from stream.errors import ConfigError
from stream.estimators.base import EstimatorContext
from stream.estimators.discrete.estimator import DiscreteEstimator


class HmmEstimator(DiscreteEstimator):
    def __init__(self, config: HmmConfig, place: EstimatorContext) -> None:
        if not config.has_moves:
            raise ConfigError(
                f"estimators.{place.name} does not say how its state changes: give `transitions`, or `step` and "
                "`dwell`, or let `beliefstream fit` learn them from history"
            )
        super().__init__(config, place)
