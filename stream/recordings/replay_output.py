"""What a replay prints: a line for each publication, and then a summary of what went wrong."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from operator import attrgetter

import orjson

from stream.estimators.output import Output, Publication, Rejection
from stream.readings.times import iso_time
from stream.readings.unheard import Unheard

_COMMANDS_SHOWN = 20
_MOST_UNHEARD = 100
_LINE_END = b"}\n"
_EVENTS = {
    "duplicates": "repeats dropped",
    "late": "readings that came late",
    "bad_clock": "readings whose own time was wrong",
    "forced": "steps settled early because the window was full",
}


@lru_cache(maxsize=1 << 17)
def _between_payloads(topic: str) -> bytes:
    """The end of one line, and the start of the next."""
    return _LINE_END + b'{"topic":%b,"payload":' % orjson.dumps(topic)


def as_lines(publications: Iterable[Publication]) -> bytes:
    """In time order. A topic that is cleared has the payload null."""
    ordered = sorted(publications, key=attrgetter("time"))
    parts = [_LINE_END] * (2 * len(ordered) + 1)
    parts[:-1:2] = map(_between_payloads, [each.topic for each in ordered])
    parts[1::2] = [each.payload or b"null" for each in ordered]
    parts[0] = parts[0].removeprefix(_LINE_END)
    return b"".join(parts)


class Summary:
    """Counts what was rejected, late or repeated, and keeps the first of each as an example."""

    def __init__(self) -> None:
        self._events: Counter[tuple[str, str]] = Counter()
        self._rejected: Counter[tuple[str | None, str]] = Counter()
        self._first: dict[tuple[str | None, str], Rejection] = {}
        self._refused: list[Rejection] = []

    def add(self, output: Output) -> None:
        self._events.update(output.counts)
        for rejection in output.rejections:
            if rejection.code == "bad_command" and len(self._refused) < _COMMANDS_SHOWN:
                self._refused.append(rejection)
                continue
            self._rejected[rejection.estimator, rejection.code] += 1
            self._first.setdefault((rejection.estimator, rejection.code), rejection)

    def merge(self, other: "Summary") -> None:
        """Takes in another shard's."""
        commands, self._refused = sorted(self._refused + other._refused, key=attrgetter("time")), []
        self.add(Output(rejections=commands))
        self._events.update(other._events)
        self._rejected.update(other._rejected)
        for key, first in other._first.items():
            self._first[key] = min(self._first.get(key, first), first, key=attrgetter("time"))

    def lines(self, unheard: Iterable[Unheard]) -> Iterator[str]:
        """Nothing, if all went well."""
        for command in self._refused:
            yield f"rejected as bad_command: {command.reason}, on {command.topic[:200]!r} at {iso_time(command.time)}"
        for (estimator, code), count in self._rejected.most_common():
            first = self._first[estimator, code]
            yield (
                f"{estimator or 'commands'}: {count:,} rejected as {code} "
                f"(first: {first.reason}, on {first.topic[:200]!r} at {iso_time(first.time)})"
            )
        for (estimator, event), count in sorted(self._events.items()):
            if event in _EVENTS:
                yield f"{estimator}: {_EVENTS[event]}: {count:,}"
        for each in islice(unheard, _MOST_UNHEARD):
            yield f"{each.estimator}: {each.input} read nothing on {each.topic}: {each.hint}"
