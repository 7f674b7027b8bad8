"""Lateral range curves, and the exposure along a track that gives rise to them. Lengths are in sweep widths.

A searcher exposes a point at a rate that depends only on their distance, and misses it with the chance
exp(-exposure). Exposure adds up along the track, so it does not matter into how many stretches a pass is cut.
The rate that gives a curve after one endless pass is the inverse Abel transform of -log(1 - curve).
"""

import math
from functools import cache
from typing import Literal

import numpy as np

from stream.inference.arrays import Floats

Curve = Literal["exponential", "inverse_cube", "definite"]

REACH = {"definite": 0.5, "exponential": 4.0, "inverse_cube": 8.0}
"""Beyond this a searcher exposes nothing."""
_ACROSS, _ALONG = 512, 128


def lateral(curve: str, distance: Floats) -> Floats:
    """The chance of detection in one straight pass."""
    if curve == "definite":
        return (np.abs(distance) <= 0.5).astype(np.float64)
    chance: Floats = -np.expm1(-_pass_exposure(curve, np.abs(distance)))
    return chance


def _pass_exposure(curve: str, distance: Floats) -> Floats:
    distance = np.maximum(distance, 1e-9)
    if curve == "inverse_cube":
        return 1 / (4 * math.pi * distance**2)
    return -np.log1p(-np.exp(-2 * distance))


def _rate(curve: str, distance: Floats) -> Floats:
    """Exposure for each unit of track, up to a factor."""
    if curve == "inverse_cube":
        return distance**-3
    knots = np.geomspace(1e-6, 8, 400)
    stretched = np.minimum(knots[:, None] * np.cosh(np.arange(0.025, 18, 0.05)), 300)
    rates = (1 / np.expm1(2 * stretched)).sum(axis=1)
    rate: Floats = np.exp(np.interp(np.log(distance), np.log(knots), np.log(rates)))
    return rate


def _bounded_exposure(curve: str, distance: Floats) -> Floats:
    """One pass's exposure with its endless tail folded back within reach, so that none of the width is lost."""
    reach = REACH[curve]

    def kept(x: Floats) -> Floats:
        return np.sin(np.pi / 2 * np.clip((reach - x) / (reach / 4), 0, 1)) ** 2

    far = np.geomspace(reach / 2, 1e7, 20_000)
    tail = np.trapezoid(_pass_exposure(curve, far) * (1 - kept(far)), far)
    spread = np.sin(np.pi * np.clip((reach - distance) / (reach / 2), 0, 1)) ** 2 / (reach / 4)
    exposure: Floats = _pass_exposure(curve, distance) * kept(distance) + tail * spread
    return exposure


@cache
def exposure_table(curve: str) -> Floats:
    """The exposure still to come, by distance across the track and by how far the searcher is past the point.

    Both axes run from 0 to the reach in equal steps of the square root. The definite curve needs no table.
    """
    if curve == "definite":
        return np.zeros((0, 0))
    reach = REACH[curve]
    across = reach * (np.maximum(np.arange(_ACROSS + 1), 0.4) / _ACROSS) ** 2
    edges = reach * np.linspace(0, 1, 2 * _ALONG + 1) ** 2
    distance = np.hypot(across[:, None], (edges[1:] + edges[:-1]) / 2)
    pieces = _rate(curve, distance) * np.diff(edges) * (distance < reach)
    to_come = np.cumsum(pieces[:, ::-1], axis=1)[:, ::-2][:, : _ALONG + 1]
    table = np.zeros((_ACROSS + 2, _ALONG + 2))
    table[:-1, :_ALONG] = to_come / np.maximum(to_come[:, :1], 1e-300) * _bounded_exposure(curve, across)[:, None] / 2
    return table
