"""Spark collects garbage after every task, and would walk all of pandas and numba each time."""

import gc
from functools import cache


@cache
def freeze_loaded(task: str) -> None:
    """For the end of a task. After its first of each kind, a worker has loaded all that such a task needs."""
    gc.freeze()
