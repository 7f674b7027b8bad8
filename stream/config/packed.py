"""A config packed with the files that it names, to keep in a store or send to another machine."""

import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec

from stream.config.loading import parse_config
from stream.config.root import Config


class PackedConfig(msgspec.Struct):
    """All that affects results, with the content of each file under the name that the settings give it."""

    settings: bytes
    files: dict[str, bytes]

    @classmethod
    def of(cls, config: Config) -> Self:
        settings, named, files = config.portable(), set(config.files), {}
        for text in _texts(settings) if named else ():
            if (path := config.folder / Path(text).expanduser()) in named:
                files[text] = path.read_bytes()
        return cls(msgspec.msgpack.encode(settings, enc_hook=str), files)

    def kinds(self) -> dict[str, str]:
        return {name: each["kind"] for name, each in msgspec.msgpack.decode(self.settings)["estimators"].items()}

    def with_names(self, names: Mapping[str, str]) -> dict[str, Any]:
        """The settings, for when the files are kept under these other names."""
        settings: dict[str, Any] = _renamed(msgspec.msgpack.decode(self.settings), names)
        return settings

    def config(self) -> Config:
        """Its files are written to a folder that lasts as long as it does."""
        folder = tempfile.TemporaryDirectory()
        copies = {name: f"{number}{Path(name).suffix}" for number, name in enumerate(self.files)}
        for name, content in self.files.items():
            Path(folder.name, copies[name]).write_bytes(content)
        config = parse_config(self.with_names(copies), folder.name, name="the config kept in the store")
        weakref.finalize(config, folder.cleanup)
        return config


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)
    elif isinstance(value, str | Path):
        yield str(value)


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _renamed(child, names) for key, child in value.items()}
    if isinstance(value, list):
        return [_renamed(child, names) for child in value]
    return names.get(value, value) if isinstance(value, str) else value
