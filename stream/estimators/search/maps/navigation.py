"""Routes as files for a handheld receiver (GPX) and for a drone (a QGroundControl plan)."""

from typing import Any

from gpxpy.gpx import GPX, GPXRoute, GPXRoutePoint

from stream.errors import BeliefstreamError
from stream.estimators.search.maps.geojson import Json
from stream.estimators.search.maps.planning import Route
from stream.estimators.search.maps.snapshot import Snapshot

# From MAVLink's MAV_CMD, MAV_FRAME, MAV_AUTOPILOT and MAV_TYPE, and QGroundControl's altitude modes.
_WAYPOINT, _RETURN_TO_LAUNCH, _TAKE_OFF, _CHANGE_SPEED = 16, 20, 22, 178
_NO_PLACE, _ABOVE_HOME = 2, 3
_GENERIC_AUTOPILOT, _QUADROTOR, _RELATIVE_ALTITUDE = 0, 2, 1
_GROUND_SPEED, _SAME_THROTTLE = 1, -1


def plan_gpx(snapshot: Snapshot, plan: Json) -> str:
    """A route for each searcher, and one round the edge of each team's area."""
    lines = []
    for feature in plan["features"]:
        task, points = feature["properties"], feature["geometry"]["coordinates"]
        if "area" in task:
            purpose = f"The edge of the area, to search to a POD of {task['pod']:.0%}"
            lines += [(f"{task['searcher']} {task['area']}", purpose, rings[0]) for rings in points]
        else:
            purpose = f"{task['length']:.0f} m, with a chance of {task['success']:.1%} of a find"
            lines.append((task["searcher"], purpose, points))
    document = GPX()
    document.creator = "beliefstream"
    for name, purpose, points in lines:
        line = GPXRoute("".join(filter(str.isprintable, name)), purpose)
        line.points = [GPXRoutePoint(lat, lon) for lat, lon in _waypoints(snapshot, points, "GPX")]
        document.routes.append(line)
    return document.to_xml("1.1")


def mission(snapshot: Snapshot, route: Route, altitude: float) -> dict[str, Any]:
    """Takes off at the start, flies the route at `altitude` above it, and returns to launch if the route does."""
    home, *onward = _waypoints(snapshot, snapshot.to_world(route.points).tolist(), "a QGroundControl plan")
    speed = route.assignment.speed
    steps: list[tuple[int, list[float | None]]] = [(_TAKE_OFF, [0, 0, 0, None, *home, altitude])]
    if speed:
        steps.append((_CHANGE_SPEED, [_GROUND_SPEED, speed, _SAME_THROTTLE, 0, 0, 0, 0]))
    steps += [(_WAYPOINT, [0, 0, 0, None, *place, altitude]) for place in onward]
    if route.assignment.returns:
        steps.append((_RETURN_TO_LAUNCH, [0] * 7))
    placed = {"frame": _ABOVE_HOME, "Altitude": altitude, "AltitudeMode": _RELATIVE_ALTITUDE}
    items = [
        {"type": "SimpleItem", "doJumpId": number, "command": command, "params": params, "autoContinue": True}
        | (placed | {"AMSLAltAboveTerrain": None} if command in (_TAKE_OFF, _WAYPOINT) else {"frame": _NO_PLACE})
        for number, (command, params) in enumerate(steps, 1)
    ]
    return {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "beliefstream",
        "mission": {
            "version": 2,
            "firmwareType": _GENERIC_AUTOPILOT,
            "vehicleType": _QUADROTOR,
            "globalPlanAltitudeMode": _RELATIVE_ALTITUDE,
            "cruiseSpeed": speed or 15,
            "hoverSpeed": speed or 5,
            "plannedHomePosition": [*home, 0],
            "items": items,
        },
        "geoFence": {"version": 2, "circles": [], "polygons": []},
        "rallyPoints": {"version": 2, "points": []},
    }


def _waypoints(snapshot: Snapshot, points: list[list[float]], purpose: str) -> list[tuple[float, float]]:
    if snapshot.crs is None:
        raise BeliefstreamError(f"{purpose} needs a grid on the Earth, given by lat and lon")
    # GPX allows a longitude of -180, but not of 180.
    return [(round(lat, 8), round((round(lon, 8) + 180) % 360 - 180, 8)) for lon, lat in points]
