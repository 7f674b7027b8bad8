"""Moved to `codec` and `errors`."""

from stream.errors import BrokerError
from stream.mqtt.codec import FAILURE, Batch

__all__ = ["FAILURE", "Batch", "BrokerError"]
