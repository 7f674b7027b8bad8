"""The live page, the JSON API, the probes and the metrics. All of it only reads."""
