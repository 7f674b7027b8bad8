"""Writes history with each batch's commit."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from stream.config.root import Config
from stream.estimators.output import Output


class HistoryWriter:
    """Made when the store is opened and when the config is reloaded, inside a transaction."""

    def __init__(self, database: sqlite3.Connection, config: Config) -> None:
        self._database, self._config = database, config

    def prepare(self, out: Output) -> Any:
        """What to keep of one call of the engine, or None. It must not use the database."""

    def write(self, prepared: Sequence[Any]) -> None:
        """Inside the batch's transaction. If that fails, it is called again with the same."""

    def written(self) -> None:
        """The transaction has been committed."""
