"""The topics of commands: `<prefix>/_command/<estimator>/<entity>/<verb>`."""

from stream.readings.topics import encode_level

COMMAND_LEVEL = "/_command/"


def command_root(prefix: str) -> str:
    """What the topic of every command starts with."""
    return prefix + COMMAND_LEVEL


def command_filter(prefix: str) -> str:
    return command_root(prefix) + "+/+/+"


def command_topic(prefix: str, estimator: str, entity: str, verb: str) -> str:
    return f"{command_root(prefix)}{estimator}/{encode_level(entity)}/{verb}"
