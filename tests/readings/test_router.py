import math
import random

import numpy as np
import pytest

from stream import Message, parse_config
from stream.estimators.output import Output
from stream.readings.router import Router

CLOCK = 1000.0
ODD_MESSAGES = {
    "none": ("a/1", b'{"v": 1}', CLOCK),
    "a bare number": ("a/1", b"2.5", CLOCK),
    "a bare word": ("a/1", b"on", CLOCK),
    "empty": ("a/1", b"", CLOCK),
    "broken": ("a/1", b'{"v": ', CLOCK),
    "an array": ("a/1", b'[{"v": 1}, {"v": 2}]', CLOCK),
    "long": ("a/1", b'{"v": {"w": "%b"}}' % (b"x" * 50), CLOCK),
    "too large": ("a/1", b'{"v": "%b"}' % (b"x" * 200), CLOCK),
    "too deep": ("a/1", b'{"v": [[[[[1]]]]]}', CLOCK),
    "text": ("a/1", '{"v": 1}', CLOCK),
    "a parsed array": ("a/1", [{"v": 1}], CLOCK),
    "a stray that moves the clock": ("elsewhere", b"\xff", CLOCK + 500),
    "another estimator's": ("b/1", b'{"v": 1}', CLOCK),
    "availability": ("a/1/status", b"offline", CLOCK),
    "too long a name": ("a/" + "x" * 999, b'{"v": 1}', CLOCK),
    "no time": ("a/1", b'{"v": 1}', math.nan),
    "an absurd time": ("a/1", b'{"v": 1}', 1e300),
}


def router():
    normal = {"gaussian": {"off": {"mean": 0, "sd": 1}, "on": {"mean": 1, "sd": 1}}}
    common = {"kind": "posterior", "evidence": "each", "states": ["off", "on"], "inputs": {"v": normal}}
    estimators = {
        "a": common | {"topic": "a/{entity}", "availability": "a/{entity}/status"},
        "b": common | {"topic": "b/{entity}"},
    }
    return Router(parse_config({"limits": {"payload_bytes": 100, "nesting": 4}, "estimators": estimators}))


def read(batches):
    reader, out, rows, clock = router(), Output(), {}, CLOCK
    for batch in batches:
        for name, readings in reader.read(batch, clock, False, out).items():
            rows.setdefault(name, []).extend(
                (row.entity, row.record, row.match.captures, id(row.message), row.time, row.clock)
                for row in readings.rows()
            )
        clock = np.nanmax([clock, *(each.time for each in batch if each.time < 1e11)])
    return rows, [(each.code, each.reason) for each in out.rejections]


@pytest.mark.parametrize("form", [bytes, str, dict])
@pytest.mark.parametrize("odd", ODD_MESSAGES)
def test_a_large_batch_reads_as_its_messages_do_alone(odd, form):
    rng = random.Random(0)
    payloads = [{bytes: b'{"v": %d}' % n, str: f'{{"v": {n}}}', dict: {"v": n}}[form] for n in range(60)]
    messages = [Message(f"a/{n % 3}", each, CLOCK + n + rng.uniform(-5, 5)) for n, each in enumerate(payloads)]
    messages.insert(30, Message(*ODD_MESSAGES[odd]))
    rows, rejections = read([messages])
    assert len(rows["a"]) >= 60
    assert (rows, rejections) == read([message] for message in messages)
