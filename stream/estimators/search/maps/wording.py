"""What the briefing and the command line both say in words."""

from collections.abc import Callable
from typing import Any

from stream.estimators.search.maps.snapshot import Snapshot


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def forecast_warnings(snapshot: Snapshot) -> list[str]:
    return [
        f"{percent(share)} of the drift has run beyond the area or times for which the {cause} was given"
        for cause, share in snapshot.drift_summary.get("beyond_forecast", {}).items()
    ]


def pattern_in_words(pattern: dict[str, Any], place: str, length: Callable[[float], str]) -> str:
    """`pattern` is a route's property, and `place` is where it commences."""
    sizes = ", ".join(f"{key} {length(pattern[key])}" for key in ("spacing", "radius", "leg") if key in pattern)
    course = f"heading {round(pattern['heading']) % 360:03}, first turn {pattern['first_turn']}"
    return f"{pattern['name'].replace('_', ' ')} from {place}, {course}, {sizes}"
