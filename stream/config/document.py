"""A YAML 1.2 text as plain values, which can still say on what line a key was written."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, cast

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import MappingEndEvent, MappingStartEvent, SequenceEndEvent, SequenceStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from stream.config.base import as_name
from stream.errors import ConfigError

MAX_VALUES = 20_000_000
MAX_DEPTH = 32
MAX_MERGED = 1_000_000

_LONG_TEXT = 20_000
_DEPTH_CHANGES = {MappingStartEvent: 1, SequenceStartEvent: 1, MappingEndEvent: -1, SequenceEndEvent: -1}
_TAG = "tag:yaml.org,2002:"
_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")


def _syntax_error(error: MarkedYAMLError, text: str) -> str:
    """The library's own message quotes the line, which may hold a password."""
    line = error.problem_mark.line
    written = "".join(text.split("\n")[line : line + 1])
    if "\t" in written:
        hint = "; indent with spaces, not tabs"
    elif any("\xa0" in near for near in text.split("\n")[max(line - 1, 0) : line + 1]):
        hint = "; there is a no-break space here or on the line above: type an ordinary one"
    elif re.search(r": \{\w+\}\S|[{\[].*[/$]\{\w+\}", written):
        hint = "; put quotes around text with {braces} here"
    else:
        hint = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
    return f"{line + 1}: not valid YAML: {error.problem}{hint}"


class Document:
    """One YAML file. `data` holds its values, with aliases, merges and `${NAME}` resolved."""

    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._yaml = YAML(typ="safe", pure=True)
        self._converted: dict[int, tuple[Any, int]] = {}
        self._merged: dict[int, dict[str, tuple[Node, Node]]] = {}
        self._merged_keys = 0
        try:
            self._root = self._compose(text)
        except MarkedYAMLError as error:
            raise ConfigError(f"{name}:{_syntax_error(error, text)}") from None
        except YAMLError:
            raise ConfigError(f"{name}: not valid YAML: it holds control characters") from None
        except RecursionError:
            raise ConfigError(f"{name}: nested more than {MAX_DEPTH} deep") from None
        self.data = self._convert(self._root, 0)[0] if self._root else None

    def _compose(self, text: str) -> Node | None:
        # libyaml is ten times as quick, but has no limit on depth, reads less of YAML 1.2 and says less about mistakes.
        if len(text) > _LONG_TEXT:
            with suppress(YAMLError):
                depths = accumulate(_DEPTH_CHANGES.get(type(event), 0) for event in YAML(typ="safe").parse(text))
                if all(depth <= MAX_DEPTH for depth in depths):
                    return cast(Node | None, YAML(typ="safe").compose(text))
        return cast(Node | None, self._yaml.compose(text))

    def line(self, keys: Sequence[str | int]) -> int:
        """Where these keys lead, as far as they are written."""
        node, line = self._root, 0
        for key in keys:
            if isinstance(node, MappingNode) and (pair := self._pairs(node).get(str(key))):
                line, node = pair[0].start_mark.line, pair[1]
            elif isinstance(node, SequenceNode) and isinstance(key, int) and key < len(node.value):
                node = node.value[key]
                line = node.start_mark.line
        return line + 1

    def _error(self, node: Node, cause: str) -> ConfigError:
        return ConfigError(f"{self._name}:{node.start_mark.line + 1}: {cause}")

    def _convert(self, node: Node, depth: int) -> tuple[Any, int]:
        """The value, and how many values it holds once aliases are written out."""
        if isinstance(node, ScalarNode):
            return self._scalar(node), 1
        if depth > MAX_DEPTH:
            raise self._error(node, f"nested more than {MAX_DEPTH} deep")
        if id(node) not in self._converted:
            pairs = self._pairs(node) if isinstance(node, MappingNode) else None
            nodes = node.value if pairs is None else [value for _, value in pairs.values()]
            children = [self._convert(child, depth + 1) for child in nodes]
            values, size = [value for value, _ in children], 1 + sum(size for _, size in children)
            if size > MAX_VALUES:
                raise self._error(node, f"more than {MAX_VALUES:,} values once its aliases are written out")
            self._converted[id(node)] = values if pairs is None else dict(zip(pairs, values, strict=True)), size
        return self._converted[id(node)]

    def _pairs(self, node: MappingNode, depth: int = 0) -> dict[str, tuple[Node, Node]]:
        if id(node) in self._merged:
            return self._merged[id(node)]
        merged: dict[str, tuple[Node, Node]] = {}
        own: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            if key.tag == _TAG + "merge":
                for other in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(other, MappingNode) or depth > MAX_DEPTH:
                        raise self._error(key, f"<< takes mappings, merged at most {MAX_DEPTH} deep")
                    merged = self._pairs(other, depth + 1) | merged
                    self._merged_keys += len(merged)
                    if self._merged_keys > MAX_MERGED:
                        raise self._error(key, f"<< merges more than {MAX_MERGED:,} keys in all")
            elif not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be plain text; put quotes around text that starts with { or [")
            elif (name := as_name(self._scalar(key)) or key.value) in own:
                raise self._error(key, f"{name!r} is already given on line {own[name][0].start_mark.line + 1}")
            else:
                if node.flow_style and value.tag == _TAG + "null" and not value.value:
                    self._refuse_slip(key, [before for _, before in own.values()])
                own[name] = key, value
        return self._merged.setdefault(id(node), merged | own)

    def _refuse_slip(self, key: ScalarNode, earlier: list[Node]) -> None:
        """Between braces, `a: 1,5` and `a:1` each make a key that has no value."""
        if earlier and key.value[:1].isdigit() and earlier[-1].end_mark.index + 1 == key.start_mark.index:
            raise self._error(key, "a comma ends a value here; write a number with a decimal point")
        if re.fullmatch(r"\w+:[-.\d]+", key.value):
            raise self._error(key, "put a space after the colon")

    def _scalar(self, node: ScalarNode) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        # A number with a leading zero is an id. A date stays text, to be read in the config's time zone.
        if kind in ("str", "timestamp", "value") or (kind == "int" and re.fullmatch(r"0\d+", node.value)):
            return _VARIABLE.sub(lambda found: self._variable(node, found), node.value)
        if kind not in ("null", "bool", "int", "float"):
            raise self._error(node, f"the tag {node.tag} is not supported; ${{NAME}} reads the environment")
        try:
            return self._yaml.constructor.construct_non_recursive_object(node)
        except (KeyError, ValueError):
            raise self._error(node, f"this is not a valid {kind}") from None

    def _variable(self, node: ScalarNode, found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        value = found[0][1:] if escaped else os.environ.get(name, default)
        if value is None:
            raise self._error(node, f"the environment variable {name} is not set")
        return value
