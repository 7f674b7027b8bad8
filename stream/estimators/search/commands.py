"""The commands that change a search's evidence or its site. Each checks all before it changes anything."""

from collections.abc import Callable
from typing import Any

from stream.estimators.search import corrections, debriefs, drawing
from stream.estimators.search.command_bodies import Answer
from stream.estimators.search.search import Search
from stream.estimators.search.track_loading import load_track

Command = Callable[[Search, Any, float], Answer]

ADDITIONS: dict[str, Command] = {
    "searched": debriefs.searched,
    "clue": debriefs.clue,
    "contact": debriefs.contact,
    "track": load_track,
    "add_area": drawing.add_area,
    "add_barrier": drawing.add_barrier,
    "remove_area": drawing.remove_area,
    "remove_barrier": drawing.remove_barrier,
}
"""These may be the first that a search hears of."""
COMMANDS: dict[str, Command] = ADDITIONS | {
    "withdraw": corrections.withdraw,
    "confirm": corrections.confirm,
    "dismiss": corrections.dismiss,
}


def carry_out(search: Search, verb: str, body: Any, now: float) -> Answer:
    answer = COMMANDS[verb](search, body, now)
    search.count_change(now)
    search.make_room()
    return answer
