"""A search as KML, for CalTopo and Google Earth."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from stream.errors import BeliefstreamError
from stream.estimators.search.maps.geojson import Json, areas_geojson, barriers_geojson, regions_geojson
from stream.estimators.search.maps.snapshot import Snapshot

# The colours of lines and fills, which KML writes as opacity, blue, green and red.
_STYLES = {
    "regions": ("ff3e4ad6", "303e4ad6"),
    "areas": ("ff303030", "00000000"),
    "barriers": ("ff1c1cb7", "601c1cb7"),
    "plan": ("ff944508", "40944508"),
}


def search_kml(
    snapshot: Snapshot,
    plan: Json | None = None,
    title: str = "Search",
    levels: Sequence[float] = (0.5, 0.75, 0.95),
    only_areas: bool = False,
) -> bytes:
    """A folder for each layer: the plan or else the regions and areas, and the barriers, clues and contacts."""
    if snapshot.crs is None:
        raise BeliefstreamError("KML needs a grid on the Earth, given by lat and lon")
    root = Element("kml", xmlns="http://www.opengis.net/kml/2.2")
    document = SubElement(root, "Document")
    _text(document, "name", title)
    for name, (line, fill) in _STYLES.items():
        style = SubElement(document, "Style", id=name)
        _text(line_style := SubElement(style, "LineStyle"), "color", line)
        _text(line_style, "width", 2)
        _text(SubElement(style, "PolyStyle"), "color", fill)
    layers = {"plan": plan} if plan else {"areas": areas_geojson(snapshot)}
    if not only_areas:
        layers |= {"barriers": barriers_geojson(snapshot), "clues and contacts": _leads(snapshot)}
        layers |= {} if plan else {"regions": regions_geojson(snapshot, levels)}
    for name, layer in layers.items():
        if layer["features"]:
            _text(folder := SubElement(document, "Folder"), "name", name.capitalize())
            for feature in layer["features"]:
                _placemark(folder, feature, name)
    return bytes(tostring(root, "utf-8", xml_declaration=True))


def _leads(snapshot: Snapshot) -> Json:
    features = [
        {
            "properties": {"name": lead.label, "note": lead.note, "probability": lead.probability, "error": lead.error},
            "geometry": {"type": "Point", "coordinates": snapshot.to_world([lead.x, lead.y])[0]},
        }
        for lead in snapshot.leads
    ]
    return {"features": features}


def _text(parent: Element, tag: str, value: Any) -> None:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    SubElement(parent, tag).text = "".join(filter(str.isprintable, text))


def _placemark(folder: Element, feature: Json, style: str) -> None:
    properties, geometry, placemark = feature["properties"], feature["geometry"], SubElement(folder, "Placemark")
    name = properties.get("name") or ": ".join(
        filter(None, map(properties.get, ("searcher", "area") if style == "plan" else ()))
    )
    _text(placemark, "name", name or f"{properties['probability']:.0%} region")
    if style in _STYLES:
        _text(placemark, "styleUrl", f"#{style}")
    data = SubElement(placemark, "ExtendedData")
    for key, value in properties.items():
        if key != "name" and isinstance(value, str | int | float):
            _text(SubElement(data, "Data", name=key), "value", value)
    if geometry["type"] == "MultiPolygon":
        parent = placemark if len(geometry["coordinates"]) == 1 else SubElement(placemark, "MultiGeometry")
        for rings in geometry["coordinates"]:
            polygon = SubElement(parent, "Polygon")
            for hole, ring in enumerate(rings):
                boundary = SubElement(polygon, "innerBoundaryIs" if hole else "outerBoundaryIs")
                _positions(SubElement(boundary, "LinearRing"), ring)
    else:
        points = [geometry["coordinates"]] if geometry["type"] == "Point" else geometry["coordinates"]
        _positions(SubElement(placemark, geometry["type"]), points)


def _positions(parent: Element, points: Any) -> None:
    if parent.tag != "Point":
        _text(parent, "tessellate", 1)  # so that it follows the ground
    wrapped = ((lon - 360 * (lon > 180) + 360 * (lon < -180), lat) for lon, lat in points)
    SubElement(parent, "coordinates").text = " ".join(f"{lon:.8f},{lat:.8f}" for lon, lat in wrapped)
