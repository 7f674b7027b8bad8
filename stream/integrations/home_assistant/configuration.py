"""Finds the bayesian sensors in Home Assistant's YAML, following only the includes and secrets that they need."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stream.config.loading import read_text
from stream.errors import BeliefstreamError

_MOST_INCLUDES = 10_000
_DEEPEST_INCLUDE = 16


@dataclass(frozen=True)
class _Tagged:
    tag: str
    argument: str
    file: Path


class YamlMapping(dict[Any, Any]):
    """A mapping that knows where it was written."""

    place: str


class _Loader(yaml.SafeLoader):
    """Home Assistant's own dialect, YAML 1.1, except that `on` and `off` stay words."""

    file: Path

    def tagged(self, tag: str, node: yaml.Node) -> _Tagged:
        return _Tagged(tag, str(node.value), self.file)

    def word(self, node: yaml.ScalarNode) -> str:
        return str(node.value)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """PyYAML keeps a copy of a key for each time that it is merged, so nested merges would grow without end."""
        super().flatten_mapping(node)
        node.value = list({id(key): (key, value) for key, value in reversed(node.value)}.values())[::-1]

    def block(self, node: yaml.MappingNode) -> YamlMapping:
        block = YamlMapping(self.construct_mapping(node, deep=True))
        block.place = f"{self.file}:{node.start_mark.line + 1}"
        return block


_Loader.add_multi_constructor("!", _Loader.tagged)
_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.block)
for _kind in "bool", "timestamp", "value":
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.word)


def _load(file: Path) -> Any:
    try:
        loader = _Loader(read_text(file))
        loader.file = file
        return loader.get_single_data()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BeliefstreamError(f"{file}:{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise BeliefstreamError(f"{file}: not valid YAML") from None


class Configuration:
    """A Home Assistant `configuration.yaml`, read only as far as its bayesian sensors need."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._includes = 0
        self.notes: list[str] = []
        """What could not be followed."""

    def bayesian_sensors(self) -> Iterator[YamlMapping]:
        """From a whole configuration, a package, or an included list of binary sensors."""
        root = _load(self._file)
        sections = [root] if isinstance(root, list) or _is_bayesian(root) else list(self._sections(root))
        for section in sections:
            yield from filter(_is_bayesian, self.items(section))

    def _sections(self, package: Any) -> Iterator[Any]:
        for key, value in package.items() if isinstance(package, dict) else ():
            if str(key).partition(" ")[0] == "binary_sensor":
                yield self._follow(value)
            elif key == "homeassistant" and isinstance(core := self._follow(value), dict):
                packages = self._follow(core.get("packages"))
                for inner in packages.values() if isinstance(packages, dict) else ():
                    yield from self._sections(self._follow(inner))

    def items(self, value: Any, depth: int = 0) -> Iterator[Any]:
        """A list's items, wherever they are included from. One item may stand for a list of it."""
        value = self._follow(value)
        if isinstance(value, list) and depth < 4:
            for item in value:
                yield from self.items(item, depth + 1)
        elif value is not None:
            yield value

    def _follow(self, value: Any) -> Any:
        """A file that is not there is reported and passed over, since people copy only part of their folder."""
        try:
            return self.resolve(value)
        except BeliefstreamError as error:
            self.notes.append(f"not searched: {error}")
            return None

    def resolve(self, value: Any) -> Any:
        for _ in range(_DEEPEST_INCLUDE):
            if not isinstance(value, _Tagged):
                return value
            self._includes += 1
            if self._includes > _MOST_INCLUDES:
                break
            value = self._expand(value)
        raise BeliefstreamError(f"{self._file}: its includes go round in a circle")

    def _expand(self, tagged: _Tagged) -> Any:
        target = tagged.file.parent / tagged.argument
        if tagged.tag == "include":
            return _load(target)
        if tagged.tag == "secret":
            return self._secret(tagged)
        if tagged.tag == "env_var":
            name, _, default = tagged.argument.partition(" ")
            return os.environ.get(name, default)
        if not tagged.tag.startswith("include_dir_"):
            raise BeliefstreamError(f"{tagged.file}: unknown tag !{tagged.tag}")
        if not target.is_dir():
            raise BeliefstreamError(f"{target}: no such folder")
        files = [file for file in sorted(target.rglob("[!.]*.yaml")) if file.name != "secrets.yaml"]
        if tagged.tag == "include_dir_named":
            return {file.stem: _load(file) for file in files}
        if tagged.tag == "include_dir_merge_named":
            return {key: each for part in map(_load, files) if isinstance(part, dict) for key, each in part.items()}
        return [_load(file) for file in files]

    def _secret(self, tagged: _Tagged) -> Any:
        top = self._file.absolute().parent
        for folder in tagged.file.absolute().parents:
            file = folder / "secrets.yaml"
            if file.is_file() and isinstance(secrets := _load(file), dict) and tagged.argument in secrets:
                return secrets[tagged.argument]
            if folder == top:
                break
        raise BeliefstreamError(f"the secret {tagged.argument} is in no secrets.yaml")


def _is_bayesian(value: Any) -> bool:
    return isinstance(value, YamlMapping) and value.get("platform") == "bayesian"
