"""Home Assistant: announcing estimates to it, and converting its bayesian sensors."""
