"""A sample of each topic's messages, in bounded memory however busy the broker is."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import orjson

from stream.config.limits import Limits
from stream.config.source import SPARKPLUG, SPARKPLUG_STATUS, Source
from stream.errors import UnreadableError
from stream.estimators.output import Output
from stream.readings.formats.sparkplug import SparkplugHost
from stream.readings.messages import Message
from stream.readings.payloads import parse_payload

MOST_TOPICS = 10_000
MOST_BYTES = 24_000_000
LARGEST_PAYLOAD = 256_000
_LONGEST_TOPIC = 256
_OVERHEAD = 200
"""What a message takes in memory beside its payload, in bytes."""
_NOT_READINGS = re.compile(
    r"\$|cmnd/|zigbee2mqtt/bridge/|(homeassistant|tasmota/discovery)/.*/(config|sensors)$|.*/set$"
)
_NOT_A_DEVICES = "that are commands, announcements or estimates"
_ESTIMATE_FIELDS = {"time", "readings", "revision", "epoch"}
_MOST_OWN = 1000


def _is_estimate(message: Message) -> bool:
    with suppress(UnreadableError):
        said = parse_payload(message.payload, Limits())
        return message.topic.count("/") >= 2 and type(said) is dict and said.keys() >= _ESTIMATE_FIELDS
    return False


@dataclass(slots=True)
class TopicSample:
    """Messages from across all of the time that a topic was heard, in order."""

    messages: list[Message] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    kept_share: float = 1.0


class Sample:
    """When it is full, the topics that take the most room lose half of their messages, by seeded chance."""

    def __init__(self, own_prefix: str) -> None:
        self.topics: dict[str, TopicSample] = {}
        self.heard = 0
        self.left_out = Counter[str]()
        """Messages, by the reason."""
        self._own: tuple[str, ...] = (own_prefix + "/",)
        self._bytes, self._chance = 0, random.Random(0).random
        every_node = Source(topic=f"{SPARKPLUG}/+/+/+/+", format="sparkplug", rebirth=False)
        self._sparkplug = SparkplugHost([("discover", every_node)], Limits(entities=MOST_TOPICS))

    def add(self, messages: Sequence[Message]) -> None:
        self.heard += len(messages)
        out = Output()
        for message in self._sparkplug.translate(messages, out):
            if (own := self.topics.get(message.topic) or self._begin(message)) is None:
                continue
            if own.kept_share < 1 and self._chance() > own.kept_share:
                continue
            payload = message.payload
            size = len(payload if type(payload) in (bytes, str) else orjson.dumps(payload, default=str))
            if size > LARGEST_PAYLOAD:
                self.left_out[f"larger than {LARGEST_PAYLOAD // 1000} kB"] += 1
                continue
            own.messages.append(message)
            own.sizes.append(size + _OVERHEAD)
            self._bytes += size + _OVERHEAD
            if self._bytes > MOST_BYTES:
                self._thin()
        self.left_out["that are Sparkplug and could not be read, as before their node's birth"] += len(out.rejections)

    def _begin(self, message: Message) -> TopicSample | None:
        topic = message.topic
        if topic.startswith(SPARKPLUG_STATUS):
            return None
        has_room = len(self._own) < _MOST_OWN and len(self.topics) < MOST_TOPICS
        if has_room and not topic.startswith(self._own) and _is_estimate(message):
            self._leave_out_service(topic)
        if topic.startswith(self._own) or _NOT_READINGS.match(topic):
            reason = _NOT_A_DEVICES
        elif len(topic) > _LONGEST_TOPIC or re.search(r"[{}+#\x00-\x1f\x7f]", topic) or not topic:
            reason = "on topics that a config cannot name"
        elif len(self.topics) >= MOST_TOPICS:
            reason = f"beyond the first {MOST_TOPICS:,} topics; narrow it with --filter"
        else:
            return self.topics.setdefault(topic, TopicSample())
        self.left_out[reason] += 1
        return None

    def _leave_out_service(self, estimate_topic: str) -> None:
        """A service under another prefix is known by its estimates. Devices may share that prefix."""
        prefix, estimator, _ = estimate_topic.rsplit("/", 2)
        self._own += (f"{prefix}/{estimator}/", f"{prefix}/_")
        for topic in [topic for topic in self.topics if topic.startswith(self._own[-2:])]:
            sizes = self.topics.pop(topic).sizes
            self._bytes -= sum(sizes)
            self.left_out[_NOT_A_DEVICES] += len(sizes)

    def _thin(self) -> None:
        while self._bytes > 0.75 * MOST_BYTES:
            taken = [(sum(own.sizes), own) for own in self.topics.values()]
            most = max(size for size, _ in taken)
            for before, own in taken:
                if 2 * before > most:
                    kept = [self._chance() < 0.5 for _ in own.sizes]
                    own.messages = [one for one, keep in zip(own.messages, kept, strict=True) if keep]
                    own.sizes = [one for one, keep in zip(own.sizes, kept, strict=True) if keep]
                    own.kept_share /= 2
                    self._bytes -= before - sum(own.sizes)
