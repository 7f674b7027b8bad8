"""A search's config in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from stream.config.base import format_duration
from stream.config.search import SearchConfig
from stream.config.search.ground import Scenario
from stream.config.search.motion import Motion
from stream.config.shared_inputs import shared_inputs
from stream.estimators.wording import describe_source, listed, percent

_SHAPES = ("uniform", "gaussian", "rings", "raster", "polygons", "geojson", "lines")


def describe_point(point: Mapping[str, Any]) -> str:
    return f"{point['lat']:.4f}, {point['lon']:.4f}" if "lat" in point else f"{point['x']:.5g}, {point['y']:.5g}"


def describe(config: SearchConfig) -> Iterator[str]:
    (rows, columns), grid = config.grid.shape, config.grid
    unit, place = (" m", f" around {grid.lat:g}, {grid.lon:g}") if grid.on_earth else ("", " on a plane")
    yield f"searches {columns:,} by {rows:,} cells of {grid.cell:g}{unit}{place}."
    total = sum(scenario.weight for scenario in config.prior)
    yield f"The prior is {listed(f'{_shape(each)} ({percent(each.weight / total)})' for each in config.prior)}."
    if config.areas:
        yield f"Its areas are those of {config.areas.name}."
    sources = config.sources()
    for name, sensor in config.sensors.items():
        yield f"Sensor {name} reports {describe_source(name, sources[name], name in shared_inputs(config))}."
        if sweep := sensor.sweep:
            yield f"  It sweeps {sweep.width:g}{unit} wide along its track, with the {sweep.curve} curve."
            gaps = f"long steps between fixes over {format_duration(sweep.max_gap)} apart"
            yield f"  Nothing is earned by {gaps}, or by travel over {sweep.max_speed:g}{unit}/s."
        if radial := sensor.radial:
            falls = f"times {radial.decay:g} for each {radial.per:g}{unit} away"
            yield f"  A look finds the target with {percent(radial.p0)} right there, {falls}."
        contacts = f"weighed against a false alarm rate of {sensor.false_alarm:g}" if sensor.false_alarm else None
        yield f"  Contacts are {contacts or 'rejected, since it has no false_alarm rate'}."
        if sensor.keep_out:
            yield f"  It keeps out of {listed(path.name for path in sensor.keep_out)}."
        if sensor.never_worked:
            yield f"  There is a {percent(sensor.never_worked)} chance that it never worked."
    yield from _describe_motion(config.motion, grid.on_earth) if config.motion else ["The target does not move."]


def _shape(scenario: Scenario) -> str:
    return " along ".join(key for key in _SHAPES if getattr(scenario, key))


def _describe_motion(motion: Motion, on_earth: bool) -> Iterator[str]:
    causes = [key for key in ("current", "wind", "diffusion") if getattr(motion, key)]
    yield f"The target moves by {listed(causes)}." if causes else "Nothing is given that moves the target."
    if error := motion.drift_error(on_earth):
        unit = " m/s" if on_earth else " a second"
        yield f"  Its drift may be wrong by {error:.2g}{unit}, for some {format_duration(motion.persistence)} on end."
    if motion.coast:
        yield f"  It strands on the land of {motion.coast.name}."
    total = sum(scenario.weight for scenario in motion.scenarios.values())
    for name, scenario in motion.filled_scenarios().items() if motion.scenarios else ():
        kind = f", drifts as a {scenario.leeway.replace('_', ' ')}" if isinstance(scenario.leeway, str) else ""
        yield f"  Scenario {name} ({percent(scenario.weight / total)}){kind}."
