"""Writes new values into a config's own text, so that its comments, order and layout survive."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node, ScalarNode

from stream.config.document import Document
from stream.errors import ConfigError

_WIDTH = 150
_ALIAS = "!alias"
_PLAIN = re.compile(r"[A-Za-z_][\w./-]*|\d+(\.\d+)?(s|min|h|d)")
_TYPED_WORDS = ("true", "false", "null")
_COMMENT = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*')|(?<=\s)(#.*)""")

Keys = tuple[str, ...]
Edit = tuple[int, int, str]


def _scalar(value: Any) -> str:
    if isinstance(value, str):
        if (_PLAIN.fullmatch(value) and value.lower() not in _TYPED_WORDS) or re.fullmatch(r"0|[1-9]\d{0,14}", value):
            return value
        return "".join(one if one.isprintable() else f"\\U{ord(one):08x}" for one in orjson.dumps(value).decode())
    # An exponent with no point is text to YAML 1.1, which other tools read.
    return re.sub(r"^(-?\d+)e", r"\1.0e", orjson.dumps(value).decode())


def _key(name: Any) -> str:
    """A key is read as the text that it is, so a number needs no quotes."""
    return name if isinstance(name, str) and re.fullmatch(r"-?[1-9]\d*(\.\d+)?|-?0\.\d+", name) else _scalar(name)


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_key(key)}: {_flow(child)}" for key, child in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    return f'"{value}"' if isinstance(value, str) and value.isdecimal() else _scalar(value)


def _fits_a_line(value: Any, indent: int) -> bool:
    if isinstance(value, Mapping) and any(isinstance(child, Mapping | list) and child for child in value.values()):
        return False
    return not isinstance(value, Mapping | list) or not value or indent + len(_flow(value)) < _WIDTH


def block(value: Any, indent: int = 0, notes: Mapping[Keys, str] | None = None, keys: Keys = ()) -> str:
    """Whole lines of YAML for a mapping or a list. `notes` are comments, by the keys that they go beside."""
    if isinstance(value, list):
        return "".join(f"{' ' * indent}- {_flow(child)}\n" for child in value)
    lines = []
    for key, child in value.items():
        start, note = f"{' ' * indent}{_key(key)}:", (notes or {}).get((*keys, key))
        end = f"  # {note}\n" if note else "\n"
        if _fits_a_line(child, len(start)):
            lines.append(f"{start} {_flow(child)}{end}")
        else:
            lines.append(start + end + block(child, indent + 2, notes, (*keys, key)))
    return "".join(lines)


def as_written(text: str) -> Any:
    """A config's values with each ${NAME} left as it is, so that no secret is ever written out."""
    return Document(text.replace("${", "$${"), "config").data


def variables(written: Any) -> dict[str, str]:
    """The names in a part of a config that come from the environment, as written and as read."""
    if not isinstance(written, dict | list):
        return {}
    names = [one for one in written if isinstance(one, str) and "${" in one]
    found = {name: str(Document(_scalar(name), "config").data) for name in names}
    for child in written.values() if isinstance(written, dict) else written:
        found |= variables(child)
    return found


def renamed(value: Any, names: Mapping[str, str]) -> Any:
    """With other keys, at every depth."""
    if not isinstance(value, dict):
        return value
    return {names.get(key, key): renamed(child, names) for key, child in value.items()}


def rewritten(text: str, wanted: Mapping[str, Any], notes: Mapping[Keys, str]) -> str:
    """`text`, changed as little as it takes for `as_written` to give `wanted`. New keys get their `notes`."""
    written = as_written(text)
    editor = _Editor(text.rstrip("\n") + "\n", notes)
    if _is_block(editor.root):
        editor = _Editor(editor.apply(editor.unshare(editor.root, written, wanted, {})), notes)
        edited = editor.apply(editor.mapping(editor.root, written, wanted, ()))
        with suppress(ConfigError):
            if as_written(edited) == wanted:
                return edited
    # JSON, or a layout that cannot be edited in place.
    return _comments(text, 0) + block(wanted, 0, notes)


class _AliasesInPlace(Composer):
    def compose_node(self, parent: Any, index: Any) -> Any:
        if not self.parser.check_event(AliasEvent):
            return super().compose_node(parent, index)
        event = self.parser.get_event()
        return ScalarNode(_ALIAS, event.anchor, event.start_mark, event.end_mark)


def _is_block(node: Node) -> bool:
    return isinstance(node, CollectionNode) and not node.flow_style


def _end(node: Node, key: Node | None = None) -> int:
    """The marks of a block, and of a value left blank, lie beyond the comments that follow them."""
    if _is_block(node):
        return _end(*reversed(node.value[-1])) if isinstance(node, MappingNode) else _end(node.value[-1])
    if key and node.start_mark.index == node.end_mark.index:
        return int(key.end_mark.index) + 1
    return int(node.end_mark.index)


def _comments(text: str, indent: int) -> str:
    return "".join(f"{' ' * indent}{comment}\n" for comment in _COMMENT.findall(" " + text) if comment)


def _name(key: Node, written: Any) -> str:
    return str(key.value if key.value in written else key.value.lower())


class _Editor:
    def __init__(self, text: str, notes: Mapping[Keys, str]) -> None:
        self._text, self._notes = text, notes
        yaml = YAML(typ="safe", pure=True)
        yaml.Composer = _AliasesInPlace
        self.root = yaml.compose(text)

    def apply(self, edits: Iterator[Edit]) -> str:
        pieces, done = list[str](), 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            pieces += self._text[done:start], new
            done = end
        return "".join(pieces) + self._text[done:]

    def unshare(self, node: Node, written: Any, wanted: Any, changing: dict[str, Any]) -> Iterator[Edit]:
        """Writes out each alias of a value that is about to change."""
        if node.tag == _ALIAS and node.value in changing:
            yield node.start_mark.index, node.end_mark.index, _flow(changing[node.value])
        if node.anchor and written != wanted:
            changing[node.anchor] = written
        if isinstance(node, MappingNode):
            for key, child in node.value:
                name = _name(key, written or ())
                before, after = (one.get(name) if isinstance(one, dict) else None for one in (written, wanted))
                yield from self.unshare(child, before, after, changing)
        elif isinstance(node, CollectionNode):
            for child, before in zip(node.value, written or [None] * len(node.value), strict=True):
                yield from self.unshare(child, before, before if written == wanted else None, changing)

    def mapping(self, node: Node, written: Any, wanted: Mapping[str, Any], keys: Keys) -> Iterator[Edit]:
        own = {_name(key, written): (key, value) for key, value in node.value}
        indent = node.value[0][0].start_mark.column
        for name, (key, value) in own.items():
            if name in written and name not in wanted:
                start, end = key.start_mark.index - indent, self._line_end(_end(value, key))
                yield start, end, _comments(self._text[start:end], indent)
            elif name in wanted and written[name] != wanted[name]:
                if isinstance(value, MappingNode) and _is_block(value) and isinstance(wanted[name], Mapping):
                    yield from self.mapping(value, written[name], wanted[name], (*keys, name))
                else:
                    yield self._replace(key, value, {name: wanted[name]}, keys)
        added = {name: new for name, new in wanted.items() if name not in own and written.get(name, ...) != new}
        end = self._line_end(_end(node))
        yield end, end, block(added, indent, self._notes, keys)

    def _replace(self, key: Node, value: Node, pair: Mapping[str, Any], keys: Keys) -> Edit:
        """A comment at the end of the old value stays on the key's line, and those within it go above."""
        indent, last = key.start_mark.column, _end(value, key)
        start, end = key.start_mark.index - indent, self._line_end(last)
        first, _, rest = block(pair, indent, self._notes, keys).partition("\n")
        if comment := self._text[last:end].rstrip():
            first = first.removesuffix(f"  # {self._notes.get((*keys, *pair))}") + comment
        return start, end, f"{_comments(self._text[start:last], indent)}{first}\n{rest}"

    def _line_end(self, index: int) -> int:
        return self._text.index("\n", index - 1) + 1
