"""The SQLite file that makes the engine durable."""
