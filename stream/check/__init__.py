"""What `check` says: a config in words, its likely mistakes, and what it makes of one message."""
