"""Recordings, tables and GPX tracks as messages."""

from stream.readings.files.feed import Feed
from stream.readings.files.options import ReadOptions

__all__ = ["Feed", "ReadOptions"]
