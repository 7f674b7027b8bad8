"""One writer at a time. The system releases the lock however the process ends."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stream.errors import BeliefstreamError

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, shared: bool = False) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(descriptor: int, shared: bool = False) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


class InUseError(BeliefstreamError):
    """Another process is writing there."""


@contextmanager
def locked(path: Path, refusal: str) -> Iterator[None]:
    with path.open("a") as file:
        try:
            _lock(file.fileno())
        except (BlockingIOError, PermissionError):
            raise InUseError(refusal) from None
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            try:
                _lock(file.fileno(), shared=True)
            except (BlockingIOError, PermissionError):
                return True
    except OSError:
        pass
    return False
