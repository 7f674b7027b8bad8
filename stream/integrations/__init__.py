"""Other systems: Home Assistant and Apache Spark."""
