"""Where the dashboard, the probes and the metrics are served, and to whom."""

import re
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, SecretStr, model_validator

from stream.config.base import Model, Name, Problem, as_name

_DEFAULT_HOST, _DEFAULT_PORT = "127.0.0.1", 8765
_SHORTEST_TOKEN = 16
_HOST_NAME = r"[a-z0-9_]([a-z0-9_.-]*[a-z0-9_])?"


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _split(address: str) -> tuple[str, int]:
    text = address.strip().lower().removeprefix("http://").removesuffix("/")
    if text.isdecimal():
        text = f"{_DEFAULT_HOST}:{text}"
    found = re.fullmatch(rf"(?:\[(?P<v6>[0-9a-f:.]+)\]|(?P<host>{_HOST_NAME}))(?::(?P<port>[0-9]+))?", text)
    if not found or text in ("on", "off", "yes", "no", "true", "false", "none"):
        raise Problem(f"{address!r} is not an address such as 127.0.0.1:8765, [::1]:8765 or 8765; false turns it off")
    port = int(found["port"] or _DEFAULT_PORT)
    if port > 65_535:
        raise Problem(f"the port {port} is above 65535")
    return found["v6"] or found["host"], port


def _address(address: str) -> str:
    _split(address)
    return address


def _host_name(name: str) -> str:
    if not re.fullmatch(_HOST_NAME, name.lower()):
        raise Problem(f"{name!r} is not a plain host name such as beliefs.example.org, with no scheme, port or *")
    return name.lower()


def _token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token.get_secret_value()):
        raise Problem(
            f"a token needs {_SHORTEST_TOKEN} or more ASCII characters and no spaces; `openssl rand -hex 24` makes one"
        )
    return token


def _tile_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not re.fullmatch(rf"{_HOST_NAME}(:[0-9]+)?", parts.netloc.lower()):
        raise Problem("the tiles' URL must start with http:// or https:// and one fixed host")
    if not all(part in url for part in ("{z}", "{x}", "{y}")):
        raise Problem("the tiles' URL must hold {z}, {x} and {y}")
    return url


class MapTiles(Model):
    """A background for searches on the Earth. The browser fetches it, which tells that server where the search is."""

    url: Annotated[str, AfterValidator(_tile_url)]
    attribution: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_url(cls, data: Any) -> Any:
        return {"url": data} if isinstance(data, str) else data


class Dashboard(Model):
    """The `dashboard` section."""

    address: Annotated[Name, AfterValidator(_address)] = f"{_DEFAULT_HOST}:{_DEFAULT_PORT}"
    """Port 0 picks a free one."""
    token: Annotated[SecretStr, BeforeValidator(as_name), AfterValidator(_token)] | None = None
    """For looking."""
    operator_token: Annotated[SecretStr, BeforeValidator(as_name), AfterValidator(_token)] | None = None
    """For acting. Without it, a random one is kept in a file beside the store."""
    read_only: bool = False
    hosts: tuple[Annotated[Name, AfterValidator(_host_name)], ...] = ()
    """Names by which a browser may reach it, besides localhost and IP addresses."""
    tiles: MapTiles | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_address(cls, data: Any) -> Any:
        if data is True:
            return {}
        if isinstance(data, Mapping) and isinstance(data.get("hosts"), str):
            return {**data, "hosts": [data["hosts"]]}
        return {"address": _address(str(data))} if isinstance(data, str | int) else data

    @model_validator(mode="after")
    def _guarded(self) -> Self:
        if self.token is None and (self.hosts or not is_loopback(self.host)):
            raise Problem(
                f"other machines could reach the dashboard at {', '.join(self.hosts) or self.host}, so it needs a "
                f"token: write `address: {self.address}` and `token: ${{DASHBOARD_TOKEN}}` under `dashboard:`"
            )
        if self.token is not None and self.operator_token == self.token:
            raise Problem("it must differ from `token`, or all who may look could also act", "operator_token")
        return self

    def url(self, port: int | None = None) -> str:
        """By which this machine reaches it."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}/"

    @property
    def host(self) -> str:
        return _split(self.address)[0]

    @property
    def port(self) -> int:
        return _split(self.address)[1]
