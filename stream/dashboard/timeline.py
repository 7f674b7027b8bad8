"""What the page draws for one entity of a posterior or an HMM: readings, probabilities and segments over time."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
import orjson

from stream.config.discrete import DiscreteConfig, PosteriorConfig
from stream.dashboard.history import Channel, Trail
from stream.errors import UnreadableError
from stream.readings.fields import ABSENT, number, symbol

MOST_STATES = 8
MOST_CHANNELS = 8
_PREVIEW_ESTIMATES = 100
_PREVIEW_CHANNELS = 1


class _Moment(msgspec.Struct, gc=False):
    time: datetime
    probabilities: dict[str, float]


_decode_moment = msgspec.json.Decoder(_Moment).decode


def timeline(
    config: DiscreteConfig, estimate: dict[str, Any], trail: Trail, channels: Sequence[Channel], preview: bool
) -> dict[str, Any]:
    skipped = max(0, len(trail.estimates) - _PREVIEW_ESTIMATES) if preview else 0
    moments = [*map(_decode_moment, islice(trail.estimates, skipped, None)), msgspec.convert(estimate, _Moment)]
    times = np.array([moment.time.timestamp() for moment in moments])
    order = np.argsort(times, kind="stable")
    probabilities = np.array([list(moment.probabilities.values()) for moment in moments])[order].T
    # More lines than this cannot be told apart, so those that came closest to being true are kept.
    shown = np.sort(np.argsort(-(probabilities.max(axis=1) + probabilities[:, -1]), kind="stable")[:MOST_STATES])
    names = list(estimate["probabilities"])
    readings = sorted(trail.readings, key=itemgetter(0))
    # One from before the start is kept, as its value may still have been held.
    readings = readings[max(0, bisect_left(readings, times.min() - 0.001, key=itemgetter(0)) - 1) :]
    return {
        "states": [names[state] for state in shown],
        "decide_at": config.decide_at if isinstance(config, PosteriorConfig) else None,
        "threshold": config.threshold,
        "times": times[order].round(3),
        "probabilities": np.ascontiguousarray(probabilities[shown].round(4)),
        "segments": [orjson.Fragment(segment) for segment in trail.segments],
        "channels": [
            _plotted(channel, [(each[0], each[2 + column]) for each in readings if channel.position in each[1]])
            for column, channel in enumerate(channels[: _PREVIEW_CHANNELS if preview else MOST_CHANNELS])
        ],
    }


def _plotted(channel: Channel, readings: list[tuple[float, Any]]) -> dict[str, Any]:
    """Values as the input reads them. A missing one is null, which breaks the line."""
    symbols = channel.source.family in ("categorical", None)
    scale, offset = channel.measure.scale, channel.measure.offset
    times, values = [], []
    for time, value in readings:
        if value is not ABSENT:
            with suppress(UnreadableError):
                values.append(symbol(value) if symbols else number(value) * scale + offset)
                times.append(round(time, 3))
    return {
        "name": channel.name,
        "input": channel.input_name,
        "symbols": symbols,
        "held": channel.source.evidence == "latest",
        "hold": channel.source.hold,
        "times": times,
        "values": values,
    }
