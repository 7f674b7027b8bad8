"""Reads an entity that release 0.1.0 saved, in format 1: every field of its kernels' arrays, in their order."""

import numpy as np

from stream.estimators.discrete.migration import Shape
from stream.estimators.discrete.online.records import Records
from stream.estimators.discrete.online.snapshots import DECODER_FIELDS, EntityRows, set_tracks

Columns = dict[tuple[str, str], Records]

_RENAMED = {"doubt": "inexact_until", "calm": "steady_steps"}


def _record(fields: str) -> list[tuple[str, str]]:
    groups = (group.split() for group in fields.split(";"))
    return [(_RENAMED.get(name, name), f"<{kind}") for kind, *names in groups for name in names]


def read_columns(shape: Shape, rows: bytes, runs: bytes, entries: bytes) -> Columns:
    """By today's names. The decoder's fields, which were the entity's, are given to each of its tracks."""
    states, inputs, substates, tracks = len(shape.states), len(shape.inputs), sum(shape.sizes), shape.tracks
    entity = "f8 clock lag; i8 oldest doubt broken; i4 root runs front back queued; b1 cleared pending diverged changed"
    estimate = "f8 time since surprise sent_at; i8 readings revision epoch; i4 slot state decoded decision unwell"
    track = "f8 cursor offset ended; i8 steps index idle calm stride; b1 started touched belief_steady path_steady"
    row = [
        ("entities", _record(entity), ()),
        ("due", "<f8", ()),
        ("estimates", _record(estimate), ()),
        ("figures", "<f8", (states + inputs,)),
        ("statuses", "i1", (inputs,)),
        ("kept", "<f8", (1, substates)),
        ("leaves", "<i4", (1, substates)),
        ("tracks", _record(track), (tracks,)),
        ("beliefs", "<f8", (tracks, substates)),
        ("scores", "<f8", (tracks, substates)),
        ("gathered", "<f8", (tracks, 2, states)),
        ("holds", _record("f8 stamp arrival until; i8 row status"), (tracks, inputs)),
        ("values", "<f8", (tracks, sum(shape.widths))),
        ("said", "<f8", (tracks, inputs, states)),
    ]
    run = [("runs", _record("f8 start before; i8 first child_sum; i4 state parent references"), ())]
    entry = [
        ("entries", _record("f8 time stamp arrival; i8 row next; b1 retained"), ()),
        ("entry_statuses", "i1", (inputs,)),
        ("entry_values", "<f8", (sum(shape.widths),)),
        ("entry_logs", "<f8", (inputs, states)),
    ]
    columns: Columns = {}
    for packed, kind in ((rows, row), (runs, run), (entries, entry)):
        table = np.frombuffer(packed, np.dtype(kind))
        for array, *_ in kind:
            for field in table[array].dtype.names or [""]:
                columns[array, field] = table[array][field] if field else table[array]
    columns |= {("tracks", field): columns.pop(("entities", field))[:, None] for field in DECODER_FIELDS}
    return columns | {("estimates", "as_of"): columns["estimates", "time"]}


def add_checkpoint(snapshot: EntityRows, shape: Shape) -> None:
    """A model with its own times had only a head and a closed track."""
    if shape.tracks == 2:
        snapshot.arrays["tracks"]["runs"][:, 0] = 0
        set_tracks(snapshot, [0, 1, 1], 1)
        shape.tracks = 3
