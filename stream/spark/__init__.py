"""The same engine on Apache Spark.

    messages -> sorter -> parcels -> (shuffle) -> a shard's engine -> rows

Messages cross the shuffle in parcels of thousands, so Spark handles few rows and never looks inside them.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from stream.errors import BeliefstreamError

if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
    raise BeliefstreamError("Spark is not installed; in the project's folder, run: pip install '.[spark]'")

if TYPE_CHECKING:
    from stream.spark.frames import publications
    from stream.spark.log import read_log

__all__ = ["publications", "read_log"]


def __getattr__(name: str) -> Any:
    """Spark starts several processes only to plan the reading of the log, and they need no engine."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(".log" if name == "read_log" else ".frames", __name__), name)
