"""The registration of `search`."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from stream.config.search import SearchConfig
from stream.estimators.base import EstimatorContext
from stream.estimators.kinds import Findings, Headline, Kind
from stream.estimators.search.description import describe, describe_point

if TYPE_CHECKING:
    from stream.estimators.search.estimator import SearchEstimator


class SearchKind(Kind[SearchConfig]):
    """Where is it, and where do we look next?"""

    config_model = SearchConfig
    slow = True
    views = ("map", "regions", "areas", "routes")
    pools_devices = True
    needs = "no x and y, or lat and lon; `position` can name other fields"

    def build(self, context: EstimatorContext) -> "SearchEstimator":
        from stream.estimators.search.estimator import SearchEstimator

        return SearchEstimator(self.config, context)

    def describe(self) -> Iterator[str]:
        return describe(self.config)

    @staticmethod
    def headline(estimate: Mapping[str, Any]) -> Headline | None:
        if "peak" not in estimate:
            return None
        peak = describe_point(estimate["peak"]) if estimate["peak"] else "a place beyond the map"
        answer = f"found at {peak}" if estimate.get("found") else f"peak {peak}; searched"
        answer = answer if estimate["peak"] or estimate.get("found") else "beyond the map; searched"
        return Headline(answer, float(estimate["success"]), "Success")

    def check(self, context: EstimatorContext, now: float) -> Findings:
        from stream.estimators.search.drift.detail import forecast_findings
        from stream.estimators.search.warnings import describe_prior, search_warnings

        estimator = self.build(context)
        prior, drift = estimator.snapshot(""), estimator.prior().drift
        notes, warnings = forecast_findings(drift, now) if drift else ([], [])
        return Findings([describe_prior(prior), *notes], [*search_warnings(self.config, prior, now), *warnings])

    def warm_up(self) -> None:
        from stream.estimators.search.warmup import warm_up

        warm_up(self.config)
