"""Areas and barriers that the tests share, on a plane 2 km wide."""

import json

import shapely

from stream import SearchGrid
from stream.estimators.search.maps.areas import areas_of
from stream.estimators.search.maps.planning import make_plan
from stream.estimators.search.maps.request import read_request

GRID = {"x": [-990, 990], "y": [-990, 990], "cell": 20}
TEAM = {"sweep": {"width": 40, "max_speed": 3}}
HALVES = {"west": shapely.box(-1000, -1000, 0, 1000), "east": shapely.box(0, -1000, 1000, 1000)}


def collection(shapes, key="name"):
    features = [
        {"type": "Feature", "properties": {key: name}, "geometry": shape.__geo_interface__}
        for name, shape in shapes.items()
    ]
    return json.dumps({"type": "FeatureCollection", "features": features})


def site(areas=HALVES, barriers=None, team=None, **settings):
    search = SearchGrid(**({"grid": GRID, "sensors": {"team": TEAM | (team or {})}} | settings))
    for verb, shapes in ("add_area", areas), ("add_barrier", barriers):
        for name, shape in (shapes or {}).items():
            search.command(verb, name=name, geometry=shape.__geo_interface__)
    return search


def figures(search):
    return {area.name: area for area in areas_of(search.snapshot())}


def plan_for(search, **request):
    snapshot = search.snapshot()
    return make_plan(snapshot, read_request({"care": 0.05} | request, snapshot))
