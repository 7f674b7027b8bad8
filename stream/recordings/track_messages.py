"""Turns recorded tracks into messages: one for each point, or `track` commands."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from stream.config.root import Config
from stream.config.search import SearchConfig
from stream.errors import UnreadableError
from stream.readings.commands import command_topic
from stream.readings.messages import Message
from stream.readings.sources import EntityTemplate
from stream.readings.topics import TopicPattern
from stream.recordings.options import ReadOptions, Wanted
from stream.recordings.row_topics import topic_template
from stream.recordings.source import Content, File
from stream.recordings.track_files import MOST_BYTES, RecordedTrack, read_tracks

_POINTS_A_COMMAND = 2000


class Addressee(NamedTuple):
    """Whose track a topic makes it."""

    estimator: str
    entity: str
    sensor: str
    searcher: str


def tracks_by_topic(
    content: Content, file: File, config: Config, options: ReadOptions
) -> list[tuple[str, RecordedTrack]]:
    read = content.text().read if options.encoding else content.stream.read
    try:
        tracks = read_tracks(read(MOST_BYTES + 1))
    except UnicodeError:
        raise
    except ValueError as error:
        raise file.error(str(error)) from None
    template, no_wildcards = topic_template(file, options, Wanted.by(config), ["track"]), str.maketrans("/+#", "___")
    return [(template.replace("{track}", track.name.translate(no_wildcards)), track) for track in tracks]


def read_track_file(content: Content, file: File, config: Config, options: ReadOptions) -> list[list[Message]]:
    """The messages of each track. A time that is not known is NaN."""
    tracks = tracks_by_topic(content, file, config, options)
    if not options.untimed:
        return [list(_points(topic, track)) for topic, track in tracks]
    return [
        [
            Message(command_topic(config.prefix, whose.estimator, whose.entity, "track"), body, math.nan)
            for whose in addressees(topic, config, file)
            for body in track_commands(track, whose.sensor, whose.searcher, untimed=True)
        ]
        for topic, track in tracks
    ]


def _points(topic: str, track: RecordedTrack) -> Iterator[Message]:
    for lon, lat, time, accuracy in track.points:
        record: dict[str, Any] = {"lat": lat, "lon": lon, "segment": track.id}
        if accuracy is not None:
            record["accuracy"] = accuracy
        if time is not None:
            record["time"] = time
        yield Message(topic, record, math.nan if time is None else time)


def track_commands(track: RecordedTrack, sensor: str, searcher: str, untimed: bool = False) -> list[dict[str, Any]]:
    """The bodies that load a track, each small enough not to hold a search up."""
    points = [list(point) for point in track.points]
    whose = {"sensor": sensor, "searcher": searcher, "track": track.id}
    size = math.ceil(len(points) / math.ceil(len(points) / _POINTS_A_COMMAND))
    # Parts with no times are separate lines, so each begins where the last ended.
    return [
        whose | {"points": points[max(start - untimed, 0) : start + size]} | ({"untimed": True} if untimed else {})
        for start in range(0, len(points), size)
    ]


def addressees(topic: str, config: Config, file: File) -> list[Addressee]:
    """The sweep sensors that listen on a topic."""
    found, patterns = [], []
    for name, search in config.estimators.items():
        for sensor_name, written in search.sensors.items() if isinstance(search, SearchConfig) else ():
            sensor = search.inherit(written)
            if not (sensor.sweep and sensor.topic):
                continue
            patterns.append(sensor.topic)
            if (captures := TopicPattern(sensor.topic).match(topic)) is None:
                continue
            if (entity := _filled(sensor.entity_template(), captures)) is None:
                raise file.error(f"the entity of {name} comes from a payload's field, which a track does not have")
            searcher = _filled(sensor.searcher_template(), captures) or topic
            found.append(Addressee(name, entity, sensor_name, searcher[-256:]))
    if not found:
        choices = f"give --topic to match {' or '.join(patterns)}" if patterns else "the config has none"
        raise file.error(f"no sensor with a sweep listens on {topic!r}; {choices}")
    return found


def _filled(template: str | None, captures: dict[str, str]) -> str | None:
    try:
        return template and EntityTemplate(template, captures).fill({})
    except UnreadableError:
        return None
