"""Patterns in which `{name}` captures a part of a text."""

import re

from stream.config.source import PLACEHOLDER


class TextPattern:
    """A capture is at least one character, and ends at the first place where the text after it is found."""

    def __init__(self, pattern: str, ignore_case: bool = False) -> None:
        first, *rest = PLACEHOLDER.split(pattern)
        self.names, after = rest[::2], list(map(re.escape, rest[1::2]))
        # Atomic groups never go back, so a long value costs no more than its length.
        parts = [
            re.escape(first),
            *(f"(?>(.+?){text})" for text in after[:-1]),
            *(f"(.+){text}" for text in after[-1:]),
        ]
        self._match = re.compile("".join(parts), re.DOTALL | (re.IGNORECASE if ignore_case else 0)).fullmatch

    def captures(self, text: str) -> dict[str, str] | None:
        found = self._match(text)
        return dict(zip(self.names, found.groups(), strict=True)) if found else None
