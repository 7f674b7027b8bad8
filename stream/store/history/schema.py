"""History's tables and views."""

TABLES: list[str] = []
"""The statements that format 2 adds, one statement each."""
