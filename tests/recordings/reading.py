"""A small config, and a way to read text with it."""

from stream import parse_config
from stream.config.limits import Limits
from stream.readings.payloads import parse_payload
from stream.recordings.feed import Feed
from stream.recordings.options import ReadOptions

T0 = 1_710_410_400  # 2024-03-14 10:00 UTC


def plant(zone="UTC", **keys):
    power = {"gaussian": {"off": {"mean": 0, "sd": 500}, "on": {"mean": 1000, "sd": 500}}}
    estimator = {"kind": "posterior", "topic": "plant", "evidence": "each", "states": ["off", "on"]}
    return {"timezone": zone, "estimators": {"plant": estimator | {"inputs": {"power": power}} | keys}}


def feed_of(folder, *contents, config=None, suffix=".txt", **options):
    paths = [folder / f"file{number}{suffix}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Feed(paths, parse_config(config or plant()), ReadOptions(**options))


def messages(feed):
    return [message for batch in feed for message in batch]


def timeline(feed):
    return [(round(each.time - T0, 3), parse_payload(each.payload, Limits())["power"]) for each in messages(feed)]
