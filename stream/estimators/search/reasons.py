"""Says in words why a part of a track earned nothing."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from stream.config.base import format_duration
from stream.estimators.search.looks import Detector
from stream.estimators.search.tracks import FAULTS, Track

_LEAST_LOST, _MOST_NAMED = 3, 20


def reason_for(status: str, detector: Detector) -> str | None:
    """None for a stretch that was credited."""
    match status:
        case "gap":
            return (
                f"the path between fixes is not known: they are over {format_duration(detector.max_gap)} and "
                f"{detector.known_step:.0f} m apart, or over {format_duration(detector.longest_gap)} apart; "
                "have the device report more often"
            )
        case "too_fast":
            return f"faster than the sensor's max_speed of {detector.max_speed:.3g} m/s, so taken for travel"
        case "wild":
            return "the position leaps about, as from a poor fix or from two devices under one name"
        case "inaccurate":
            return f"the fixes are less accurate than the sensor's max_accuracy of {detector.max_accuracy:.0f} m"
        case "standing":
            return "the searcher stayed on one spot, within the error of the fixes"
        case "not_searching":
            return "the searcher reported not searching"
        case "withdrawn":
            return "withdrawn by a command"
        case "off_grid":
            return "out of reach of the grid, as when lat and lon are swapped"
    return None


def uncredited(tracks: Collection[Track]) -> list[dict[str, Any]]:
    """The searchers most of whose fixes on the move earned nothing, each with the commonest reason."""
    tallies: dict[tuple[Detector, str], Counter[str]] = {}
    suspects = {track.key[:2] for track in tracks if track.mostly_lost}
    for track in tracks if suspects else ():
        if track.key[:2] in suspects:
            tallies.setdefault((track.detector, track.key[1]), Counter()).update(track.tally)
    named = []
    for (detector, searcher), tally in tallies.items():
        lost = sum(tally[fault] for fault in FAULTS)
        if lost >= _LEAST_LOST and lost > tally["swept"]:
            status = max(FAULTS, key=tally.__getitem__)
            why = {"share": lost / (lost + tally["swept"]), "status": status, "reason": reason_for(status, detector)}
            named.append({"sensor": detector.sensor, "searcher": searcher} | why)
    return named[:_MOST_NAMED]
