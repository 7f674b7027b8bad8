"""The command `track`, which loads a recorded or drawn track into a search."""

import math
from collections import Counter
from typing import Annotated, Any

import numpy as np
import xxhash
from pydantic import Field

from stream.config.base import Model
from stream.errors import refusal
from stream.estimators.search.command_bodies import Answer, Label, read_body, sensor_named
from stream.estimators.search.looks import Detector
from stream.estimators.search.reasons import reason_for
from stream.estimators.search.reports import Report
from stream.estimators.search.search import Search
from stream.estimators.search.tracks import MOST_FIXES_A_LEG
from stream.inference.arrays import Bools, Floats
from stream.inference.grids.fixes import ACCURACY, LEG, TIME, X, Y
from stream.inference.grids.strides import END_TIME, START_TIME, STATUS, SWEPT
from stream.readings.times import iso_time

MOST_POINTS = 5000
_MOST_PACED_POINTS = 20_000
_LEAST_RECORDED = 50
"""A line of fewer points was drawn, and its long legs are meant."""
_CLOCK_SLACK = 300.0
_EARLIEST = 365 * 86_400.0
_ADVICE = "if the target stays put, it can be loaded as untimed (--untimed)"


class _Track(Model):
    searcher: Label
    points: Annotated[list[Annotated[list[float | None], Field(min_length=2, max_length=4)]], Field(min_length=1)]
    """As in GeoJSON, longitude and latitude on the Earth. Then the time, and the accuracy."""
    sensor: Label | None = None
    track: Label | None = None
    """The parts of a long track share this name."""
    untimed: bool = False


def load_track(search: Search, body: Any, now: float) -> Answer:
    if isinstance(body, dict) and isinstance(body.get("points"), list) and len(body["points"]) > MOST_POINTS:
        raise refusal(f"one command takes at most {MOST_POINTS:,} points; send the rest under the same `track` name")
    given = read_body(_Track, body)
    detector, fixes = _sweeping_sensor(search, given.sensor), _fixes(search, given)
    content, count = xxhash.xxh64_hexdigest(fixes.tobytes()), len(fixes)
    track_id, loaded, mistimed = given.track or content, {key[2] for key in search.tracks}, 0
    # Each part with no times is a line of its own, and its name goes on after a slash.
    name = f"{track_id}/{content}" if given.untimed else track_id
    if given.untimed and search.moves:
        raise refusal("the target moves, so a track with no times cannot be credited")
    if loaded & {name, track_id} if given.untimed else any(each.startswith(f"{track_id}/") for each in loaded):
        fixes, repeated = fixes[:0], count
    elif given.untimed:
        fixes, repeated = _paced(fixes, detector, now), 0
    else:
        fixes = fixes[_well_timed(fixes[:, TIME], now)]
        known = _already_credited(search, detector, given.searcher, fixes)
        fixes, repeated, mistimed = fixes[~known], int(known.sum()), count - len(fixes)
    reports = [
        (Report(detector, given.searcher, x, y, accuracy=accuracy, segment=name), time)
        for time, x, y, accuracy in fixes.tolist()
    ]
    for report, time in reports:
        search.check(report, time)
    before, tally = search.ledger.belief.success, _tally(search, name)
    for report, time in reports:
        repeated += search.take(report, time).status == "repeated"
    gain, tally = max(search.ledger.belief.success - before, 0), _tally(search, name) - tally
    lost = [
        {"status": status, "fixes": fixes, "reason": reason_for(status, detector)}
        for status, fixes in tally.most_common()
        if status != "swept"
    ]
    lost += [{"status": "untimed", "fixes": mistimed, "reason": "their times are missing or wrong"}] * bool(mistimed)
    text = f"The track of {given.searcher} has {count:,} points, and adds {gain:.2%} to the chance of success."
    text += f" {min(repeated, count):,} were there already, and count once." * bool(repeated)
    text += "".join(f" {each['fixes']:,} earned nothing: {each['reason']}." for each in lost)
    figures = {"points": count, "repeated": min(repeated, count), "success": gain, "uncredited": lost}
    return {"text": text, "track": track_id, "searcher": given.searcher, "sensor": detector.sensor} | figures


def _tally(search: Search, name: str) -> Counter[str]:
    return sum((track.tally for key, track in search.tracks.items() if key[2] == name), Counter[str]())


def _sweeping_sensor(search: Search, name: str | None) -> Detector:
    sweeping = [detector for detector in search.site.detectors.values() if detector.sweeps]
    if name is None and len(sweeping) == 1:
        return sweeping[0]
    if name is None or not (detector := sensor_named(search, name)).sweeps:
        raise refusal(
            f"a track needs a sensor with a sweep: {', '.join(each.sensor for each in sweeping) or 'add one'}"
        )
    return detector


def _fixes(search: Search, given: _Track) -> Floats:
    """Rows of time, x, y and accuracy."""
    first, second, times, accuracy = np.array([[*point, None, None][:4] for point in given.points], np.float64).T
    grid = search.scene.geometry
    if not ((np.abs(first) <= (360 if grid.crs else 1e12)) & (np.abs(second) <= (90 if grid.crs else 1e12))).all():
        raise refusal("each point starts with " + ("longitude and latitude in degrees" if grid.crs else "x and y"))
    x, y = grid.to_plane(second, first) if grid.crs else (first, second)
    return np.column_stack([times, x, y, np.where(accuracy < 0, np.inf, np.nan_to_num(accuracy))])


def _well_timed(times: Floats, now: float) -> Bools:
    """A few wrong times, as from before a receiver's first fix, are left out. More mean a broken clock."""
    good: Bools = (times >= (_EARLIEST if now > _EARLIEST else 0)) & (times <= now + _CLOCK_SLACK)
    if np.isnan(times).mean() >= 0.5:
        raise refusal(f"a track of {len(times):,} points has no times, so its speed is unknown; {_ADVICE}")
    if good.mean() <= 0.5:
        wrong = float(np.clip(np.nanmedian(times[~good]), 0, 1e11 - 1))
        raise refusal(f"the track's clock is wrong, as it says {iso_time(wrong)}; {_ADVICE}")
    times = times[good]
    if len(times) > 2 and np.ptp(times) == 0:
        raise refusal(f"the track's clock is wrong, as all its points have one time; {_ADVICE}")
    if np.unique(times // LEG, return_counts=True)[1].max() > MOST_FIXES_A_LEG:
        raise refusal(f"a track takes at most {MOST_FIXES_A_LEG} fixes in 2 minutes")
    return good


def _already_credited(search: Search, detector: Detector, searcher: str, fixes: Floats) -> Bools:
    """The fixes that lie on what this searcher has swept at that time, as when a phone has also reported live."""
    known, times = np.zeros(len(fixes), np.bool_), fixes[:, TIME]
    for (_, name, _), track in search.tracks.items():
        if name != searcher or track.detector.sensor != detector.sensor:
            continue
        stretches = track.stretches
        if len(swept := stretches[stretches[:, STATUS] == SWEPT]):
            nearest = swept[np.minimum(swept[:, END_TIME].searchsorted(times), len(swept) - 1)]
            x, y = (np.interp(times, track.fixes[:, TIME], track.fixes[:, axis]) for axis in (X, Y))
            near = np.hypot(fixes[:, X] - x, fixes[:, Y] - y) <= detector.known_step
            known |= (nearest[:, START_TIME] <= times) & (times <= nearest[:, END_TIME]) & near
    return known


def _paced(fixes: Floats, detector: Detector, now: float) -> Floats:
    """The track as if it had just been searched at a steady pace, so that the usual rules apply to it.

    In a recorded track, a step far longer than the others is where the receiver was off, and is given a gap's time.
    """
    stride = max(detector.width, detector.jitter)
    pace = min(detector.max_speed / 2, max(stride / 20, 2 * stride / detector.max_gap), 4.0)
    steps = np.hypot(*np.diff(fixes[:, [X, Y]], axis=0).T)
    recorded = len(fixes) >= _LEAST_RECORDED
    gaps = steps > (max(detector.known_step, 10 * float(np.median(steps))) if recorded else math.inf)
    seconds = np.where(gaps, 2 * detector.longest_gap, np.maximum(steps / pace, 2 * LEG / MOST_FIXES_A_LEG))
    pieces = np.append(0, np.cumsum(np.where(gaps, 1, np.ceil(seconds / (min(detector.max_gap, LEG) / 2)))))
    if pieces[-1] > _MOST_PACED_POINTS:
        raise refusal("the line is too long to be one sortie; are its coordinates right?")
    fixes[:, TIME] = np.append(0, np.cumsum(seconds)) + (now - seconds.sum())
    at = np.arange(pieces[-1] + 1)
    accuracy = fixes[pieces.searchsorted(at), ACCURACY]
    return np.column_stack([*(np.interp(at, pieces, fixes[:, column]) for column in (TIME, X, Y)), accuracy])
