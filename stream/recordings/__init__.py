"""Recordings, tables and GPX tracks as messages."""
