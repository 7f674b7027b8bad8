"""`discover`: sample a feed, find its series, judge which behave like states, group them, and write a config."""
