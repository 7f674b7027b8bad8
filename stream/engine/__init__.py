"""Messages and clock ticks in; publications and changed state out."""
