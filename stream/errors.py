"""The mistakes that a user can mend. Anything else that is raised is a fault of ours."""

from collections.abc import Iterable
from difflib import get_close_matches


class BeliefstreamError(Exception):
    """Its message names the place and the cause. The command prints it and exits with status 2."""


class ConfigError(BeliefstreamError):
    """A config that cannot be used."""


class BrokerError(BeliefstreamError):
    """The broker cannot be reached, has refused us, or has gone."""


class UnreadableError(BeliefstreamError):
    """A message or reading that must be rejected. `code` is a short label from a fixed set, fit for a metric."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


def refusal(reason: str) -> UnreadableError:
    """Of a command."""
    return UnreadableError("bad_command", reason)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown word: its nearest spelling, or else the choices."""
    choices = {choice.casefold(): choice for choice in known}
    if nearest := get_close_matches(word.casefold(), choices, n=1):
        return f"did you mean {choices[nearest[0]]!r}?"
    shown = list(choices.values())
    return f"choose from {', '.join(shown[:20])}{', ...' if shown[20:] else ''}" if shown else "there are none"
