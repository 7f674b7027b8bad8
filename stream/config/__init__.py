"""The config file as pydantic models, and its error messages."""
