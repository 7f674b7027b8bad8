"""How to reach the broker. Credentials are taken out of the URL at once, so that whatever is shown is safe."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError, model_validator

from stream.config.base import Duration, Model, Name, Problem, RelativePath, as_name
from stream.errors import ConfigError, suggestion

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
_WEEK = 604_800


def _readable(path: Path) -> Path:
    if not path.is_file():
        raise Problem(f"there is no file {path}")
    return path


Secret = Annotated[SecretStr, BeforeValidator(as_name)]
# Not an ExistingFile: those are copied into the store, where a private key must never go.
TlsFile = Annotated[RelativePath, AfterValidator(_readable)]


def _split(url: str) -> dict[str, str]:
    """The URL without credentials, and those. No message quotes the URL, since a password may be anywhere in it."""
    scheme, _, rest = url.strip().rpartition("://") if url.count("://") < 2 else url.strip().partition("://")
    scheme = scheme.lower() or "mqtt"
    if scheme not in _PORTS:
        raise Problem(f"the broker's URL has an unknown scheme; {suggestion(scheme, _PORTS)}")
    credentials, _, address = rest.rpartition("@")
    try:
        parts = urlsplit(f"{scheme}://{address}")
        host, port = parts.hostname, _PORTS[scheme] if parts.port is None else parts.port
        (host or "").encode("idna")
    except ValueError:
        host = None
    if not host or not port:
        raise Problem("the broker's URL must look like mqtt://host:1883, with a port from 1 to 65535")
    websocket = scheme in ("ws", "wss")
    if not websocket and (parts.path.strip("/") or parts.query):
        raise Problem("only a ws or wss URL has a path")
    keys = {"url": f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{parts.path if websocket else ''}"}
    username, colon, password = credentials.partition(":")
    if credentials:
        keys["username"] = unquote(username)
    if colon:
        keys["password"] = unquote(password)
    if parts.query:
        keys["query"] = parts.query
    return keys


class Broker(Model):
    """The `broker` section: where to connect, and how."""

    model_config = ConfigDict(hide_input_in_errors=True)

    url: str = "mqtt://localhost:1883"
    username: Secret | None = None
    password: Secret | None = None
    query: Secret | None = None
    """What follows `?` in a websocket URL, which is often a token."""
    ca: TlsFile | None = None
    certificate: TlsFile | None = None
    key: TlsFile | None = None
    key_password: Secret | None = None
    verify: bool = True
    protocol: Annotated[Literal["auto", "5", "3.1.1"], BeforeValidator(as_name)] = "auto"
    client_id: Name | None = None
    session_expiry: Annotated[Duration, Field(ge=1, le=2**32 - 1)] = _WEEK
    keepalive: Annotated[Duration, Field(ge=1, le=2**16 - 1)] = 30

    @model_validator(mode="before")
    @classmethod
    def _take_url_apart(cls, data: Any) -> Any:
        data = {"url": data} if isinstance(data, str) else data
        if not isinstance(data, Mapping) or not isinstance(data.get("url"), str):
            return data
        keys = _split(data["url"])
        if twice := (keys.keys() - {"url"}) & data.keys():
            raise Problem(f"the {min(twice)} is also in the URL; give it once", min(twice))
        return {**data, **keys}

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        for name in sorted(self.model_fields_set & {"ca", "certificate", "key"}):
            if getattr(self, name) and not self.tls:
                raise Problem(f"{name} is for TLS, so the URL must start with mqtts:// or wss://", name)
        if self.key and not self.certificate:
            raise Problem("a key needs its certificate", "key")
        if self.password and self.username is None:
            raise Problem("a password needs a username", "password")
        return self

    @classmethod
    def parse(cls, url: str) -> Self:
        """For a URL given on the command line."""
        try:
            return cls.model_validate(url)
        except ValidationError as error:
            raise ConfigError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    @property
    def tls(self) -> bool:
        return self.url.startswith(("mqtts:", "wss:"))

    @property
    def websocket_path(self) -> str | None:
        if not self.url.startswith("ws"):
            return None
        return (urlsplit(self.url).path or "/mqtt") + (f"?{self.query.get_secret_value()}" if self.query else "")
