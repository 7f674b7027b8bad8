"""What the log says about rejections, loss, downtime and inputs that stay silent."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

import structlog

from stream.config.root import Config
from stream.estimators.base import Estimator
from stream.estimators.output import Output
from stream.logs import Sparingly
from stream.mqtt.codec import Batch
from stream.mqtt.losses import log_forgotten_session, log_loss
from stream.mqtt.redelivery import Sifted
from stream.readings.commands import command_root
from stream.readings.messages import Message
from stream.readings.topics import FilterTree, TopicPattern
from stream.readings.unheard import Unheard
from stream.service.stats import Stats

log = structlog.get_logger()

_UNHEARD_SHOWN = 20
_TOPIC_SHOWN = 500
_TOPICS_SAMPLED = 100
_MISTIMED = {"late": "readings came late", "bad_clock": "readings have a wrong time, and count at their arrival"}
_MISTIMED_APART = 3600


class Reports:
    """Counts each such thing, and logs it no more often than is of use."""

    def __init__(self, stats: Stats) -> None:
        self.stats = stats
        self._sparingly, self._seldom = Sparingly(), Sparingly(_MISTIMED_APART)
        self._sampling, self._inputs = Sparingly(1), FilterTree[tuple[str, str]]()
        self._inputs_of: Config | None = None

    def output(self, out: Output) -> None:
        self.stats.events.update(out.counts)
        for (estimator, event), times in out.counts.items():
            if event in _MISTIMED and (count := self._seldom.count((estimator, event), times)):
                hint = "if it goes on, check the device's clock, and `timezone` for times that name no zone"
                log.warning(_MISTIMED[event], estimator=estimator, count=count, hint=hint)
            elif event == "lost" and (count := self._sparingly.count((estimator, event), times)):
                log.warning(
                    "a gap in a gateway's sequence numbers shows lost messages", estimator=estimator, lost=count
                )
        for each in out.rejections:
            key = each.estimator or "", each.code
            self.stats.rejections[key] += 1
            if count := self._sparingly.count(key):
                log.warning("rejected", estimator=each.estimator, topic=each.topic, reason=each.reason, count=count)

    def guarded(self, callback: Callable[..., None], *arguments: Any) -> None:
        """A fault in an integration must not stop the readings."""
        try:
            callback(*arguments)
        except Exception:
            self.stats.faults += 1
            if count := self._sparingly.count("integration"):
                log.exception("a fault in an integration", count=count)

    def loss(self, sifted: Sifted) -> None:
        self.stats.lost += sifted.dropped
        self.stats.uncertain += sifted.uncertain
        self.stats.sessions_lost += sifted.rolled_back
        log_loss(sifted, self._sparingly)

    def unqueued(self, config: Config, batch: Batch) -> None:
        """Says once for each input that it comes at QoS 0. It looks at a sample, since this may be every batch."""
        if not self._sampling.count("unqueued"):
            return
        if self._inputs_of is not config:
            self._inputs_of, self._inputs = config, FilterTree()
            for estimator, each in config.estimators.items():
                for name, source in each.sources().items():
                    self._inputs.add(TopicPattern(source.topic or "").levels, (estimator, name))
        pairs = zip(batch.messages, batch.packet_ids, strict=True)
        topics = {message.topic for message, packet_id in pairs if not (packet_id or message.retained)}
        for topic in islice(topics, _TOPICS_SAMPLED):
            if inputs := sorted(set(self._inputs.overlapping(topic.split("/"))) - self.stats.at_qos_0):
                self.stats.at_qos_0.update(inputs)
                hint = "publish at QoS 1 if the device can; else have the broker queue them: `queue_qos0_messages true`"
                named = [f"{estimator}.{name}" for estimator, name in inputs[:_UNHEARD_SHOWN]]
                event = "readings come at QoS 0, so those sent while the service is stopped are lost unseen"
                log.warning(event, inputs=named, topic=topic[:_TOPIC_SHOWN], hint=hint)

    def forgotten(self) -> None:
        self.stats.sessions_lost += 1
        log_forgotten_session()

    def moved(self, before: str) -> None:
        self.stats.sessions_lost += 1
        hint = "whatever was queued for the old session is lost"
        log.warning("the broker or the client id has changed", before=before, hint=hint)

    def commands(self, messages: Iterable[Message], prefix: str) -> None:
        """So that a belief that was reset can be traced."""
        subtree = command_root(prefix)
        for message in [each for each in messages if each.topic.startswith(subtree) and not each.retained]:
            log.info("command received", topic=message.topic[:_TOPIC_SHOWN])

    def downtime(self, config: Config, estimators: Mapping[str, Estimator], away: float) -> None:
        unplaced = [
            name
            for name, each in config.estimators.items()
            if getattr(each, "step", None)
            and estimators[name].entities
            and not all(source.time_paths() for source in each.sources().values())
        ]
        if unplaced and away > 0:
            log.warning(
                "the downtime counts as missing",
                seconds=round(away, 1),
                estimators=unplaced,
                hint="a backlog with no times of its own cannot be placed in time; `time` on the inputs mends that",
            )

    def unheard(self, silent: list[Unheard]) -> None:
        for each in silent[:_UNHEARD_SHOWN]:
            log.warning("nothing has matched this input", **{k: v for k, v in asdict(each).items() if v})
        if more := silent[_UNHEARD_SHOWN:]:
            log.warning("nothing has matched more inputs", inputs=len(more))
