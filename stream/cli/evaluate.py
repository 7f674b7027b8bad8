"""`evaluate`: scores a config against labels, live and with hindsight."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import orjson

from stream.cli.label_options import add_history_options, open_history
from stream.config.base import format_duration
from stream.config.loading import load_config
from stream.errors import BeliefstreamError
from stream.learning.collecting import usable
from stream.learning.evaluation import Evaluation, Evaluator
from stream.learning.scores import Scores
from stream.recordings.replay_output import Summary


def configure(parser: argparse.ArgumentParser) -> None:
    add_history_options(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, not tables")
    parser.add_argument("--plot", type=Path, metavar="FILE.html", help="draw the timeline and the calibration there")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    if args.plot and args.plot.suffix.lower() not in (".html", ".htm"):
        raise BeliefstreamError(f"{args.plot}: the plots are a web page, so give a name that ends in .html")
    evaluations, notes = dict[str, Evaluation](), list[str]()
    for past in open_history(args, config, every_state=False):
        if past.labels is None:
            notes.append(f"passed over {past.names[0]}: the store has no labels for it")
            continue
        evaluator, summary = Evaluator(past.config, past.names, past.labels), Summary()
        for batch in past.batches:
            summary.add(evaluator.process(batch))
        for line in summary.lines(evaluator.engine.unheard()):
            print(line, file=sys.stderr)
        heard, passed = usable(past.config, evaluator.finish(), bool(args.estimator))
        evaluations |= {one.name: evaluator.evaluate(one) for one in heard}
        notes += passed
    if not evaluations:
        how = "--label, --label-topic or --labels" if args.files else "--labels, or send the service `label` commands"
        raise BeliefstreamError(f"evaluate needs the true states: give {how}")
    for note in notes + [note for one in evaluations.values() for note in one.notes]:
        print(note, file=sys.stderr)
    if args.plot:
        from stream.learning.plots import page

        args.plot.write_text(page(evaluations, config.timezone), encoding="utf-8")
    if args.json:
        plain = {name: _as_json(one) for name, one in evaluations.items()}
        print(orjson.dumps(plain, option=orjson.OPT_INDENT_2).decode())
    else:
        print("\n\n".join("\n".join(_report(name, one)) for name, one in evaluations.items()))


def _counts(evaluation: Evaluation) -> dict[str, int]:
    steps = evaluation.history.steps
    labelled = round(steps.importance[steps.labels >= 0].sum())
    return {"entities": len(set(steps.entity.tolist())), "steps": round(steps.importance.sum()), "labelled": labelled}


def _as_json(evaluation: Evaluation) -> dict[str, Any]:
    states = evaluation.history.config.names
    result: dict[str, Any] = {**_counts(evaluation), "delay_unit": evaluation.unit}
    for kind, track in evaluation.tracks.items():
        rows = (dict(zip(states, row, strict=True)) for row in track.scores.confusion)
        result[kind] = asdict(track.scores) | {"confusion": dict(zip(states, rows, strict=True))}
    return result


def _report(name: str, evaluation: Evaluation) -> Iterator[str]:
    counts, states = _counts(evaluation), evaluation.history.config.names

    def delay(length: float | None) -> str:
        if length is None:
            return "-"
        return format_duration(length) if evaluation.unit == "seconds" else f"{length:.3g} steps"

    measures: dict[str, Callable[[Scores], str]] = {
        "accuracy": lambda scores: f"{scores.accuracy:.2%}",
        "Brier score": lambda scores: f"{scores.brier:.4f}",
        "log loss": lambda scores: f"{scores.log_loss:.4f}",
        "false switches": lambda scores: f"{scores.false_switches:,}",
        "changes missed": lambda scores: f"{scores.missed_changes:,} of {scores.changes:,}",
        "median delay": lambda scores: delay(scores.median_delay),
        "mean delay": lambda scores: delay(scores.mean_delay),
    }
    yield f"{name}: {counts['labelled']:,} of {counts['steps']:,} steps are labelled\n"
    rows = [[what, *(shown(track.scores) for track in evaluation.tracks.values())] for what, shown in measures.items()]
    yield from _table([["", *evaluation.tracks], *rows])
    for kind, track in evaluation.tracks.items():
        yield f"\n{kind}: steps by label (down) and estimate (across)"
        rows = [[state, *(f"{n:,}" for n in row)] for state, row in zip(states, track.scores.confusion, strict=True)]
        yield from _table([["", *states], *rows])


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for title, *cells in rows:
        yield "   ".join([title.ljust(first), *map(str.rjust, cells, widths)])
