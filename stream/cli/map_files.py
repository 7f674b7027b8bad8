"""Writes what `plan` and `map` make, in the format that each file's name asks for."""

import argparse
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from stream.errors import BeliefstreamError

_OTHER_SPELLINGS = {".json": ".geojson", ".tiff": ".tif", ".htm": ".html"}


def add_output_option(parser: argparse.ArgumentParser, formats: str) -> None:
    explanation = f"{formats}; may be repeated (default: GeoJSON on standard output)"
    parser.add_argument("--output", "-o", type=Path, action="append", default=[], metavar="FILE", help=explanation)
    parser.add_argument("--title", help="of a briefing or a KML file (default: the config's name)")


def format_of(path: Path) -> str:
    return _OTHER_SPELLINGS.get(path.suffix.lower(), path.suffix.lower())


def check_outputs(args: argparse.Namespace, formats: Iterable[str], inputs: Iterable[Path]) -> None:
    """Before the slow work, so that a slip costs no wait, and no track or prior is overwritten."""
    known, precious = list(formats), {path.resolve() for path in inputs}
    for path in args.output:
        if format_of(path) not in known:
            raise BeliefstreamError(f"cannot write {path}: its name must end in one of {', '.join(known)}")
        if not path.parent.is_dir():
            raise BeliefstreamError(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in precious:
            raise BeliefstreamError(f"will not overwrite {path}, which is read as input")


def title_of(args: argparse.Namespace) -> str:
    return str(args.title or args.config.stem)


def write_outputs(paths: Iterable[Path], makers: Mapping[str, Callable[[], bytes]]) -> None:
    for path, content in [(path, makers[format_of(path)]()) for path in paths]:
        path.write_bytes(content)
        print(f"wrote {path}", file=sys.stderr)


def write_or_print(paths: list[Path], makers: Mapping[str, Callable[[], bytes]]) -> None:
    if paths:
        write_outputs(paths, makers)
    else:
        sys.stdout.buffer.write(makers[".geojson"]())
