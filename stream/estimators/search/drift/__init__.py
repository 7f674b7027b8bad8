"""A target that moves: what carries it, the particles that stand for it, and their ledger."""
