"""The names for users' own Spark jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream.integrations.spark.frames import publications
    from stream.integrations.spark.log import read_log

__all__ = ["publications", "read_log"]


def __getattr__(name: str) -> Any:
    """Spark starts several processes only to plan the reading of the log, and they need no engine."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".log" if name == "read_log" else ".frames", "stream.integrations.spark"), name)
