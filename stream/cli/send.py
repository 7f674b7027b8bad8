"""`send`: puts files into a running service, through its broker."""

import argparse
import asyncio
import os
import sys
from pathlib import Path
from typing import Any

import orjson

from stream.cli.file_options import add_file_options, open_feed
from stream.cli.live_options import duration
from stream.config.broker import Broker
from stream.config.loading import load_config
from stream.config.root import Config
from stream.errors import BeliefstreamError
from stream.estimators.output import publication_topic
from stream.mqtt.connection import connect
from stream.mqtt.link import Link
from stream.readings.commands import command_topic
from stream.readings.messages import Message
from stream.recordings.feed import Feed, holds_tracks
from stream.recordings.source import File, open_content
from stream.recordings.track_messages import addressees, track_commands, tracks_by_topic

_BURST, _PAUSE = 200, 0.1
"""A broker queues only so many messages for a subscriber that is behind, by default 1,000 in mosquitto."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG")
    parser.add_argument("--broker", metavar="URL", help="default: the config's")
    parser.add_argument(
        "--wait",
        type=duration,
        default=30.0,
        metavar="TIME",
        help="for the service, and for each answer (default: 30s)",
    )
    add_file_options(parser)


def run(args: argparse.Namespace) -> None:
    asyncio.run(_send(args, load_config(args.config)))


async def _send(args: argparse.Namespace, config: Config) -> None:
    feed = open_feed(args, config)
    # Tracks are read first, so that a bad file is found before anything is sent.
    commands = {file.path: _commands(file, feed, config) for file in feed.files}
    async with connect(Broker.parse(args.broker) if args.broker else config.broker) as link:
        await _wait_for_service(link, config, args.wait)
        await link.listen([f"{config.prefix}/_rejected"])
        refused = []
        for file in feed.files:
            if commands[file.path]:
                loaded = [await _load(link, file, *command, args.wait) for command in commands[file.path]]
                refused += [] if any(loaded) else [str(file.path)]
            else:
                await _publish(link, file, feed)
    for note in feed.notes:
        print(note, file=sys.stderr)
    if refused:
        raise BeliefstreamError(f"nothing was loaded from {', '.join(refused)}")


async def _wait_for_service(link: Link, config: Config, patience: float) -> None:
    """The broker would take the messages all the same, and drop them if the service has never subscribed."""
    await link.listen([config.status_topic])
    try:
        async with asyncio.timeout(patience):
            while not any(message.payload == b"online" for message in (await link.receive()).messages):
                pass
    except TimeoutError:
        raise BeliefstreamError(f"nothing was sent: no service says online on {config.status_topic}") from None


def _commands(file: File, feed: Feed, config: Config) -> list[tuple[str, str, dict[str, Any]]]:
    """For a file of tracks, each command's topic, the topic of its answer, and its body."""
    if not file.path.is_file() and file.path.suffix == "":  # A pipe can be read only once.
        return []
    with open_content(file, feed.options.encoding) as content:
        tracks = tracks_by_topic(content, file, config, feed.options) if holds_tracks(content, file) else []
    return [
        (
            command_topic(config.prefix, whose.estimator, whose.entity, "track"),
            publication_topic(f"{config.prefix}/{whose.estimator}", whose.entity, "event"),
            body,
        )
        for topic, track in tracks
        for whose in addressees(topic, config, file)
        for body in track_commands(track, whose.sensor, whose.searcher, feed.options.untimed)
    ]


async def _load(link: Link, file: File, topic: str, answers: str, body: dict[str, Any], patience: float) -> bool:
    """Sends one command, prints what the service says of it, and returns whether it was carried out."""
    request = os.urandom(8).hex()
    await link.listen([answers])
    await link.deliver(topic, orjson.dumps({"id": request} | body))  # A refusal shows only the start of a payload.
    try:
        async with asyncio.timeout(patience):
            while True:
                for message in (await link.receive()).messages:
                    if request.encode() in message.payload:
                        return _show(file, message)
    except TimeoutError:
        raise file.error("the service did not answer in time; it is safe to send the file again") from None


def _show(file: File, message: Message) -> bool:
    answer = orjson.loads(message.payload)
    if "event" in answer:
        print(f"{file.path}: {answer['text']} Its id is {answer['track']}.")
    else:
        print(f"{file.path}: left out: {answer['reason']}", file=sys.stderr)
    return "event" in answer


async def _publish(link: Link, file: File, feed: Feed) -> None:
    count = 0
    for batch in feed.read(file):
        for message in batch:
            payload = message.payload.encode() if isinstance(message.payload, str) else message.payload
            await link.deliver(message.topic, payload if isinstance(payload, bytes) else orjson.dumps(payload))
            if (count := count + 1) % _BURST == 0:
                await asyncio.sleep(_PAUSE)
    await link.flush()
    print(f"{file.path}: the broker has taken {count:,} messages. Those with no time of their own count as from now.")
