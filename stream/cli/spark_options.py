"""The arguments of the commands that can run on Spark. Nothing here needs it installed."""

import argparse
from collections.abc import Callable
from typing import Any

from stream.config.limits import MOST_SHARDS
from stream.errors import BeliefstreamError


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.startswith("spark.")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a setting such as spark.executor.memory=4g")
    return name, value


def _master(text: str) -> str:
    if not text.startswith(("local", "spark://", "yarn", "k8s://")):
        raise argparse.ArgumentTypeError(f"{text!r} is not a master: local[*], spark://HOST:PORT, yarn or k8s://...")
    return text


def _shards(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= MOST_SHARDS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {MOST_SHARDS:,}")
    return int(text)


def add_spark_options(parser: argparse.ArgumentParser, usual_shards: str) -> Callable[..., Any]:
    """Returns the way to add more of them."""
    add = parser.add_argument_group("on Apache Spark").add_argument
    add("--spark", type=_master, metavar="MASTER", help="run there, such as on 'local[*]' or spark://host:7077")
    add("--shards", type=_shards, metavar="N", help=f"how many parts the entities fall into; default: {usual_shards}")
    add("--conf", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="a Spark setting; repeatable")
    return add


def on_spark(args: argparse.Namespace) -> bool:
    for name in ("shards", "conf", "parquet", "log", "checkpoint"):
        if args.spark is None and getattr(args, name, None):
            raise BeliefstreamError(f"--{name} needs --spark, such as --spark 'local[*]'")
    return args.spark is not None
