"""Markov chains over whole sequences: filtering, smoothing, decoding and fitting."""
