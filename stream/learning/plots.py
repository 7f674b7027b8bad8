"""An evaluation as a page that needs no network: the timeline, and a calibration plot."""

from collections.abc import Mapping
from html import escape
from itertools import cycle
from typing import Any

import numpy as np
from plotly import graph_objects, io
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from stream.inference.arrays import Ints
from stream.learning.evaluation import Evaluation

_MOST_ENTITIES = 4
_MOST_POINTS = 20_000
_STYLE = "body{font:15px system-ui,sans-serif;max-width:1100px;margin:2em auto;padding:0 1em;color:#222}"
_LAYOUT = {"template": "plotly_white", "margin": {"l": 90, "r": 20, "t": 50, "b": 40}}


def page(evaluations: Mapping[str, Evaluation]) -> str:
    parts, script = [], True
    for name, evaluation in evaluations.items():
        steps, live = evaluation.history.steps, evaluation.tracks["live"]
        mistakes = np.bincount(steps.entity, steps.importance * (steps.labels >= 0) * (live.states != steps.labels))
        entities = np.unique(steps.entity)
        worst = entities[np.argsort(-mistakes[entities], kind="stable")[:_MOST_ENTITIES]]
        parts.append(f"<h1>{escape(name)}</h1>")
        if len(entities) > len(worst):
            parts.append(f"<p>Of {len(entities):,} entities, these {len(worst)} have the most mistakes.</p>")
        for figure in [*(_timeline(evaluation, int(entity)) for entity in worst), _calibration(evaluation)]:
            parts.append(io.to_html(figure, {"displaylogo": False}, include_plotlyjs=script, full_html=False))
            script = False
    head = f'<!doctype html><html lang="en"><meta charset="utf-8"><title>Evaluation</title><style>{_STYLE}</style>'
    return head + "".join(parts) + "</html>"


def _timeline(evaluation: Evaluation, entity: int) -> Any:
    history = evaluation.history
    own = np.flatnonzero(history.steps.entity == entity)
    moments: Any = evaluation.moments[own]
    if evaluation.unit == "seconds":
        moments = (moments * 1000).astype("datetime64[ms]")
    bands = {"label": history.steps.labels[own]} | {kind: one.states[own] for kind, one in evaluation.tracks.items()}
    figure = make_subplots(2, 1, shared_xaxes=True, row_heights=[0.4, 0.6], vertical_spacing=0.04)
    shown = slice(None, None, len(own) // _MOST_POINTS + 1)
    for state, (name, colour) in enumerate(zip(history.config.names, cycle(qualitative.Safe), strict=False)):
        style = {"name": escape(name, quote=False), "legendgroup": str(state), "mode": "lines"}
        x, y = _boxes(moments, list(bands.values()), state)
        fill = {"fill": "toself", "fillcolor": colour, "line": {"width": 0}, "hoverinfo": "name"}
        figure.add_scatter(x=x, y=y, **fill, **style, row=1, col=1)
        chances = evaluation.tracks["live"].probabilities[own, state]
        area = {"stackgroup": "all", "fillcolor": colour, "line": {"width": 0, "color": colour}, "showlegend": False}
        figure.add_scatter(x=moments[shown], y=chances[shown], **area, **style, row=2, col=1)
    figure.update_yaxes(tickvals=list(range(len(bands))), ticktext=list(bands), autorange="reversed", row=1, col=1)
    figure.update_yaxes(title="live probability", range=[0, 1], row=2, col=1)
    figure.update_xaxes(title="UTC" if evaluation.unit == "seconds" else "step", row=2, col=1)
    return figure.update_layout(title=escape(history.entities[entity], quote=False), height=420, **_LAYOUT)


def _boxes(moments: Any, bands: list[Ints], state: int) -> tuple[list[Any], list[float | None]]:
    """The outline of each run of a state in each band, with a gap after each."""
    x, y = list[Any](), list[float | None]()
    for level, states in enumerate(bands):
        edges = np.flatnonzero(np.diff(states == state, prepend=False, append=False))
        for start, end in moments[np.minimum(edges, len(moments) - 1)].reshape(-1, 2).tolist():
            x += start, end, end, start, None
            y += level - 0.4, level - 0.4, level + 0.4, level + 0.4, None
    return x, y


def _calibration(evaluation: Evaluation) -> Any:
    figure = graph_objects.Figure()
    figure.add_scatter(x=[0, 1], y=[0, 1], mode="lines", name="perfect", line={"color": "#aaa", "dash": "dot"})
    for kind, track in evaluation.tracks.items():
        points = track.scores.calibration
        counts = np.array([point.count for point in points])
        figure.add_scatter(
            x=[point.stated for point in points],
            y=[point.observed for point in points],
            name=kind,
            mode="markers",
            marker={"size": 6 + 24 * np.sqrt(counts / max(counts.max(), 1))},
            hovertext=[f"{count:,} steps" for count in counts],
        )
    figure.update_xaxes(title="probability stated (larger marks hold more steps)", range=[-0.04, 1.04])
    figure.update_yaxes(title="share that came true", range=[-0.04, 1.04])
    return figure.update_layout(title="Calibration", height=480, width=600, **_LAYOUT)
