"""The order in which people expect names: press2 comes before press10, and letter case does not count."""

import re
from collections.abc import Sequence
from operator import add

_NUMBER = re.compile(r"0*(\d{1,100})")
_LENGTHS = [f"{length:03}" for length in range(101)]


def natural_keys(names: Sequence[str]) -> list[str]:
    """Each number gets its length before it. They are made as one text, which is several times as quick."""
    text = "\0".join(names)
    if text.count("\0") >= len(names):
        return natural_keys([name.replace("\0", "\1") for name in names]) if names else []
    parts = _NUMBER.split(text.casefold())
    numbers = parts[1::2]
    parts[1::2] = map(add, map(_LENGTHS.__getitem__, map(len, numbers)), numbers)
    return "".join(parts).split("\0")


def natural(name: str) -> tuple[str, str]:
    """A sort key."""
    return natural_keys([name])[0], name
