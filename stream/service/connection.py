"""A connection to the config's broker, for programs that embed the service."""

from stream.mqtt.connection import connect

__all__ = ["connect"]
