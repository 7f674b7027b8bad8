"""Recordings, tables and GPX tracks as messages."""

from stream.recordings.feed import Feed
from stream.recordings.options import ReadOptions

__all__ = ["Feed", "ReadOptions"]
