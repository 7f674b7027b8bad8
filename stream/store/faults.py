"""Finds the messages on which the engine fails, so that a fault of ours costs those messages and no others.

An engine that has raised is in an unknown state. Messages are therefore tried on throwaway copies, which hold only the
entities that the messages concern, and so cost little however many entities there are.
"""

from collections.abc import Callable
from typing import NamedTuple

from stream.engine.engine import Engine, TimerError
from stream.estimators.output import Output
from stream.readings.messages import Message
from stream.store.journal import Entry


class Fault(NamedTuple):
    """A message, and what the engine raised on it."""

    message: Message
    error: Exception


class Outcome(NamedTuple):
    """What came of an entry."""

    entry: Entry
    """Without the messages in `faults`."""
    out: Output
    faults: list[Fault]


def apply_screened(engine: Engine, entry: Entry, *, whole: bool = False) -> Outcome:
    """Applies the entry without its faulty messages. With `whole`, the copies hold every entity."""
    sound, faults = _screen(engine, entry.messages, whole) if entry.messages else ([], [])
    entry = entry.with_messages(sound)
    return Outcome(entry, entry.apply(engine), faults)


def apply_after_fault(rebuild: Callable[[], Engine], entry: Entry) -> tuple[Engine, Outcome]:
    """`rebuild` gives the engine as it was before the entry. Raises `TimerError` if no message is to blame."""
    try:
        return (engine := rebuild()), apply_screened(engine, entry)
    except TimerError:
        raise
    except Exception:  # It shows only beside other entities.
        return (engine := rebuild()), apply_screened(engine, entry, whole=True)


def _screen(engine: Engine, messages: list[Message], whole: bool) -> tuple[list[Message], list[Fault]]:
    def copy() -> Engine:
        return engine.copy(None if whole else messages)

    try:
        copy().process(messages)
    except Exception as error:
        if len(messages) == 1:
            if not engine.catching_up:
                copy().process([], tick=messages[0].time)  # The arrival runs timers, which may be what fails.
            return [], [Fault(messages[0], error)]
    else:
        return messages, []
    half = len(messages) // 2
    early, early_faults = _screen(engine, messages[:half], whole)
    middle = copy()
    middle.process(early)
    late, late_faults = _screen(middle, messages[half:], whole)
    return early + late, early_faults + late_faults
