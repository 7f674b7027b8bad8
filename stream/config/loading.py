"""Reads a config, and words what is wrong with it: file, line, key and cause."""

import reprlib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from stream.config.base import Problem, as_name
from stream.config.document import Document
from stream.config.root import Config
from stream.errors import ConfigError

_PROBLEMS_SHOWN = 10
_SECRET_SECTIONS = ("broker", "dashboard")


def load_config(path: str | PathLike[str]) -> Config:
    return parse_config(read_text(path), Path(path).absolute().parent, name=str(path))


def read_text(path: str | PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8") from None


def parse_config(
    source: str | Mapping[str, Any], folder: str | PathLike[str] | None = None, *, name: str = "config"
) -> Config:
    """From YAML text, in which `${NAME}` reads the environment, or from the same as plain values."""
    document = Document(source, name) if isinstance(source, str) else None
    written = document.data if document else _with_text_keys(source)
    if not isinstance(written, dict):
        raise ConfigError(f"{name}:1: a config is a mapping with `estimators`; `beliefstream init` writes one")
    context = {"folder": Path(folder or ".").absolute(), "files": [], "written": written, "name": name}
    try:
        return Config.model_validate(written, context=context)
    except ValidationError as error:
        problems = _most_exact([_describe(details, written) for details in error.errors(include_url=False)])
    lines = [
        ": ".join(
            filter(None, [f"{name}:{document.line(keys)}" if document else name, ".".join(map(str, keys)), cause])
        )
        for keys, cause in problems.items()
    ]
    if hidden := len(lines[_PROBLEMS_SHOWN:]):
        lines[_PROBLEMS_SHOWN:] = [f"and {hidden} more"]
    raise ConfigError("\n".join(lines))


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {as_name(key): _with_text_keys(child) for key, child in value.items()}
    return [_with_text_keys(child) for child in value] if isinstance(value, list | tuple) else value


def _describe(details: ErrorDetails, written: Any) -> tuple[tuple[str | int, ...], str]:
    raised = details.get("ctx", {}).get("error")
    keys = _written_keys(details["loc"], written)
    if isinstance(raised, Problem):
        return (*keys, *raised.keys), str(raised)
    if raised is not None:
        return keys, str(raised)
    if details["type"] == "missing":
        return (*keys, details["loc"][-1]), "this is required"
    if details["type"] in ("model_type", "dict_type", "model_attributes_type"):
        cause = "should be a mapping of keys to values"
    else:
        cause = details["msg"].removeprefix("Input ").replace("a valid string", "text")
    if keys and keys[0] in _SECRET_SECTIONS:
        return keys, cause
    given = details["input"]
    if details["type"] == "string_type" and isinstance(given, dict) and list(given.values()) == [None]:
        return keys, f'YAML reads braces as a mapping, so write it in quotes: "{{{next(iter(given))}}}"'
    if details["type"] == "float_parsing":
        hint = "; write 90% as 0.9" if "%" in given else "; write a decimal point" if "," in given else ""
        return keys, f"should be a number, not {reprlib.repr(given)}{hint}"
    return keys, f"{cause}, not {'empty' if given is None else reprlib.repr(given)}"


def _written_keys(location: Sequence[str | int], written: Any) -> tuple[str | int, ...]:
    """Leaves out the names that pydantic gives to the branches of a union."""
    keys = []
    for key in location:
        if key in (written if isinstance(written, dict) else range(len(written)) if isinstance(written, list) else ()):
            keys.append(key)
            written = written[key]
    return tuple(keys)


def _most_exact(problems: Sequence[tuple[tuple[str | int, ...], str]]) -> dict[tuple[str | int, ...], str]:
    """Every branch of a union complains. The one that got furthest is the one that the user meant."""
    passed = {keys[:depth] for keys, _ in problems for depth in range(len(keys))}
    exact: dict[tuple[str | int, ...], str] = {}
    for keys, cause in problems:
        if keys not in passed and exact.get(keys, "should be").startswith("should be"):
            exact[keys] = cause
    return exact
