"""Pure functions from a copy of a search belief to routes, regions and pictures. Any thread may call them."""
