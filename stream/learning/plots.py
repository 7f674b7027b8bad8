"""An evaluation as a page with no script and no network: the timeline, and a calibration plot."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from html import escape
from itertools import pairwise

import numpy as np

from stream.inference.arrays import Floats, Ints
from stream.learning.evaluation import Evaluation

_MOST_ENTITIES = 4
_LEFT, _WIDTH, _BAND, _CHANCES, _SQUARE = 90, 960, 26, 130, 300
_COLOURS = ["#88ccee", "#cc6677", "#ddcc77", "#117733", "#332288", "#aa4499", "#44aa99", "#999933", "#882255", "#888"]
_WRONG = "#d00"
_TICKS = [*(size * 10**power for power in (-1, 0) for size in (1, 2, 5)), 10, 30, 60, 120, 300, 600, 1800, 3600]
_TICKS += [3600 * hours for hours in (2, 3, 6, 12, 24, 48, 7 * 24, 28 * 24, 91 * 24, 364 * 24)]
_STYLE = (
    "body{font:15px system-ui,sans-serif;max-width:1100px;margin:2em auto;padding:0 1em;color:#222;background:#fff}"
    "svg{display:block;max-width:100%;font-size:12px}h2{font-size:1.1em;margin:1.5em 0 .4em}"
    "i{display:inline-block;width:.8em;height:.8em;margin:0 .3em}span{margin-right:1em;white-space:nowrap}"
)


def page(evaluations: Mapping[str, Evaluation], zone: tzinfo) -> str:
    parts = [f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Evaluation</title><style>{_STYLE}</style>']
    for name, evaluation in evaluations.items():
        steps, live = evaluation.history.steps, evaluation.tracks["live"]
        mistakes = np.bincount(steps.entity, steps.importance * (steps.labels >= 0) * (live.states != steps.labels))
        entities = np.unique(steps.entity)
        worst = entities[np.argsort(-mistakes[entities], kind="stable")[:_MOST_ENTITIES]]
        scores = (f"{kind}: {track.scores.accuracy:.2%} right" for kind, track in evaluation.tracks.items())
        parts.append(f"<h1>{escape(name)}</h1><p>{'; '.join(scores).capitalize()}.")
        if len(entities) > len(worst):
            parts.append(f" Of {len(entities):,} entities, these {len(worst)} have the most mistakes.")
        parts.append(f"</p>{_legend(evaluation.history.config.names)}")
        for entity in worst.tolist():
            parts += f"<h2>{escape(evaluation.history.entities[entity])}</h2>", *_timeline(evaluation, entity, zone)
        parts += "<h2>Calibration</h2>", _legend(list(evaluation.tracks), 3), *_calibration(evaluation)
    return "\n".join([*parts, "</html>\n"])


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _legend(names: Sequence[str], first: int = 0) -> str:
    keys = (
        f'<span><i style="background:{_colour(n)}"></i>{escape(name)}</span>' for n, name in enumerate(names, first)
    )
    return f"<p>{' '.join(keys)}</p>"


def _text(x: float, y: float, words: str, anchor: str = "end") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def _timeline(evaluation: Evaluation, entity: int, zone: tzinfo) -> Iterator[str]:
    """Drawn a pixel's column at a time, so that its size does not grow with the history."""
    steps, names, live = evaluation.history.steps, evaluation.history.config.names, evaluation.tracks["live"]
    own = np.flatnonzero(steps.entity == entity)
    if len(labelled := np.flatnonzero(steps.labels[own] >= 0)):
        own = own[labelled[0] : labelled[-1] + 1]
    moments = np.maximum.accumulate(evaluation.moments[own])
    start, span = moments[0], np.ptp(moments) * (1 + 1 / len(own)) or 1.0
    shown = own[moments.searchsorted(start + span * (np.arange(_WIDTH) + 0.5) / _WIDTH, "right") - 1]
    bands = {"label": steps.labels[shown]} | {kind: one.states[shown] for kind, one in evaluation.tracks.items()}
    top = (len(bands) + 1) * _BAND
    yield f'<svg viewBox="0 0 {_LEFT + _WIDTH + 50} {top + _CHANCES + 44}" role="img" aria-label="Timeline">'
    for level, (kind, states) in enumerate(bands.items()):
        yield _text(_LEFT - 8, (level + 0.4) * _BAND, kind)
        for first, end in _runs(states):
            if (state := states[first]) >= 0:
                yield _box(first, end, level * _BAND, _BAND - 4, _colour(state), names[state])
    wrong = (steps.labels[own] >= 0) & (live.states[own] != steps.labels[own])
    marked = np.bincount(((moments[wrong] - start) / span * _WIDTH).astype(int), minlength=_WIDTH)[:_WIDTH] > 0
    marked |= (bands["label"] >= 0) & (bands["label"] != bands["live"])
    yield _text(_LEFT - 8, top - _BAND + 6, "live mistakes")
    yield from (
        _box(first, end, top - _BAND, 12, _WRONG, "wrong") for first, end in _runs(marked.astype(int)) if marked[first]
    )
    yield from _stacked(live.probabilities[shown], top)
    for moment, words in _ticks(start, span, zone if evaluation.unit == "seconds" else None):
        x = _LEFT + (moment - start) / span * _WIDTH
        yield f'<path d="M{x:.0f} {top + _CHANCES}v5" stroke="#222"/>' + _text(x, top + _CHANCES + 14, words, "middle")
    yield _text(
        _LEFT + _WIDTH / 2, top + _CHANCES + 34, str(zone) if evaluation.unit == "seconds" else "step", "middle"
    )
    yield "</svg>"


def _runs(values: Ints) -> Iterator[tuple[int, int]]:
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    return pairwise(edges)


def _box(first: int, end: int, top: int, height: int, colour: str, name: str) -> str:
    place = f'x="{_LEFT + first}" y="{top}" width="{end - first}" height="{height}"'
    return f'<rect {place} fill="{colour}" shape-rendering="crispEdges"><title>{escape(name)}</title></rect>'


def _stacked(chances: Floats, top: int) -> Iterator[str]:
    """Each state's area runs down to the axis, and is painted over by the states before it."""
    heights = np.rint(top + _CHANCES * (1 - np.cumsum(chances, axis=1))).astype(int)
    for state, edge in reversed(list(enumerate(heights.T))):
        outline = "".join(f"V{edge[first]}H{_LEFT + end}" for first, end in _runs(edge))
        yield f'<path d="M{_LEFT} {top + _CHANCES}{outline}V{top + _CHANCES}z" fill="{_colour(state)}"/>'
    for share, words in (0.03, "100%"), (0.45, "live"), (0.55, "probability"), (0.97, "0%"):
        yield _text(_LEFT - 8, top + share * _CHANCES, words)


def _ticks(start: float, span: float, zone: tzinfo | None) -> Iterator[tuple[float, str]]:
    """At round local times, or with no zone, at round numbers of steps."""
    if zone is None:
        size = 10 ** max(np.ceil(np.log10(span / 10)), 0)
        yield from ((step, f"{step:,.0f}") for step in np.arange(np.ceil(start / size) * size, start + span, size))
        return
    apart = next((apart for apart in _TICKS if span / apart <= 9), _TICKS[-1])
    offset = datetime.fromtimestamp(start, zone).utcoffset()
    ahead = offset.total_seconds() if offset else 0
    form = "%H:%M:%S" if apart < 60 else "%d %b %H:%M" if apart < 86_400 else "%d %b %Y"
    for moment in np.arange(np.ceil((start + ahead) / apart) * apart - ahead, start + span, apart).tolist():
        yield moment, datetime.fromtimestamp(moment, zone).strftime(form)


def _calibration(evaluation: Evaluation) -> Iterator[str]:
    bottom = 20 + _SQUARE
    yield "<p>Marks on the dotted line came true as often as stated. Larger marks hold more steps.</p>"
    yield f'<svg width="{_LEFT + _SQUARE + 30}" height="{bottom + 55}" role="img" aria-label="Calibration">'
    for share in np.linspace(0, 1, 6):
        x, y = _LEFT + share * _SQUARE, bottom - share * _SQUARE
        yield f'<path d="M{x:.0f} 20V{bottom}M{_LEFT} {y:.0f}h{_SQUARE}" stroke="#e4e4e4"/>'
        yield _text(x, bottom + 24, f"{share:.0%}", "middle") + _text(_LEFT - 20, y, f"{share:.0%}")
    yield f'<path d="M{_LEFT} {bottom}l{_SQUARE} -{_SQUARE}" stroke="#888" stroke-dasharray="3"/>'
    yield _text(_LEFT + _SQUARE / 2, bottom + 44, "probability stated", "middle")
    yield f'<g transform="rotate(-90)">{_text(-20 - _SQUARE / 2, 20, "share that came true", "middle")}</g>'
    for number, track in enumerate(evaluation.tracks.values(), 3):
        most = max(1, *(point.count for point in track.scores.calibration))
        for point in track.scores.calibration:
            place = f'cx="{_LEFT + point.stated * _SQUARE:.1f}" cy="{bottom - point.observed * _SQUARE:.1f}"'
            look = f'r="{3 + 12 * (point.count / most) ** 0.5:.1f}" fill="{_colour(number)}" opacity=".7"'
            words = f"{point.stated:.1%} stated, {point.observed:.1%} true, {point.count:,} steps"
            yield f"<circle {place} {look}><title>{words}</title></circle>"
    yield "</svg>"
