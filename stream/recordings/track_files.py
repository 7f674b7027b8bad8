"""Reads the tracks of a GPX, KML or KMZ file, in one pass and with memory in proportion to their points."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import xxhash

from stream.estimators.search import kml

MOST_BYTES = 64 << 20
_METRES_A_DILUTION = 5.0
"""A receiver's usual error in range, which its `hdop` multiplies."""
_ACCURACY_TAGS = ("accuracy", "accuracy_horizontal")


class TrackPoint(NamedTuple):
    """One position, as the command `track` takes it."""

    lon: float
    lat: float
    time: float | None = None
    accuracy: float | None = None


@dataclass
class RecordedTrack:
    """Points that may be joined: a segment of a GPX track, or a track or line of KML."""

    name: str
    points: list[TrackPoint] = field(default_factory=list)

    @cached_property
    def id(self) -> str:
        """From its content, so that a copy has the same one under any name and in either format."""
        rounded = np.array([(each.lon * 1e6, each.lat * 1e6, each.time or 0) for each in self.points]).round() + 0.0
        return xxhash.xxh64_hexdigest(rounded.tobytes())


class TooManyPointsError(Exception):
    """A file holds more points than its reader was asked to take."""


def read_tracks(
    content: bytes | str, most_bytes: int = MOST_BYTES, most_points: float = math.inf
) -> list[RecordedTrack]:
    """Raises `ValueError` with the cause, or `TooManyPointsError` as soon as that is certain."""
    if len(content) > most_bytes:
        raise ValueError(f"a track file may hold at most {most_bytes >> 20} MB; split it by track")
    content = kml.unzipped(content, most_bytes) if isinstance(content, bytes) else content
    tracks, lines, marks = list[RecordedTrack](), list[RecordedTrack](), RecordedTrack("1")
    segments, points, count = list[list[TrackPoint]](), list[TrackPoint](), 0
    fixes = commas = 0
    try:
        for element in kml.finished_elements(content, "trkpt", "trkseg", "trk", "Placemark", "wpt", "rtept"):
            fixes += element.tag == "trkpt"
            if element.tag == "Placemark":  # A position of a line has two commas at most.
                commas += sum(each.findtext(".//coordinates", "").count(",") for each in element.iter("LineString"))
            if max(fixes, commas / 2) > most_points:
                raise TooManyPointsError
            if element.tag == "trkpt":
                points.append(_gpx_point(element))
            elif element.tag == "trkseg":
                segments.append(points)
                points = []
            elif element.tag in ("trk", "Placemark"):
                name = (element.findtext("name") or "").strip() or str(count + 1)
                segments += map(_kml_track, element.iter("Track"))
                tracks += [RecordedTrack(name, each) for each in segments if each]
                lines += [RecordedTrack(name, _kml_line(line)) for line in element.iter("LineString")]
                marks.points += _timed_marks(element)
                segments, count = [], count + 1
    except (ParseError, ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"it cannot be read as GPX or KML: {error}") from None
    # Some trackers write a walk twice: as a line, and as placemarks with times.
    found = tracks or ([marks] if len(marks.points) > 1 else [line for line in lines if line.points])
    if not found:
        raise ValueError("it has no track points; routes and waypoints are plans, not ground covered")
    if sum(len(track.points) for track in found) > most_points:
        raise TooManyPointsError
    return found


def _time(written: str | None) -> float | None:
    """Times in these formats are UTC, with or without the Z. One that cannot be read is as good as none."""
    try:
        moment = datetime.fromisoformat((written or "").strip().upper())
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _point(lon: float, lat: float, time: float | None = None, accuracy: float | None = None) -> TrackPoint:
    if not (abs(lon) <= 360 and abs(lat) <= 90):
        raise ValueError(f"latitude {lat:g} and longitude {lon:g} are not a place on the Earth")
    return TrackPoint(lon, lat, time, accuracy)


def _gpx_point(element: Element) -> TrackPoint:
    if not element.attrib.keys() >= {"lat", "lon"}:
        raise ValueError("a track point lacks its lat or lon")
    inside = {each.tag.lower(): (each.text or "").strip() for each in element.iter()}
    accuracy = next((float(inside[tag]) for tag in _ACCURACY_TAGS if inside.get(tag)), None)
    if inside.get("fix") == "none":
        accuracy = -1  # as a phone marks an invalid fix
    elif accuracy is None or not math.isfinite(accuracy):
        accuracy = float(inside.get("hdop") or 0) * _METRES_A_DILUTION or None
    return _point(float(element.attrib["lon"]), float(element.attrib["lat"]), _time(element.findtext("time")), accuracy)


def _kml_track(track: Element) -> list[TrackPoint]:
    """An empty position stands for a time with no fix."""
    times = [_time(when.text) for when in track.iterfind("when")]
    places = [(coord.text or "").replace(",", " ").split() for coord in track.iterfind("coord")]
    if times and len(times) != len(places):
        raise ValueError(f"a track has {len(times):,} times but {len(places):,} positions")
    timed = zip(places, times or [None] * len(places), strict=True)
    return [_point(float(place[0]), float(place[1]), time) for place, time in timed if place]


def _kml_line(line: Element) -> list[TrackPoint]:
    return [_point(lon, lat) for lon, lat in kml.positions(line)]


def _timed_marks(placemark: Element) -> Iterator[TrackPoint]:
    point, time = placemark.find("Point"), _time(placemark.findtext("TimeStamp/when"))
    if point is not None and time is not None:
        yield from (_point(lon, lat, time) for lon, lat in kml.positions(point))
