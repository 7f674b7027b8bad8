"""The store's tables, as the steps that lead from an empty file to today's format.

A new store takes every step, and an old one takes those that it lacks, so the two cannot differ. A step that has been
released never changes. What is inside the values needs no step: their fields are named, and have defaults.
"""

import sqlite3

import msgspec

from stream.config.base import parse_duration
from stream.config.discrete import MINUTE
from stream.config.packed import PackedConfig
from stream.store.history.schema import TABLES as HISTORY_TABLES

APPLICATION = int.from_bytes(b"blfs")

_STEPS = [
    [
        f"PRAGMA application_id = {APPLICATION}",
        "CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
        "CREATE TABLE states (estimator TEXT, entity TEXT, state BLOB NOT NULL, PRIMARY KEY (estimator, entity))",
        "CREATE TABLE journal (id INTEGER PRIMARY KEY, entry BLOB NOT NULL)",
        "CREATE TABLE outbox (id INTEGER PRIMARY KEY, publications BLOB NOT NULL)",
        "CREATE TABLE aside "
        "(id INTEGER PRIMARY KEY, estimator TEXT, entity TEXT, state BLOB NOT NULL, reason TEXT, time REAL)",
    ],
    [
        "ALTER TABLE journal ADD COLUMN partition TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE journal ADD COLUMN applied INTEGER NOT NULL DEFAULT 1",
        "CREATE TABLE staged (id INTEGER PRIMARY KEY, states BLOB NOT NULL)",
        *HISTORY_TABLES,
    ],
]
FORMAT = len(_STEPS)


def migrate(database: sqlite3.Connection, found: int) -> None:
    """From the format `found`, which is 0 for an empty file. It belongs inside a transaction."""
    for statements in _STEPS[found:]:
        for statement in statements:
            database.execute(statement)
    database.execute(f"PRAGMA user_version = {FORMAT}")


def as_format_1_meant(kept: PackedConfig) -> PackedConfig:
    """Then a sample always took a minute by default. The journal must give the segments that were published."""
    settings = msgspec.msgpack.decode(kept.settings)
    for estimator in settings["estimators"].values():
        if estimator.get("step") and parse_duration(estimator["step"]) < MINUTE:
            for source in filter(None, estimator["inputs"].values()):
                source["independent_after"] = source.get("independent_after") or MINUTE
    return PackedConfig(msgspec.msgpack.encode(settings), kept.files)
