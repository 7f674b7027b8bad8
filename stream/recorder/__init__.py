"""Saves what a broker sends: to a file, or to a folder that misses nothing while the recorder is stopped."""
