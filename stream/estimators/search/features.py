"""Reads the polygons and lines of GeoJSON or KML onto a grid's plane."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import shapely
from pyproj import Transformer
from pyproj.exceptions import ProjError

from stream.errors import ConfigError, UnreadableError
from stream.estimators.search import kml
from stream.estimators.search.geometry import Geometry
from stream.inference.arrays import Floats
from stream.readings.fields import number

Document = Path | dict[str, Any]

MOST_BYTES = 32 << 20
MOST_VERTICES = 500_000
_MOST_WINDING, _MOST_WINDING_TO_MEND = 5000, 200
"""An outline's length over its extent. Checking and mending it cost about the square of this."""
_FAR, _FAR_SIDE = 1e6, 16e6
_NAME_KEYS = ("name", "title", "label", "area", "segment", "id")


@dataclass(frozen=True, slots=True)
class MapFeature:
    """One feature of a file. Either shape may be empty."""

    place: str
    """Where it is written, for messages."""
    shape: Any
    """Its polygons, as one valid shapely shape."""
    lines: Any
    properties: dict[str, Any]
    """With keys in lower case."""

    @property
    def name(self) -> str | None:
        """QGIS writes `name`, and CalTopo `title`."""
        given = (self.properties.get(key) for key in _NAME_KEYS)
        return next((str(name).strip() for name in given if type(name) in (str, int) and str(name).strip()), None)

    def number(self, *keys: str) -> float:
        """The first of these properties that it has, or NaN."""
        try:
            return number(next((self.properties[key] for key in keys if key in self.properties), None))
        except UnreadableError as error:
            raise ConfigError(f"{self.place}: {keys[0]}: {error}") from None


def read_features(document: Document, geometry: Geometry, name: str = "polygons") -> list[MapFeature]:
    """`name` stands in messages for a document that is not a file. Raises `ConfigError`."""
    place = name = str(document) if isinstance(document, Path) else name
    features, vertices = [], 0
    try:
        content = _load(document) if isinstance(document, Path) else document
        # GeoJSON is in degrees, but a GIS saves a projected layer as it is, and names its system.
        crs = ((dict(content).get("crs") or {}).get("properties") or {}).get("name")
        for position, feature in enumerate(_listed(content), 1):
            place = f"{name}, feature {position}"
            parts = _parts(feature["geometry"])
            if (vertices := vertices + int(shapely.get_num_coordinates(parts).sum())) > MOST_VERTICES:
                raise ConfigError(f"{name}: it has over {MOST_VERTICES:,} vertices; crop it to the grid or simplify it")
            parts = [shapely.transform(part, lambda points: _on_plane(points, geometry, crs)) for part in parts]
            parts = [part for part in parts if not (geometry.crs and _is_inside_out(part))]
            polygons = _merged([part for part in parts if part.geom_type == "Polygon"], place)
            lines = shapely.MultiLineString([part for part in parts if part.geom_type == "LineString"])
            properties = {str(key).lower(): value for key, value in (feature.get("properties") or {}).items()}
            features.append(MapFeature(place, polygons, lines, properties))
    except ProjError:
        raise ConfigError(f"{place}: its crs is not known; export it as EPSG:4326") from None
    except KeyError as error:
        raise ConfigError(f"{place}: not GeoJSON or KML: it has no {error}") from None
    except (
        OSError, ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError, ParseError,
        shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        raise ConfigError(f"{place}: not GeoJSON or KML: {error}") from None
    return features


def read_polygons(document: Document, geometry: Geometry, name: str = "polygons") -> list[MapFeature]:
    """The features that have an area, of which there must be one."""
    features = [feature for feature in read_features(document, geometry, name) if feature.shape.area > 0]
    if not features:
        raise ConfigError(f"{document if isinstance(document, Path) else name}: it holds no polygon")
    return features


def polygons_of(shape: Any) -> Any:
    """Without the stray lines and points that mending or cutting a shape can leave."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if part.geom_type == "Polygon" and not part.is_empty])


def _load(path: Path) -> Any:
    if path.stat().st_size > MOST_BYTES:
        raise ConfigError(f"{path}: it is over the limit of {MOST_BYTES >> 20} MB; crop it to the grid or simplify it")
    content = kml.unzipped(path.read_bytes(), MOST_BYTES)
    is_xml = content[:256].decode(json.detect_encoding(content), "ignore").lstrip().startswith("<")
    return kml.as_geojson(content) if is_xml else json.loads(content)


def _listed(document: Any) -> list[Any]:
    if document["type"] == "FeatureCollection":
        return list(document["features"])
    return [document if document["type"] == "Feature" else {"geometry": document}]


def _parts(written: Any) -> list[Any]:
    """The single polygons and lines of a GeoJSON geometry."""
    if not written or written["type"] in ("Point", "MultiPoint"):
        return []
    if written["type"] == "GeometryCollection":
        return [part for member in written["geometries"] for part in _parts(member)]
    kind, coordinates = written["type"], written["coordinates"]
    members = [member for member in (coordinates if kind.startswith("Multi") else [coordinates]) if len(member)]
    if kind.removeprefix("Multi") == "Polygon":
        return [shapely.Polygon(_points(shell), [_points(hole) for hole in holes]) for shell, *holes in members]
    if kind.removeprefix("Multi") == "LineString":
        return [shapely.LineString(_points(line)) for line in members if len(line) > 1]
    raise ValueError(f"{str(kind)[:40]!r} is not a type of geometry")


def _points(positions: Any) -> Floats:
    """A position may go on with a height and, from CalTopo, a time."""
    points = np.array([(position[0], position[1]) for position in positions], np.float64)
    if not (np.abs(points) < 1e13).all():
        raise ValueError("a coordinate is not a finite number")
    return points


@lru_cache(4)
def _to_degrees(crs: str) -> Transformer:
    return Transformer.from_crs(crs, "OGC:CRS84", always_xy=True)


def _on_plane(points: Floats, geometry: Geometry, crs: str | None) -> Floats:
    if geometry.crs is None:
        return points
    if crs:
        points = np.column_stack(_to_degrees(crs).transform(*points.T))
    if (np.abs(points) > (360, 90)).any():
        raise ValueError("coordinates must be longitude and latitude in degrees, in that order")
    return np.column_stack(geometry.to_plane(points[:, 1], points[:, 0]))


def _is_inside_out(part: Any) -> bool:
    """On the plane, land around the Earth's far side covers the grid, as Antarctica would a search in the Arctic."""
    distances = np.hypot(*shapely.get_coordinates(part).T)
    return bool(distances.min() > _FAR > part.envelope.distance(shapely.Point(0, 0)) and distances.max() > _FAR_SIDE)


def _merged(polygons: list[Any], place: str) -> Any:
    shape = shapely.MultiPolygon(polygons)
    if not shape.length:
        return shapely.MultiPolygon()
    winding = shape.length / np.hypot(*np.ptp(np.reshape(shape.bounds, (2, 2)), axis=0))
    if winding > _MOST_WINDING:
        raise ConfigError(f"{place}: its outline is over {_MOST_WINDING:,} times as long as it is wide; simplify it")
    if shape.is_valid:
        return shape
    if winding > _MOST_WINDING_TO_MEND:
        raise ConfigError(f"{place}: its outline crosses itself and is too tangled to mend; fix its geometry in a GIS")
    return polygons_of(shapely.make_valid(shape, method="structure"))
