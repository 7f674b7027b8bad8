"""Seeded sensor feeds with their ground truth."""
