"""From messages to readings: topics, fields, times and ids."""
