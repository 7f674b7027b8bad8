"""Learns a config's numbers from history, and scores a config against labels."""
