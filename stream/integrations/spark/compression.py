"""The JVM copies whatever it carries many times over, so all that passes through it is compressed first."""

import pyarrow as pa

_CODEC = pa.Codec("zstd", -1)
_SIZE = 8


def compress(content: bytes) -> bytes:
    return len(content).to_bytes(_SIZE) + bytes(_CODEC.compress(content, asbytes=True))


def decompress(compressed: bytes) -> bytes:
    content: bytes = _CODEC.decompress(memoryview(compressed)[_SIZE:], int.from_bytes(compressed[:_SIZE]), asbytes=True)
    return content
