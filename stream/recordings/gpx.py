"""GPX tracks: a message for each point."""

import math
from datetime import UTC
from typing import Any

import gpxpy
import gpxpy.gpx
import xxhash

from stream.config.root import Config
from stream.readings.messages import Message
from stream.recordings.options import ReadOptions, Wanted
from stream.recordings.row_topics import topic_template
from stream.recordings.source import Content, File

_LARGEST = 64 << 20
_METRES_A_DILUTION = 5.0
"""A receiver's usual error in range, which its `hdop` multiplies."""
_ACCURACY_TAGS = ("accuracy", "accuracy_horizontal")


def read_gpx(content: Content, file: File, config: Config, options: ReadOptions) -> list[list[Message]]:
    """The points of each segment. A time that is not known is NaN."""
    text = content.text().read(_LARGEST + 1)
    if len(text) > _LARGEST:
        raise file.error(f"a GPX file may hold at most {_LARGEST >> 20} MB; split it by track")
    try:
        tracks = gpxpy.parse(text.lstrip()).tracks
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise file.error(f"it cannot be read as GPX: {error}") from None
    template = topic_template(file, options, Wanted.by(config), ["track"])
    # Named by content, so that two phones' files of the same name stay apart, and a moved file keeps its ids.
    file_id = xxhash.xxh32_hexdigest(text.encode())
    segments = []
    for track_number, track in enumerate(tracks, 1):
        topic = template.replace("{track}", (track.name or str(track_number)).translate(str.maketrans("/+#", "___")))
        for number, segment in enumerate(track.segments, 1):
            segment_id = f"{file_id}-{track_number}-{number}"
            if messages := [_message(topic, point, segment_id) for point in segment.points]:
                segments.append(messages)
    if not segments:
        raise file.error("it has no track points; routes and waypoints are plans, not ground covered")
    return segments


def _message(topic: str, point: gpxpy.gpx.GPXTrackPoint, segment_id: str) -> Message:
    record: dict[str, Any] = {"lat": point.latitude, "lon": point.longitude, "segment": segment_id}
    if (accuracy := _accuracy(point)) is not None:
        record["accuracy"] = accuracy
    if point.time:
        # GPX times are UTC by definition, with or without the Z.
        record["time"] = point.time.replace(tzinfo=point.time.tzinfo or UTC).timestamp()
    return Message(topic, record, record.get("time", math.nan))


def _accuracy(point: gpxpy.gpx.GPXTrackPoint) -> float | str | None:
    if point.type_of_gpx_fix == "none":
        return -1  # as a phone marks an invalid fix
    for element in (inner for extension in point.extensions for inner in extension.iter()):
        if element.text and str(element.tag).rpartition("}")[2].lower() in _ACCURACY_TAGS:
            return str(element.text).strip()
    return point.horizontal_dilution * _METRES_A_DILUTION if point.horizontal_dilution else None
