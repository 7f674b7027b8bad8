"""Takes a config, with the files that it names and none of its secrets, to the executors."""

import atexit
import gc
import shutil
import tempfile
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Self

import orjson
from pyspark import SparkFiles
from pyspark.sql import SparkSession
from xxhash import xxh3_128_hexdigest

from stream.config.limits import MOST_SHARDS
from stream.config.loading import parse_config
from stream.config.packed import PackedConfig
from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.integrations.spark.partitioner import Partitioner


@dataclass(frozen=True, slots=True)
class PortableConfig:
    """A config that Spark can pickle, whose files the executors fetch."""

    settings: bytes
    """JSON. Files are named by their content, so equal settings give equal results."""
    shards: int
    has_files: bool = False

    @classmethod
    def of(cls, config: Config, shards: int, spark: SparkSession) -> Self:
        if not 1 <= shards <= MOST_SHARDS:
            raise BeliefstreamError(f"there must be from 1 to {MOST_SHARDS:,} shards, not {shards:,}")
        if any(
            source.format == "sparkplug" for each in config.estimators.values() for source in each.sources().values()
        ):
            raise BeliefstreamError(
                "`format: sparkplug` does not run on Spark, since an edge node's messages can only be read in order "
                "and in one place; run those estimators in a service of their own"
            )
        packed = PackedConfig.of(config)
        names = {name: _send(content, Path(name).suffix, spark) for name, content in packed.files.items()}
        settings = packed.with_names(names) | {"instance": config.instance}
        return cls(orjson.dumps(settings), shards, bool(names))

    def open(self) -> Partitioner:
        """On an executor. Its Python process keeps the config, and what it knows of topics, from task to task."""
        return _opened(self, SparkFiles.getRootDirectory() if self.has_files else ".")


@lru_cache(maxsize=2)
def _opened(portable: PortableConfig, folder: str) -> Partitioner:
    gc.set_threshold(200_000)  # A batch makes many short-lived lists, and no cycles.
    return Partitioner(parse_config(orjson.loads(portable.settings), folder), portable.shards)


@cache
def _staging_folder() -> Path:
    """Executors that start later fetch from here, so it lasts as long as the driver."""
    folder = tempfile.mkdtemp(prefix="beliefstream-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _send(content: bytes, suffix: str, spark: SparkSession) -> str:
    copy = _staging_folder() / (xxh3_128_hexdigest(content) + suffix)
    if not copy.exists():
        copy.write_bytes(content)
    spark.sparkContext.addFile(copy.as_uri())
    return copy.name
