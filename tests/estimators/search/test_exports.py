import io

import gpxpy
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import Geod, Transformer
from pytest import approx
from shapely.geometry import shape

from stream.estimators.search.maps.effort import allocate_effort
from stream.estimators.search.maps.geojson import allocation_geojson, regions_geojson, routes_geojson
from stream.estimators.search.maps.geotiff import geotiff
from stream.estimators.search.maps.navigation import mission, plan_gpx
from stream.estimators.search.maps.picture import map_png, shading
from tests.inference.planning.maps import bell, on_earth, planned, snapshot

EARTH = Geod(ellps="WGS84")
PLACES = [(46, 14), (-17, 180), (-17, -179.999), (78, 15)]


def disc_area(level, sigma):
    return -2 * np.pi * sigma**2 * np.log(1 - level)


@pytest.mark.parametrize("side", [100, 700])
def test_regions_of_a_gaussian_are_its_known_discs(side):
    for feature in regions_geojson(snapshot(bell(side, 2 * side, x=100, y=-200)))["features"]:
        region, level = shape(feature["geometry"]), feature["properties"]["level"]
        assert region.area == approx(feature["properties"]["area"]) == approx(disc_area(level, 2 * side), rel=0.03)
        assert region.centroid.coords[0] == approx((100, -200), abs=5)
        assert level <= feature["properties"]["probability"] < level + 0.02


@pytest.mark.parametrize(("lat", "lon"), PLACES)
def test_regions_on_the_earth_keep_their_area_and_are_cut_at_the_date_line(lat, lon):
    for feature in regions_geojson(on_earth(bell(100, 200), lat, lon))["features"]:
        region = shape(feature["geometry"])
        assert region.is_valid and len(region.geoms) == (2 if abs(lon) > 179 else 1)
        assert region.bounds[0] >= -180 and region.bounds[2] <= 180
        # The area is signed, so this also checks that rings wind as RFC 7946 asks.
        assert EARTH.geometry_area_perimeter(region)[0] == approx(feature["properties"]["area"], rel=1e-3)


def test_a_region_leaves_out_ground_that_has_been_cleared():
    heat = bell(60, 150)
    heat[28:32, 28:32] = 0
    region = shape(regions_geojson(snapshot(heat))["features"][0]["geometry"])
    assert not shapely.contains_xy(region, 0, 0) and shapely.contains_xy(region, 0, 60)


@pytest.mark.parametrize(("held", "area"), [(1, 40_000), (0.6, 40_000), (0, 0)])
def test_regions_say_what_they_really_hold(held, area):
    for feature in regions_geojson(snapshot(np.full((10, 10), held / 100)))["features"]:
        assert (feature["properties"]["probability"], shape(feature["geometry"]).area) == approx((held, area))


@pytest.mark.parametrize(("lat", "lon"), PLACES)
def test_every_format_holds_the_same_route(lat, lon):
    belief = on_earth(bell(40, 150), lat, lon)
    plan = planned(belief, 2000, care=0.005, name="<a & b>\x00", speed=8, **{"return": True})
    (feature,) = routes_geojson(belief, plan)["features"]
    line = np.array(feature["geometry"]["coordinates"])
    assert EARTH.line_length(*line.T) == approx(plan.routes[0].length, abs=0.1)
    assert abs(np.diff(line[:, 0])).max() < 1

    (route,) = gpxpy.parse(plan_gpx(belief, routes_geojson(belief, plan))).routes
    points = np.array([(point.longitude, point.latitude) for point in route.points])
    assert route.name == "<a & b>" and points[:, 0].min() >= -180 and points[:, 0].max() < 180
    assert EARTH.inv(*points.T, *line.T)[2].max() < 0.01

    flight = mission(belief, plan.routes[0], 60)
    items = flight["mission"]["items"]
    assert flight.keys() == {"fileType", "version", "groundStation", "mission", "geoFence", "rallyPoints"}
    assert [item["command"] for item in items] == [22, 178, *[16] * (len(line) - 1), 20]
    assert [item["doJumpId"] for item in items] == list(range(1, len(items) + 1))
    assert all(len(item["params"]) == 7 for item in items) and items[1]["params"][1] == 8
    assert [item["params"][4:] for item in items if item["frame"] == 3] == [[y, x, 60] for x, y in points.tolist()]


def test_an_allocations_bands_add_up_to_its_effort():
    belief = snapshot(bell(60, 150))
    bands = allocation_geojson(allocate_effort(belief, belief.sweepers["eye"], 5000, 0, 1))["features"]
    assert sum(band["properties"]["length"] for band in bands) == approx(5000)
    assert shapely.contains_xy(shape(bands[0]["geometry"]), 1, 1)


@pytest.mark.parametrize("side", [30, 2100])
def test_the_picture_is_north_up(side):
    heat = bell(side, side, x=5 * side, y=5 * side)
    grey = np.array(Image.open(io.BytesIO(map_png(snapshot(heat)))).convert("L"))
    assert 512 <= len(grey) <= 1024
    assert np.argwhere(grey == grey.min()).mean(0) / len(grey) == approx([0.25, 0.75], abs=0.01)


def test_a_geotiff_puts_each_cell_in_its_place():
    belief = on_earth(bell(41, 50, x=200, y=-100)[:35], 78, 15)
    with rasterio.MemoryFile(geotiff(belief, [belief.probability])) as file, file.open() as raster:
        values = raster.read(1)
        peak = Transformer.from_crs(raster.crs, 4326, always_xy=True).transform(
            *raster.xy(*divmod(values.argmax(), 41))
        )
    assert values[::-1] == approx(belief.probability, abs=1e-8)
    assert peak == approx(tuple(belief.to_world([200, -40])[0]), abs=1e-7)


def test_what_has_stranded_does_not_wash_out_what_floats():
    heat = 0.4 * bell(100, 150)
    heat[0, :3] = 0.2
    # The faintest 5% is an eighth of what floats, so it begins at an eighth of that cloud's peak.
    assert shading(heat, has_coast=True)[0][50, 50] == approx((8 / 20) ** 0.5, abs=0.02)
    assert shading(heat)[0][50, 50] < 0.1
