"""A config with every kind and every way to name an entity, a feed for it, and what one process makes of that."""

import random
from collections import Counter, defaultdict

import numpy as np
import orjson

from stream import Message, parse_config
from tests.examples import EXAMPLES, LOT, PRESS, WRECK
from tests.support import START

NAMES = [*(f"n{number}" for number in range(6)), "čebela", "a%2Fb"]
TROUBLE = [
    ("gateway/east", b'{"device": "d1", "part": '),
    ("gateway/east", b'{"part": "ok"}'),
    ("gateway/west", b'[{"device": "d1", "part": "ok"}, {"part": "ok"}, {"device": "d2", "part": "mauve"}]'),
    ("press/n1", b"\xff\xfe"),
    ("press/n2", b'{"load": 1, "at": "teatime"}'),
    ("press/n3", b'{"load": 1, "at": "1999-01-01T00:00:00Z"}'),
    ("elsewhere/n1", b"1"),
    ("beliefs/_command/lot/n1/reset", b""),
    ("beliefs/_command/press/a%252Fb/reset", b""),
    ("beliefs/_command/lot/n1/explode", b""),
    ("beliefs/_command/nobody/n1/reset", b""),
    ("beliefs/_command/lot", b""),
]


def settings(folder, publish="changes"):
    np.save(folder / "prior.npy", np.arange(1.0, 442).reshape(21, 21))
    estimators = {name: estimator for name, (estimator, _) in EXAMPLES.items()} | {
        "shadow": PRESS | {"time": "at", "expire": "6s"},
        "named": LOT | {"topic": "gateway/+", "entity": "{device}", "id": "seq"},
        "chart": WRECK | {"prior": {"raster": "prior.npy"}},
    }
    return {"estimators": {name: estimator | {"publish": publish} for name, estimator in estimators.items()}}


def config(folder, publish="changes", **more):
    return parse_config(settings(folder, publish) | more, folder)


def traffic(rng, count):
    """Topics and payloads."""
    for _ in range(count):
        name, (_, payload) = rng.choice(list(EXAMPLES.items()))
        if (draw := rng.random()) < 0.06:
            yield rng.choice(TROUBLE)
        elif draw < 0.2:
            parts = [{"device": f"d{rng.randrange(9)}", "part": "ok", "seq": rng.randrange(9)} for _ in range(3)]
            yield "gateway/east", orjson.dumps(parts)
        else:
            yield f"{name.partition('-')[0]}/{rng.choice(NAMES)}", orjson.dumps(payload(rng))


def feed(seed, count=1200):
    """Many times tie, and now and then all is quiet."""
    rng, time, messages = random.Random(seed), float(START), []
    for topic, payload in traffic(rng, count):
        time += rng.choices([0, 0.125, 15], [70, 29, 0.4])[0]
        messages.append(Message(topic, payload, time, retained=rng.random() < 0.02))
    return [*messages, Message("elsewhere/end", b"", time + 20)]


def by_topic(publications):
    """Takes pairs of topic and payload. Maps and regions are left out: how many are drawn depends on the pace."""
    found = defaultdict(list)
    for topic, payload in publications:
        if not topic.endswith(("/map", "/regions")):
            found[topic].append(orjson.loads(payload or b"null"))
    return dict(found)


def published(outputs):
    return by_topic((each.topic, each.payload) for output in outputs for each in output.publications)


def rejected(outputs):
    return Counter((each.topic, each.code, each.time) for output in outputs for each in output.rejections)
