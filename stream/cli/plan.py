"""`plan`: areas for teams and routes for searchers, or the best allocation of an effort."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

from stream.cli.belief_options import add_belief_options, read_belief
from stream.cli.map_files import add_output_option, check_outputs, format_of, title_of, write_or_print, write_outputs
from stream.config.base import Problem, format_duration, parse_distance, parse_duration, parse_speed
from stream.config.loading import load_config
from stream.errors import BeliefstreamError
from stream.estimators.search.maps.effort import allocate_effort
from stream.estimators.search.maps.exports import as_json, plan_exports
from stream.estimators.search.maps.geojson import allocation_geojson, pattern_of, routes_geojson
from stream.estimators.search.maps.geotiff import geotiff
from stream.estimators.search.maps.navigation import mission
from stream.estimators.search.maps.picture import map_png
from stream.estimators.search.maps.planning import Plan, make_plan
from stream.estimators.search.maps.request import MOST_SEARCHERS, choose_sweeper, read_request
from stream.estimators.search.maps.snapshot import Snapshot
from stream.estimators.search.maps.wording import pattern_in_words
from stream.inference.grids.curves import Curve
from stream.inference.planning.patterns import PatternName

_MOST_STEPS, _MOST_CELL_STEPS = 100, 2**26
_PLAN_FORMATS = [".geojson", ".kml", ".gpx", ".csv", ".plan", ".png", ".html"]


def _positive(parse: Callable[[str], float]) -> Callable[[str], float]:
    def checked(text: str) -> float:
        try:
            value = parse(text)
        except Problem as problem:
            raise argparse.ArgumentTypeError(str(problem)) from None
        if not 0 < value < 1e12:
            raise argparse.ArgumentTypeError(f"{text!r} must be more than 0 and less than 1e12")
        return value

    return checked


def _distance(text: str) -> dict[str, float]:
    return {"distance": _positive(parse_distance)(text)}


def _point(text: str) -> dict[str, float]:
    try:
        return dict(zip("xy", map(float, text.split(",")), strict=True))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers such as 120,-40") from None


def configure(parser: argparse.ArgumentParser) -> None:
    # Else argparse takes the start -120,40 for an option.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    distance = _positive(parse_distance)
    add_output_option(parser, f"a plan as {', '.join(_PLAN_FORMATS)}; an allocation as .geojson, .tif or .png")

    group = parser.add_argument_group("each searcher", "Give an option once for all of them, or once for each.")

    def add_each(option: str, **details: Any) -> None:
        group.add_argument(option, action="append", default=[], **details)

    add_each("--start", type=_point, metavar="X,Y", help="in the grid's units")
    add_each("--start-lat", type=float, metavar="DEGREES")
    add_each("--start-lon", type=float, metavar="DEGREES")
    add_each("--name", help="without a start, it starts where the searcher of this name last reported")
    group.add_argument(
        "--distance",
        dest="budgets",
        action="append",
        default=[],
        type=_distance,
        metavar="DISTANCE",
        help="for a route: how far it can travel, such as 5km",
    )
    group.add_argument(
        "--hours",
        dest="budgets",
        action="append",
        type=lambda text: {"hours": text},
        metavar="HOURS",
        help="for an area: how long the team can be out",
    )
    add_each("--speed", type=_positive(parse_speed), help="needed with --hours; matters to a route if the target moves")
    add_each(
        "--at", metavar="TIME", help="when it is at its start, or on scene: a time with its zone, or a wait: 40min"
    )
    add_each(
        "--pattern", metavar="NAME", help=f"a pattern in place of a free route: {', '.join(get_args(PatternName))}"
    )
    add_each("--sensor", metavar="NAME", help="needed if the search has several that sweep")
    add_each("--width", type=distance, help="a sweep width in place of the sensor's")
    add_each("--curve", choices=get_args(Curve), help="a lateral range curve in place of the sensor's")

    add = parser.add_argument_group("routes").add_argument
    add("--searchers", type=int, metavar="N", help=f"how many, up to {MOST_SEARCHERS}")
    add("--return", dest="returns", action="store_true", help="end each route at its start")
    add("--simple", action=argparse.BooleanOptionalAction, help="few, long legs (default: for those on foot)")
    add("--care", type=float, default=1.0, metavar="X", help="plan for X times as long, from 0.001 to 10")
    add("--altitude", type=distance, help="above the take-off point; needed for a .plan file")

    add = parser.add_argument_group("an allocation instead of routes").add_argument
    add("--effort", type=distance, metavar="LENGTH", help="the track that all searchers together will make")
    add("--over", type=_positive(parse_duration), metavar="TIME", help="how long it takes; needed if the target moves")
    add("--steps", type=int, metavar="N", help="the periods that it is split into (default: 6 with --over)")
    add_belief_options(parser)


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    formats = [".geojson", ".png", ".tif"] if args.effort else _PLAN_FORMATS
    check_outputs(args, formats, [*args.files, *config.files])
    if bool(args.effort) == bool(args.budgets):
        raise BeliefstreamError(
            "give either --distance, for routes, or --effort, for an allocation, or --hours, for areas"
        )
    if args.effort:
        _allocate(args, read_belief(args, config))
    else:
        _route(args, read_belief(args, config), config.timezone)


def _route(args: argparse.Namespace, snapshot: Snapshot, zone: tzinfo) -> None:
    missions = [path for path in args.output if format_of(path) == ".plan"]
    if snapshot.crs is None and {".gpx", ".kml", ".plan"} & set(map(format_of, args.output)):
        raise BeliefstreamError(
            "a .kml, .gpx or .plan file needs a grid on the Earth, given by lat and lon; "
            "on a plane the name must end in .geojson, .csv, .png or .html"
        )
    if missions and not any("distance" in budget for budget in args.budgets):
        raise BeliefstreamError("a .plan file is for a route, so it needs --distance")
    if missions and not args.altitude:
        raise BeliefstreamError("a .plan file needs --altitude: the height to fly at, above the take-off point")
    if args.over or args.steps:
        raise BeliefstreamError("--over and --steps go with --effort; a route's time comes from its --speed")
    for start in args.start if snapshot.crs else ():
        if any(start.values()) and _looks_like_degrees(snapshot, start["x"], start["y"]):
            raise BeliefstreamError(
                "--start is in metres from the middle; for degrees, use --start-lat and --start-lon"
            )
    body = {"searchers": _searchers(args), "return": args.returns, "care": args.care, "simple": args.simple}
    plan = make_plan(snapshot, read_request(body, snapshot))
    _describe(plan, snapshot)
    makers = plan_exports(snapshot, routes_geojson(snapshot, plan), title_of(args), zone)
    if not missions or len(missions) < len(args.output):
        write_or_print([path for path in args.output if path not in missions], makers)
    for number, route in enumerate(plan.routes if missions else [], 1):
        paths: list[Path] = [p.with_stem(f"{p.stem}-{number}") if plan.routes[1:] else p for p in missions]
        write_outputs(paths, {".plan": partial(as_json, mission(snapshot, route, args.altitude))})


def _looks_like_degrees(snapshot: Snapshot, first: float, second: float) -> bool:
    middle = snapshot.to_world([0, 0])[0]
    return min(math.dist(middle, (first, second)), math.dist(middle, (second, first))) < 1


def _searchers(args: argparse.Namespace) -> list[dict[str, Any]]:
    if len(args.start_lat) != len(args.start_lon) or (args.start and args.start_lat):
        raise BeliefstreamError("give each start as --start X,Y, or each as --start-lat and --start-lon")
    options = {
        key: getattr(args, key) for key in ("name", "budgets", "speed", "sensor", "width", "curve", "at", "pattern")
    }
    on_earth = [{"lat": lat, "lon": lon} for lat, lon in zip(args.start_lat, args.start_lon, strict=True)]
    options["start"] = args.start or on_earth
    count = max(map(len, options.values())) if args.searchers is None else args.searchers
    if not 1 <= count <= MOST_SEARCHERS:
        raise BeliefstreamError(f"plan for 1 to {MOST_SEARCHERS} searchers, not {count}")
    for key, values in options.items():
        if len(values) not in (0, 1, count):
            option = "--hours or --distance" if key == "budgets" else f"--{key}"
            raise BeliefstreamError(f"{option} is given {len(values)} times; give it once, or for each of the {count}")
    given = [{key: values[each % len(values)] for key, values in options.items() if values} for each in range(count)]
    return [searcher.pop("budgets") | searcher for searcher in given]


def _describe(plan: Plan, snapshot: Snapshot) -> None:
    for task in plan.tasks:
        hours, spacing = task.length / task.team.speed / 3600, task.team.sweeper.width / task.coverage
        work = f"{hours:.1f} h in lanes {spacing:.0f}{' m' * bool(snapshot.crs)} apart"
        figures = f"POA {task.poa:.1%}, POD {task.pod:.0%}, adds {task.success:.1%}"
        print(f"{task.team.name}: area {task.area}, {work}, {figures}", file=sys.stderr)
    for route in plan.routes:
        assignment, unit = route.assignment, " m" if snapshot.crs else ""
        line = f"{assignment.name}: {route.length:,.0f}{unit}, {len(route.points)} waypoints, adds {route.success:.1%}"
        if snapshot.moves and not assignment.speed and math.isfinite(assignment.pace):
            line += f", if it travels at its max_speed of {assignment.pace:g}; the target moves, so give --speed"
        if assignment.distance < assignment.sweeper.width:
            line += "; that is less than one sweep width: does --distance lack its unit, such as km?"
        print(line + (f"\n  {_in_words(pattern_of(snapshot, route), unit)}" if route.pattern else ""), file=sys.stderr)
    print(f"chance of a find: {plan.success:.1%}", file=sys.stderr)


def _in_words(pattern: dict[str, Any], unit: str) -> str:
    x, y = pattern["commence"]
    place = f"{y:.5f}, {x:.5f}" if unit else f"{x:.6g}, {y:.6g}"
    return pattern_in_words(pattern, place, lambda length: f"{length:,.5g}{unit}")


def _allocate(args: argparse.Namespace, snapshot: Snapshot) -> None:
    if snapshot.moves and not args.over:
        raise BeliefstreamError("the target moves, so say with --over how long the effort will take")
    if max(map(len, (args.sensor, args.width, args.curve))) > 1:
        raise BeliefstreamError("an allocation is for one sensor")
    steps = (6 if args.over else 1) if args.steps is None else args.steps
    if not 1 <= steps <= (most := min(_MOST_STEPS, _MOST_CELL_STEPS // snapshot.probability.size)):
        raise BeliefstreamError(f"--steps must be from 1 to {most} on this grid")
    sensor, sweeper = choose_sweeper(
        snapshot, *(next(iter(given), None) for given in (args.sensor, args.width, args.curve))
    )
    allocation = allocate_effort(snapshot, sweeper, args.effort, args.over or 0, steps, sensor)
    period = f" in {steps} steps of {format_duration(allocation.step)}" if args.over else ""
    print(f"chance of a find{period}: {allocation.success:.1%}", file=sys.stderr)
    makers = {
        ".geojson": lambda: as_json(allocation_geojson(allocation)),
        ".png": lambda: map_png(replace(allocation.snapshot, probability=np.sum(allocation.coverage, axis=0))),
        ".tif": lambda: geotiff(allocation.snapshot, allocation.coverage),
    }
    write_or_print(args.output, makers)
