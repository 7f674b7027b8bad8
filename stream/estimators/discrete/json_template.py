"""Many JSON texts of one form, with no Python object for each value.

orjson writes whole arrays of values, and a kernel deals them out between the constant parts of the form.
"""

import io
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from stream.inference.arrays import Ints
from stream.inference.jit.compiled import no_alloc
from stream.inference.jit.pinning import Bytes
from stream.readings.times import ISO_OPTIONS

_COMMA, _END = b",]"


class Blank(NamedTuple):
    """Some text, and then the next value from one of the arrays."""

    texts: Sequence[bytes]
    array: int = -1
    """-1 for no value."""
    chooser: int = -1
    """The column of `choices` that says which of the texts it is, or -1 for the first.

    An empty text leaves the value out too.
    """


class JsonTemplate:
    """A form of JSON text, as a row of blanks."""

    def __init__(self, blanks: Sequence[Blank]) -> None:
        texts = [text for blank in blanks for text in blank.texts]
        firsts = accumulate((len(blank.texts) for blank in blanks), initial=0)
        self._texts = np.frombuffer(b"".join(texts), np.uint8)
        self._starts = np.cumsum([0, *map(len, texts)]).astype(np.uint64)
        self._blanks = np.array([(first, one.array, one.chooser) for first, one in zip(firsts, blanks, strict=False)])
        self._longest = sum(max(map(len, blank.texts)) for blank in blanks)

    def fill(self, arrays: Sequence[NDArray[Any]], choices: Ints) -> list[bytes]:
        """The arrays hold numbers or times. Each has a row for each text, and a column for each blank that takes it."""
        written = [orjson.dumps(array.ravel(), option=ISO_OPTIONS) for array in arrays]
        cursors = np.array([*accumulate(map(len, written), initial=1)], np.uint64)
        values, lengths = np.frombuffer(b"".join(written), np.uint8), np.empty(len(choices), np.int64)
        filled = np.empty(len(values) + self._longest * len(choices), np.uint8)
        _fill(self._blanks, self._texts, self._starts, choices, values, cursors, filled, lengths)
        return list(map(io.BytesIO(filled.data).read, lengths.tolist()))


@no_alloc
def _fill(
    blanks: Ints,
    texts: Bytes,
    starts: NDArray[np.uint64],
    choices: Ints,
    values: Bytes,
    cursors: NDArray[np.uint64],
    filled: Bytes,
    lengths: Ints,
) -> None:
    at, one = np.uint64(0), np.uint64(1)  # unsigned, which spares a check for negative indices at each byte
    for row in range(len(choices)):
        began = at
        for blank in range(len(blanks)):
            text, array, chooser = blanks[blank, 0], blanks[blank, 1], blanks[blank, 2]
            if chooser >= 0:
                text += choices[row, chooser]
            for source in range(starts[text], starts[text + 1]):
                filled[at] = texts[source]
                at += one
            if array >= 0:
                cursor, shown = cursors[array], np.uint64(starts[text] < starts[text + 1])
                while values[cursor] != _COMMA and values[cursor] != _END:
                    filled[at] = values[cursor]
                    at, cursor = at + shown, cursor + one
                cursors[array] = cursor + one
        lengths[row] = at - began
