"""What a user may say about their files, and what the config already says."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from stream.config.root import Config
from stream.config.source import captures_of

_LOOK_FIELDS = ("searching", "detected", "top", "error", "segment")
_FLOW_FIELDS = ("east", "north", "speed", "toward", "from")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How to read files that do not say enough themselves."""

    topic: str | None = None
    """For rows and points. `{column}` is filled from the row, and `{file}` is the file's name."""
    columns: tuple[str, ...] = ()
    time_column: str | None = None
    payload_column: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    time_unit: Literal["seconds", "days"] | None = None
    decimal: Literal[".", ","] | None = None
    separator: str | None = None
    encoding: str | None = None
    sparse: bool = False
    """Whether a blank cell means that nothing was reported, rather than that the value is missing."""
    skip_bad_lines: bool = False
    untimed: bool = False
    """Whether tracks are credited as lines, whatever their times say."""
    fields: tuple[str, ...] = ()
    """Fields that the caller reads beside the config's own, such as a label."""
    every_column: bool = False
    """Whether the caller reads all of a table, whatever the config names. The header is then known by its time."""


@dataclass(frozen=True, slots=True)
class Wanted:
    """The topics and fields that a config reads."""

    topics: tuple[str, ...]
    values: tuple[str, ...]
    names: tuple[str, ...]
    """Fields that name an entity or a reading. They stay text, however much they look like numbers."""
    times: tuple[str, ...]

    @classmethod
    def by(cls, config: Config) -> "Wanted":
        topics, values, names, times = list[str](), list[str](), list[str](), list[str]()
        for estimator in config.estimators.values():
            for name, source in estimator.sources().items():
                assert source.topic
                topics.append(source.topic)
                if place := getattr(source, "position", None):  # a search's sensor
                    values += filter(None, [place.lat, place.lon, place.x, place.y, place.accuracy, *_LOOK_FIELDS])
                    names += captures_of(getattr(source, "searcher", None) or "")
                else:
                    values += source.value_paths(name) or _FLOW_FIELDS
                names += captures_of(source.entity_template()) + captures_of(source.topic)
                names += [*(source.where or ()), *filter(None, [source.id])]
                times += source.time_paths()
        return cls(_distinct(topics), _distinct(values), _distinct(names), _distinct(times))


def _distinct(words: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words))
