"""The same engine on Apache Spark.

    messages -> partitioner -> blocks -> (shuffle) -> a shard's engine -> rows

Messages cross the shuffle in blocks of thousands, so Spark handles few rows and never looks inside them.
"""

from importlib.util import find_spec

from stream.errors import BeliefstreamError

if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
    raise BeliefstreamError("Spark is not installed; in the project's folder, run: pip install '.[spark]'")
