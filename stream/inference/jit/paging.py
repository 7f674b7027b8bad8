"""Takes the compiler's code out of a process that has its kernels, and may now run for months."""

import ctypes
import mmap
import re
from contextlib import suppress
from pathlib import Path

# Read-only mappings of which the process has changed no page, so that the file holds all that they do.
_UNCHANGED = re.compile(
    rb"^(\w+)-(\w+) r-.p .*/libllvmlite\.so\n(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB$", re.MULTILINE
)


def unmap_compiler() -> None:
    """Its pages become ordinary file cache, which Linux reuses first. They come back if it is needed again."""
    with suppress(OSError):  # Only Linux has this file, and not in every sandbox.
        for start, end in _UNCHANGED.findall(Path("/proc/self/smaps").read_bytes()):
            size = int(end, 16) - int(start, 16)
            ctypes.CDLL(None).madvise(ctypes.c_void_p(int(start, 16)), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
