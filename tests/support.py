"""Ways to drive the product that many tests share."""

import contextlib
import io
from collections import Counter
from dataclasses import dataclass, field

import orjson

from stream import Engine, Message, parse_config
from stream.cli.main import main

START = 1_800_000_000


def as_messages(feed):
    """Each item is a Message, (topic, payload) a second after the last, or (topic, payload, seconds from START)."""
    return [
        item
        if isinstance(item, Message)
        else Message(
            item[0],
            item[1] if isinstance(item[1], bytes | str) else orjson.dumps(item[1]),
            START + (item[2] if len(item) > 2 else position),
        )
        for position, item in enumerate(feed)
    ]


@dataclass
class Result:
    engine: Engine
    publications: list = field(default_factory=list)
    rejections: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)

    def add(self, output):
        self.publications += output.publications
        self.rejections += output.rejections
        self.jobs += output.jobs
        self.counts += output.counts
        return self

    def on(self, topic):
        """The payloads on a topic below the prefix. One that clears the topic is None."""
        topic = f"{self.engine.config.prefix}/{topic}"
        return [orjson.loads(each.payload or b"null") for each in self.publications if each.topic == topic]

    def last(self, topic):
        return self.on(topic)[-1]


def replay(config, feed, batch=None, finish=True):
    """Runs a feed through a new engine. `config` is YAML text, plain values or a Config."""
    result = Result(Engine(parse_config(config) if isinstance(config, str | dict) else config))
    messages = as_messages(feed)
    batch = batch or len(messages) or 1
    for start in range(0, len(messages), batch):
        result.add(result.engine.process(messages[start : start + batch]))
    return result.add(result.engine.finish()) if finish else result


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str


def run_command(*arguments, status=0):
    """Calls the command in this process, which saves starting Python and loading the kernels."""
    streams = [io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2)]
    with contextlib.redirect_stdout(streams[0]), contextlib.redirect_stderr(streams[1]):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    done = Run(code, *(stream.buffer.getvalue().decode() for stream in streams))
    assert done.status == status, done.stderr
    return done
