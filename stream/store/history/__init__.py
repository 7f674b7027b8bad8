"""What happened: segments, events, estimates and readings, kept in the store."""
