"""Sizes past which input is refused, so that memory and time stay bounded."""

from pydantic import PositiveInt

from stream.config.base import Model

MOST_SHARDS = 65_536
"""On Spark."""


class Limits(Model):
    """The `limits` section."""

    payload_bytes: PositiveInt = 1_048_576
    nesting: PositiveInt = 64
    readings_per_message: PositiveInt = 10_000
    entities: PositiveInt = 1_000_000
    entity_name: PositiveInt = 256
    recent_ids: PositiveInt = 1024
    states: PositiveInt = 4096
    cells: PositiveInt = 4096 * 4096
