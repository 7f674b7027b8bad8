"""Positions on WGS 84 as people say them over a radio: degrees, degrees and minutes, UTM and MGRS."""

import re
import warnings
from functools import cache
from typing import Any

import mgrs
from mgrs.core import MGRSError

_ANGLE = r"(\d{1,3}(?:\.\d+)?)\s*°?\s*(?:(\d{1,2}(?:\.\d+)?)\s*['\u2032]?\s*)?"
_UTM = re.compile(r"(\d{1,2})\s*([C-HJ-NP-X])\s+(\d{6,7})\s*E?[\s,]+(\d{1,8})\s*N?")
_MGRS = re.compile(r"(\d{1,2}[A-Z]|[ABYZ])([A-Z]{2})((?:\d\d){3,5})")


@cache
def _converter() -> Any:
    return mgrs.MGRS()


def _minutes(angle: float, letters: str) -> str:
    degrees, thousandths = divmod(round(abs(angle) * 60_000), 60_000)
    return f"{degrees}° {thousandths / 1000:06.3f}' {letters[bool(angle < 0)]}"


def utm_zone(lat: float, lon: float) -> int | None:
    """With the exceptions of Norway and Svalbard. There is none near the poles."""
    reference = _converter().toMGRS(lat, (lon + 180) % 360 - 180)
    return int(reference[:2]) if reference[0].isdigit() else None


def written(lat: float, lon: float) -> dict[str, str]:
    """In each of the four ways, to a metre or two. The letter after a UTM zone is its latitude band."""
    lon = (lon + 180) % 360 - 180
    reference = _converter().toMGRS(lat, lon)
    zone, utm = reference[:-12], "none near the pole"
    if zone[0].isdigit():
        _, _, easting, northing = _converter().MGRSToUTM(reference)
        utm = f"{zone} {int(easting)} {int(northing)}"
    return {
        "degrees": f"{lat:.5f}, {lon:.5f}",
        "minutes": f"{_minutes(lat, 'NS')}, {_minutes(lon, 'EW')}",
        "utm": utm,
        "mgrs": f"{zone} {reference[-12:-10]} {reference[-10:-5]} {reference[-5:]}",
    }


def parse_position(text: str) -> tuple[float, float]:
    """The latitude and longitude of any of the four. Raises `ValueError`."""
    text = " ".join(text.upper().split())
    try:
        with warnings.catch_warnings(action="error"):  # as when the square does not lie in the latitude band
            lat, lon = _parsed(text)
    except (MGRSError, RuntimeWarning):
        raise ValueError(f"{text!r} is not a place on the UTM or MGRS grid; check its zone and letters") from None
    if abs(lat) > 90 or abs(lon) > 180:
        raise ValueError(f"{text!r} is not a latitude followed by a longitude")
    return lat, lon


def _parsed(text: str) -> tuple[float, float]:
    if found := _UTM.fullmatch(text):
        hemisphere = "N" if found[2] >= "N" else "S"
        text = _converter().UTMToMGRS(int(found[1]), hemisphere, float(found[3]), float(found[4]))
        if text[2] != found[2]:
            raise ValueError(f"that northing is not in band {found[2]}; the letter is the band, not the hemisphere")
    if found := _MGRS.fullmatch(text.replace(" ", "")):
        lat, lon = _converter().toLatLon(found[0])
        return lat, lon
    if found := re.fullmatch(r"([-+]?\d+\.\d+)[ ,]+([-+]?\d+\.\d+)", text):
        return float(found[1]), float(found[2])
    if found := re.fullmatch(f"{_ANGLE}([NS])[ ,]*{_ANGLE}([EW])", text):
        angles = found.groups()[:3], found.groups()[3:]
        if all(float(minutes or 0) < 60 for _, minutes, _ in angles):
            lat, lon = ((float(d) + float(m or 0) / 60) * (-1 if side in "SW" else 1) for d, m, side in angles)
            return lat, lon
    examples = "46.2804, 13.8601 or 46 16.825 N, 13 51.603 E or 33T 412178 5125836 or 33T VM 12178 25836"
    raise ValueError(f"{text!r} is not a position such as {examples}")
