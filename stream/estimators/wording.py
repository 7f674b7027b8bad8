"""Phrases that the kinds' descriptions share."""

from collections.abc import Iterable
from itertools import islice

from stream.config.source import Source

MOST_LISTED = 12


def listed(items: Iterable[str], last: str = "and") -> str:
    shown = list(islice(items, MOST_LISTED + 1))
    if len(shown) > MOST_LISTED:
        shown[-1] = "more"
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(probability: float) -> str:
    return f"{100 * probability:.3g}%"


def describe_source(name: str, source: Source, shared: bool = False) -> str:
    paths = source.value_paths(name)
    bare = " (or a bare value)" if paths == (name,) and not source.field else ""
    words = f"{listed(paths)}{bare} on {source.topic}" if paths else f"on {source.topic}"
    if source.where:
        wanted = {path: values if isinstance(values, list) else [values] for path, values in source.where.items()}
        words += " where " + listed(f"{path} is {listed(values, 'or')}" for path, values in wanted.items())
    words += ", for every entity" if shared else f", for the entity {source.entity_template()}"
    return words + (f", timed by {source.time}" if source.time else "")
