"""The arguments of every command that reads files."""

import argparse
import codecs
from collections.abc import Iterable
from dataclasses import fields as fields_of
from pathlib import Path

from stream.config.root import Config
from stream.recordings.feed import Feed
from stream.recordings.options import ReadOptions


def _columns(text: str) -> tuple[str, ...]:
    names = tuple("" if name.strip() == "_" else name.strip() for name in text.split(","))
    if not any(names):
        raise argparse.ArgumentTypeError(f"{text!r} names no column")
    return names


def _separator(text: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not one character, tab or space")
    return separator


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding, such as cp1252 or shift_jis") from None


def add_file_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    """Adds `files`, of which there may be none unless they are `required`, and the options on how to read them."""
    parser.add_argument(
        "files",
        nargs="+" if required else "*",
        type=Path,
        metavar="FILE",
        help="recordings, tables, GPX or KML tracks or folders of them; - is standard input",
    )
    add = parser.add_argument_group("reading files").add_argument
    add("--topic", help="the topic of rows and points; {COLUMN} and {file} are filled in (default: the config's)")
    add("--columns", type=_columns, default=(), metavar="A,B", help="name a table's columns; _ leaves one out")
    add("--time-column", metavar="NAME", help="default: the config's time field, or a column such as time or date")
    add("--payload-column", metavar="NAME", help="send this cell alone as the payload, not the whole row")
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="for dates such as 01/02/2024")
    add("--time-unit", choices=["seconds", "days"], help="for times such as 45365.5, a spreadsheet's count of days")
    add("--decimal", choices=[".", ","], metavar=".|,", help="the decimal mark, for numbers such as 1,234")
    add("--separator", type=_separator, metavar="CHAR", help="default: the one that the header uses")
    add("--encoding", type=_encoding, metavar="NAME", help="default: UTF-8, or what a byte-order mark says")
    add("--sparse", action="store_true", help="a blank cell means no report, so that a held value stands")
    add("--untimed", action="store_true", help="credit tracks with no times, or wrong ones, to a target that stays put")
    add("--skip-bad-lines", action="store_true", help="count and pass over damaged lines, rather than stop")


def read_options(args: argparse.Namespace, fields: Iterable[str] = ()) -> ReadOptions:
    names = {option.name for option in fields_of(ReadOptions)} - {"fields", "every_column"}
    given = {name: getattr(args, name) for name in names}
    return ReadOptions(**given, fields=tuple(fields))


def open_feed(args: argparse.Namespace, config: Config, fields: Iterable[str] = ()) -> Feed:
    """`fields` are read beside the config's own, such as a label."""
    return Feed(args.files, config, read_options(args, fields))
