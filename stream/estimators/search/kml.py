"""Reads the placemarks of KML, as CalTopo, QGIS and Google Earth write it."""

import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError, iterparse

_OUTLINES = ("outerBoundaryIs", "innerBoundaryIs")
_CROWDED_TAG = re.compile(rb"<[^<=]*+(?:=[^<=]*+){50000}")
_ALWAYS_HELD, _BYTES_AN_ELEMENT, _ELEMENTS_AN_ATTRIBUTE, _DEEPEST = 100_000, 24, 2, 256
"""However short, an element takes about 100 bytes of memory. So the size of a file limits those held at once."""


def unzipped(content: bytes, most_bytes: int) -> bytes:
    """The KML in a KMZ file, or else the content as it is. Raises `ValueError`."""
    if not content.startswith(b"PK\x03\x04"):
        return content
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                if member.filename.lower().endswith(".kml"):
                    if member.file_size > most_bytes:
                        raise ValueError(f"it unzips to more than the limit of {most_bytes >> 20} MB")
                    # The stated size may be false, and only these methods can be stopped at it.
                    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        raise ValueError("a KMZ file must be zipped with the usual method, Deflate")
                    with archive.open(member) as file:
                        return file.read(member.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the zip archive cannot be read: {error}") from None
    raise ValueError("it is a zip archive with no KML in it")


def finished_elements(content: bytes | str, *tags: str) -> Iterator[Element]:
    """Each element with one of these tags, without namespaces. It is emptied afterwards, so memory stays small."""
    # Either can make a small file a huge one. Without its zeros, UTF-16 reads as the other encodings do.
    plain = content.replace(b"\0", b"") if isinstance(content, bytes) else content.encode(errors="replace")
    if b"<!ENTITY" in plain or b"<!ATTLIST" in plain:
        raise ParseError("it declares entities or attributes of its own, which GPX and KML do not use")
    if _CROWDED_TAG.search(plain):
        raise ParseError("an element has thousands of attributes")
    del plain
    source = io.BytesIO(content.lstrip()) if isinstance(content, bytes) else io.StringIO(content.lstrip())
    held, before, most = 0, [], _ALWAYS_HELD + len(content) // _BYTES_AN_ELEMENT
    for event, element in iterparse(source, ("start", "end")):
        if event == "start":
            element.tag = sys.intern(element.tag.rpartition("}")[2])
            before.append(held + 1)
            held += 1 + _ELEMENTS_AN_ATTRIBUTE * len(element.keys())
            if held > most or len(before) > _DEEPEST:
                raise ParseError("it has far more elements, or deeper ones, than a map or track of its size needs")
        elif element.tag in tags:
            yield element
            element.clear()
            held = before.pop()
        else:
            before.pop()


def positions(element: Element) -> list[list[float]]:
    """The longitudes and latitudes of a line or ring."""
    written = re.sub(r"\s*,\s*", ",", " ".join((element.findtext(".//coordinates") or "").split()))
    return [[float(number) for number in position.split(",")[:2]] for position in written.split()]


def as_geojson(content: bytes) -> dict[str, Any]:
    """The polygons and lines, with each placemark's name and extended data as its properties."""
    return {
        "type": "FeatureCollection",
        "features": [_feature(placemark) for placemark in finished_elements(content, "Placemark")],
    }


def _feature(placemark: Element) -> dict[str, Any]:
    properties = {data.get("name"): data.findtext("value") for data in placemark.iter("Data")}
    properties |= {data.get("name"): data.text for data in placemark.iter("SimpleData")}
    if name := placemark.findtext("name"):
        properties["name"] = name
    parts: list[dict[str, Any]] = [
        {"type": "LineString", "coordinates": positions(line)} for line in placemark.iter("LineString")
    ]
    for polygon in placemark.iter("Polygon"):
        rings = [positions(ring) for side in _OUTLINES for ring in polygon.iterfind(f"{side}/LinearRing")]
        parts.append({"type": "Polygon", "coordinates": rings})
    return {"properties": properties, "geometry": {"type": "GeometryCollection", "geometries": parts}}
