"""What a request may ask for, and the form of an answer."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from aiohttp import web

from stream.errors import suggestion

Query = Mapping[str, str]
Answer = dict[str, Any] | Callable[[], dict[str, Any]]
"""JSON values, or a function that gives them. That runs on another thread, so it must leave the engine alone."""


def count(query: Query, key: str, default: int, most: int = 1 << 31) -> int:
    with suppress(ValueError):
        if (number := int(query.get(key, default))) > 0:
            return min(number, most)
    raise web.HTTPBadRequest(text=f"{key} must be a whole number from 1\n")


def choice(query: Query, key: str, choices: Collection[str]) -> str | None:
    """None if it is left out or empty."""
    if (chosen := query.get(key)) and chosen not in choices:
        raise web.HTTPBadRequest(text=f"unknown {key}; {suggestion(chosen[:100], choices)}\n")
    return chosen or None


def flag(query: Query, key: str) -> bool | None:
    chosen = choice(query, key, ("true", "false"))
    return None if chosen is None else chosen == "true"


def known_estimator(name: str, names: Collection[str]) -> str:
    if name not in names:
        raise web.HTTPNotFound(text=f"unknown estimator; {suggestion(name[:100], names)}\n")
    return name


def chosen_estimators(query: Query, names: Collection[str]) -> list[str]:
    return [known_estimator(query["estimator"], names)] if query.get("estimator") else list(names)


def paging(query: Query, total: int, default: int, most: int) -> tuple[slice, dict[str, int]]:
    """Pages count from 1. One past the end gives the last, since rows may go while somebody looks."""
    size = count(query, "size", default, most)
    pages = max(1, -(-total // size))
    page = min(count(query, "page", 1), pages)
    return slice((page - 1) * size, page * size), {"total": total, "page": page, "pages": pages}
