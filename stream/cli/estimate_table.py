"""Estimates as a table for the terminal."""

from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from stream.estimators.kinds import headline
from stream.estimators.search.description import describe_point

_BAR = 10
_FRAME = 6
_WIDE, _TRUTH_WIDTH = 100, 30


def printable(text: str) -> str:
    """Names come from the network, and must not steer the terminal."""
    return text if text.isprintable() else text.encode("unicode_escape").decode()


def gist(estimate: Mapping[str, Any]) -> tuple[str, float]:
    """An estimate's answer in a few words, and the probability that goes with it."""
    answer, probability, _ = headline(estimate)
    return printable(answer), probability


class EstimateTable:
    """Shows as many entities as fit the screen: those that changed last, in the order of their names."""

    def __init__(self, truth: Callable[[str, str], Mapping[str, Any] | None] | None = None) -> None:
        self.caption = ""
        self._truth = truth
        self._rows: dict[tuple[str, str], tuple[str, float, int, datetime]] = {}

    def add(self, estimator: str, entity: str, estimate: Mapping[str, Any] | None) -> None:
        """None removes the entity."""
        self._rows.pop((estimator, entity), None)
        if estimate:
            time = datetime.fromisoformat(estimate["time"]).astimezone()
            self._rows[estimator, entity] = *gist(estimate), int(estimate["readings"]), time

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        room = max(1, console.height - _FRAME) if console.is_terminal else None
        shown = sorted(islice(reversed(self._rows.items()), room))
        more = f"and {len(self._rows) - len(shown):,} more" if len(shown) < len(self._rows) else ""
        table = Table(box=None, pad_edge=False)
        # Each row keeps to one line, so a narrow screen does without the bar and the last columns.
        wide = options.max_width >= _WIDE + _TRUTH_WIDTH * bool(self._truth)
        for header in ["estimator", "entity", "estimate", "probability"] + ["truth"] * bool(self._truth):
            table.add_column(header, no_wrap=header == "probability")
        if wide:
            table.add_column("readings", justify="right", no_wrap=True)
            table.add_column("time", no_wrap=True)
        for (estimator, entity), (answer, probability, readings, time) in shown:
            bar = "━" * round(_BAR * min(max(probability, 0), 1))
            cells = [*map(Text, (printable(estimator), printable(entity), answer))]
            cells.append(Text.assemble(f"{probability:6.1%}", (f" {bar:{_BAR}}" * wide, "cyan")))
            if self._truth:
                cells.append(self._true_answer(estimator, entity, answer))
            if wide:
                clock = f"{time:%H:%M:%S}" if time.date() == datetime.now().date() else f"{time:%Y-%m-%d %H:%M}"
                cells += Text(f"{readings:,}"), Text(clock)
            for cell in cells:
                cell.no_wrap = True
            table.add_row(*cells)
        yield table
        yield Text("; ".join(filter(None, [more, printable(self.caption)])), style="dim", no_wrap=True)

    def _true_answer(self, estimator: str, entity: str, answer: str) -> Text:
        truth = self._truth(estimator, entity) if self._truth else None
        if not truth:
            return Text()
        if "state" not in truth:
            return Text(describe_point(truth) + (" (found)" if truth.get("found") else ""))
        state = printable(str(truth["state"]))
        return Text(state, style="green" if answer == state or answer.startswith(f"{state} (") else "red")
