"""Priors and terrain, from the config and from files."""

import json

import numpy as np
import pytest
from pytest import approx

from stream import ConfigError, SearchGrid
from tests.estimators.search.grids import FIELD, SONAR, centres, moments, square


def founded(prior="uniform", grid=None, **settings):
    return SearchGrid(grid=grid or square(100), prior=prior, sensors={"sonar": SONAR}, **settings)


def polygon(points, **properties):
    return {"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": [points]}}


def rectangle(west, south, east, north, **properties):
    return polygon([[west, south], [east, south], [east, north], [west, north], [west, south]], **properties)


def collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


def test_what_lies_beyond_the_grid_is_outside():
    assert founded().outside == 0
    assert founded(outside=0.2).outside == approx(0.2)
    assert founded({"gaussian": {"x": 0, "y": 0, "sigma": 5}}).outside == approx(0.75)
    assert founded({"gaussian": {"x": 50.1, "y": 50.2, "sigma": 0.001}}).probabilities[50, 50] == approx(1)
    assert moments(founded({"gaussian": {"sigma": 4}})) == ([approx(50)] * 2, [approx(16)] * 2)


def test_a_gaussian_on_the_earth():
    peak = founded({"gaussian": {"lat": 46.005, "lon": 13.99, "sigma": "100m"}}, FIELD).estimate()["peak"]
    assert (peak["lat"], peak["lon"]) == approx((46.005, 13.99), abs=1.5e-4)


@pytest.mark.parametrize("centre", [{}, {"x": 310, "y": -777}])
def test_rings_hold_their_quantiles(centre):
    quantiles = {0.1: 50, 0.25: 300, 0.5: "1km", 0.95: "5km"}
    search = founded({"rings": centre | {"quantiles": quantiles}}, FIELD | {"cell": 10})
    xs, ys = centres(search)
    distance = np.hypot(xs - centre.get("x", 0), ys - centre.get("y", 0))
    assert [search.probabilities[distance < radius].sum() for radius in (50, 300, 1000)] == approx(
        [0.1, 0.25, 0.5], abs=3e-3
    )
    rng = np.random.default_rng(0)
    radius = np.interp(rng.random(400_000), [0, 0.1, 0.25, 0.5, 0.95], [0, 50, 300, 1000, 5000])
    points = radius * np.exp(2j * np.pi * rng.random(400_000)) + complex(centre.get("x", 0), centre.get("y", 0))
    assert search.outside == approx((np.maximum(abs(points.real), abs(points.imag)) > 2000).mean(), abs=3e-3)


def test_rings_smaller_than_a_cell_lose_nothing():
    assert founded({"rings": {"x": 20.3, "y": 9.5, "quantiles": {0.5: 0.05, 1: 0.1}}}).probabilities[9, 20] == approx(1)


def test_polygons_by_weight_or_by_area(tmp_path):
    sliver, half_off = (10.2, 10, 10.3, 20), (90, 50, 110, 60)
    (tmp_path / "areas.geojson").write_text(
        json.dumps(collection(rectangle(*sliver, weight=3), rectangle(*half_off, weight="1"))), "utf-8-sig"
    )
    search = founded({"polygons": str(tmp_path / "areas.geojson")})
    assert (search.probabilities[10:20, 10].sum(), search.outside) == approx((0.75, 0.125))
    search = founded({"polygons": collection(rectangle(*sliver), rectangle(*half_off))})
    assert (search.probabilities[10:20, 10].sum(), search.outside) == approx((1 / 201, 100 / 201))


def test_a_polygon_across_the_date_line():
    search = founded({"polygons": rectangle(179.995, -17.005, -179.995, -16.995)}, FIELD | {"lat": -17, "lon": 180})
    assert search.outside == approx(0, abs=1e-9)
    assert moments(search)[0] == approx([0, 0], abs=1)


def test_a_raster_is_rescaled_and_mixed_by_weight(tmp_path):
    values = np.zeros((100, 100), np.uint8)
    values[0, 7], values[99, 0] = 3, 1
    np.save(tmp_path / "heat.npy", np.asfortranarray(values))
    raster = {"raster": str(tmp_path / "heat.npy")}
    for search in founded(raster, outside=0.2), founded(raster | {"outside": 0.2}):
        assert search.estimate()["peak"] == {"x": 7.5, "y": 0.5, "probability": approx(0.6)}
    mixed = founded([raster | {"weight": 3}, "uniform"])
    assert mixed.probabilities[99, 0] == approx(0.75 * 0.25 + 0.25 / 100**2)


def test_a_geotiff_in_degrees_keeps_its_place_and_what_lies_beyond(tmp_path):
    import rasterio

    values = np.zeros((100, 100), np.float32)
    values[40, 60], values[0, 0], values[50, 50] = 0.75, 0.25, -9999
    transform = rasterio.Affine(0.001, 0, 13.95, 0, -0.001, 46.05)
    profile = {"width": 100, "height": 100, "count": 1, "dtype": "float32", "crs": "EPSG:4326", "nodata": -9999}
    with rasterio.open(tmp_path / "heat.tif", "w", transform=transform, **profile) as file:
        file.write(values, 1)
    search = founded({"raster": str(tmp_path / "heat.tif")}, FIELD)
    assert search.outside == approx(0.25, abs=0.01)
    assert search.geometry.to_earth(*moments(search)[0]) == approx((46.0095, 14.0105), abs=1e-4)
    eye = {"eye": {"sweep": {"width": 40}}}
    terrain = SearchGrid(grid=FIELD, terrain=str(tmp_path / "heat.tif"), sensors=eye).snapshot().sweepers["eye"].terrain
    assert (terrain[0, 0], terrain[97, 102], terrain[152, 140]) == approx((0, 1, 0.75))


def test_terrain_from_polygons_scales_a_look_unless_the_sensor_opts_out(tmp_path):
    areas = collection(rectangle(0, 0, 50, 100, factor=0.5), rectangle(0, 0, 10.5, 100, factor=0))
    (tmp_path / "woods.geojson").write_text(json.dumps(areas))
    eye = {"radial": {"p0": 0.4, "decay": 1}}
    for sensor, share in (eye, 0.395 * 0.5 + 0.5), (eye | {"terrain": False}, 1):
        search = SearchGrid(grid=square(100), terrain=str(tmp_path / "woods.geojson"), sensors={"eye": sensor})
        search.update(x=0, y=0)
        assert search.success == approx(0.4 * share)


@pytest.mark.parametrize("key", ["WEIGHT", "Weight", "POA"])
def test_weights_are_read_as_a_gis_spells_them(key):
    areas = collection(rectangle(0, 0, 10, 10, **{key: 3}), rectangle(50, 50, 100, 100, **{key: 1}))
    assert founded({"polygons": areas}).probabilities[:10, :10].sum() == approx(0.75)


def test_polygons_in_a_projected_system_are_placed_by_it():
    from pyproj import Proj

    east, north = Proj("EPSG:32633")(14, 46)
    area = collection(rectangle(east, north, east + 400, north + 200))
    area["crs"] = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
    assert moments(founded({"polygons": area}, FIELD))[0] == approx([200, 100], abs=5)


def test_quantiles_may_be_percentages():
    shares, percentages = (founded({"rings": {"quantiles": {half: 20}}}) for half in (0.5, "50%"))
    np.testing.assert_array_equal(shares.probabilities, percentages.probabilities)


TRAIL = {
    "type": "Feature",
    "properties": {"weight": 5},
    "geometry": {"type": "LineString", "coordinates": [[0, 0], [9, 9]]},
}


@pytest.mark.parametrize(
    "key, name, content, cause",
    [
        ("raster", "a.npy", np.ones((3, 4)), r"shape is \(3, 4\)"),
        ("raster", "a.npy", -np.ones((100, 100)), "not negative"),
        ("raster", "a.npy", np.zeros((100, 100)), "positive"),
        ("raster", "a.npy", np.full((100, 100), None), "not an array of numbers"),
        ("raster", "a.npy", "1,2,3", "not an array of numbers"),
        ("raster", "a.npy", "", "not an array of numbers"),
        ("raster", "a.tif", "II*", "not a GeoTIFF"),
        ("terrain", "a.npy", np.full((100, 100), 80), "from 0 to 1"),
        ("terrain", "a.json", rectangle(0, 0, 1, 1), "needs a factor"),
        ("terrain", "a.json", rectangle(500, 0, 600, 1, factor=0.5), "does not overlap"),
        ("polygons", "a.json", TRAIL, "a weight but no area.*`lines`"),
        ("polygons", "a.json", "{", "not GeoJSON"),
        ("polygons", "a.json", [1], "not GeoJSON"),
        ("polygons", "a.json", {"type": "Point", "coordinates": [1, 2]}, "no polygon"),
        ("polygons", "a.json", collection(rectangle(0, 0, 1, 1, weight=1), rectangle(1, 1, 2, 2)), "feature 2"),
        ("polygons", "a.json", rectangle(0, 0, 1, 1, weight="high"), "'high' is not a number"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, key, name, content, cause):
    path = tmp_path / name
    if isinstance(content, np.ndarray):
        np.save(path, content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(ConfigError, match=f"{name}.*{cause}|{name}, {cause}"):
        founded(terrain=str(path)) if key == "terrain" else founded({key: str(path)})


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"grid": {"x": [0, 9], "cell": 1}}, "either x and y"),
        ({"grid": square(100_000)}, "limits.cells"),
        ({"grid": FIELD | {"size": 4}}, "less than one cell"),
        ({"prior": "gaussian"}, "not a prior by itself"),
        ({"prior": {"gaussian": {"lat": 1, "lon": 2, "sigma": 3}}}, "grid on the Earth"),
        ({"prior": {"gaussian": {"x": 1e6, "y": 2, "sigma": 3}}}, "wholly beyond"),
        ({"prior": {"rings": {"quantiles": {0.5: 9, 0.9: 2}}}}, "must be beyond"),
        ({"prior": {"rings": {"quantiles": {25: 9}}}}, "write 0.25 or 25%"),
        ({"prior": {"rings": {"quantiles": {0.5: 1, "6km": None}}}}, "not a comma"),
        ({"motion": {"step": "5m"}}, "did you mean 'min'"),
        ({"motion": {"wind": {"speed": 5, "from": 0}}}, "without leeway"),
        ({"motion": {"current": {"speed": 5}}}, "toward and from"),
        ({"motion": {"since": "2026-05-01 14:00"}}, "with its zone"),
    ],
)
def test_a_bad_config_is_explained(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        founded(**settings)
