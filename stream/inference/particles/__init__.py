"""A belief as weighted particles that drift: drawing them, moving them, sweeping them, and making a map of them."""
