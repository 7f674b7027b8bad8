"""The service's counters as Prometheus metrics. They are read at a scrape, so a message pays nothing for them."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from stream.dashboard.listing import summary
from stream.service.service import Service
from stream.service.stats import Histogram
from stream.store.history.schema import NO_DATA

# Each is the metric's name, its name in the service's stats, and its help.
_COUNTERS = (
    ("messages", "messages", "Messages taken from the broker"),
    ("batches", "batches", "Batches committed"),
    ("publications", "published", "Messages published"),
    ("redeliveries", "redeliveries", "Messages that the broker sent again, and that were not counted again"),
    ("uncertain_redeliveries", "uncertain", "Messages dropped as resends that may have been real repeats"),
    ("suspected_lost", "lost", "Messages that the broker dropped, as far as gaps in its packet ids show"),
    ("sessions_lost", "sessions_lost", "Times that the broker had forgotten the session, or rolled it back"),
    ("connections", "connections", "Connections made to the broker"),
    ("broker_refusals", "refused", "Publications and subscriptions that the broker would not take"),
    ("store_errors", "store_errors", "Writes to the store that failed"),
    ("reloads", "reloads", "Configs that were reloaded"),
    ("failed_reloads", "failed_reloads", "Configs that were refused at a reload"),
    ("faults", "faults", "Internal errors, each with a traceback in the log"),
)
_GAUGES = (
    ("waiting_messages", "waiting", "Messages received and not yet committed"),
    ("undelivered_segments", "undelivered", "Segments that the broker has not yet acknowledged"),
    ("set_aside_entities", "set_aside", "Stored entities that no longer fit the config"),
    ("store_bytes", "store_bytes", "The size of the store"),
    ("last_message_timestamp_seconds", "last_message", "When the last message arrived, or 0"),
)
_FLEET = (
    ("entities", "total", "Entities held"),
    ("stale_entities", "stale", "Entities whose estimate nothing informs"),
    ("learning_entities", "learning", "Entities whose numbers are not yet to be trusted"),
    ("alerting_entities", "alerts", "Entities with an open alert"),
)
_EVENTS = (
    ("readings", "readings", "Readings accepted"),
    ("duplicates", "duplicates", "Readings dropped as repeats"),
    ("late", "late", "Readings that came after their time had been passed"),
    ("bad_clock", "bad_clock", "Readings whose own time was implausible"),
    ("no_field", "no_field", "Records on an input's topic that held none of its fields"),
    ("forced_decodes", "forced", "Steps settled because the window was full, not because the paths agreed"),
    ("expired", "expired", "Entities removed for being idle"),
)


def registry_for(service: Service) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ServiceCollector(service))
    ProcessCollector(namespace="beliefstream", registry=registry)
    return registry


class _ServiceCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        stats, estimators = self._service.stats, self._service.engine.estimators
        yield GaugeMetricFamily("beliefstream_ready", "1 while connected and subscribed", self._service.ready)
        for name, field, meaning in _COUNTERS:
            yield CounterMetricFamily(f"beliefstream_{name}", meaning, getattr(stats, field))
        for name, field, meaning in _GAUGES:
            yield GaugeMetricFamily(f"beliefstream_{name}", meaning, getattr(stats, field))
        yield _histogram("batch", "From a batch's first arrival to its publication, for each message", stats.latency)
        yield _histogram("commit", "Writing a batch to the store", stats.commit)

        yield GaugeMetricFamily("beliefstream_history_bytes", "History's part of the store", self._service.history.size)
        yield GaugeMetricFamily("beliefstream_history_damaged", "1 if its tables fail", self._service.history_damaged)

        # A scrape does not wait for an estimator that has a thread of its own, so that is only counted.
        engine = self._service.engine
        fleets: dict[str, dict[str, Any]] = {
            name: {"total": len(each.entities)} if name in engine.workers else summary(each.overview())
            for name, each in estimators.items()
        }
        yield GaugeMetricFamily("beliefstream_stopped_estimators", "Estimators whose timers fail", len(engine.stopped))
        for name, key, meaning in _FLEET:
            gauge = GaugeMetricFamily(f"beliefstream_{name}", meaning, labels=["estimator"])
            for each, fleet in fleets.items():
                gauge.add_metric([each], fleet.get(key, 0))
            yield gauge
        meaning = f"Entities in each state; a stale one counts as {NO_DATA}"
        by_state = GaugeMetricFamily("beliefstream_entities_by_state", meaning, labels=["estimator", "state"])
        for each, fleet in fleets.items():
            for state, number in (fleet["states"] | {NO_DATA: fleet["stale"]}).items() if fleet.get("states") else ():
                by_state.add_metric([each, state], number)
        yield by_state
        for name, event, meaning in _EVENTS:
            family = CounterMetricFamily(f"beliefstream_{name}", meaning, labels=["estimator"])
            for each in estimators:
                family.add_metric([each], stats.events[each, event])
            yield family
        rejections = CounterMetricFamily("beliefstream_rejections", "Rejections", labels=["estimator", "reason"])
        for labels, count in stats.rejections.items():
            rejections.add_metric(labels, count)
        yield rejections


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    buckets = list(zip([*map(str, histogram.bounds), "+Inf"], accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(f"beliefstream_{name}_seconds", meaning, buckets, histogram.total)
