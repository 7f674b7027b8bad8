"""Named arrays as bytes, for saved state."""

import io
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np


def pack_arrays(arrays: Mapping[str, Any]) -> bytes:
    np.savez(file := io.BytesIO(), **arrays)
    return zlib.compress(file.getbuffer(), 1)


def unpack_arrays(packed: bytes) -> dict[str, Any]:
    with np.load(io.BytesIO(zlib.decompress(packed))) as arrays:
        return dict(arrays)
