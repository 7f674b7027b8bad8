"""Who may act. The operator's token is apart from the viewing token, and a browser never sends it by itself.

The token also signs two things that stand in for it: a ticket, which a link holds and which works once, and a
session, which a browser keeps. Changing the token ends them all.
"""

import hmac
import os
import secrets
import stat
import time
from pathlib import Path

import structlog
from aiohttp import web

from stream.config.root import Config
from stream.errors import BeliefstreamError

HEADER = "Beliefstream-Operator"
TICKET_SECONDS = 300
_SESSION_SECONDS = 30 * 86_400
_SHORTEST = 16


def token_file(config: Config) -> Path:
    return config.store.with_name(config.store.name + "-operator")


def operator_token(config: Config, create: bool = False) -> str | None:
    """The config's, or else a random one in a file that only the service's user can read. None if nobody may act."""
    if not config.dashboard or config.dashboard.read_only:
        return None
    if config.dashboard.operator_token:
        return config.dashboard.operator_token.get_secret_value()
    path = token_file(config)
    if path.exists() and len(token := path.read_text(errors="replace").strip()) >= _SHORTEST:
        is_viewers = config.dashboard.token and _same(token, config.dashboard.token.get_secret_value())
        is_public = os.name == "posix" and path.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH)
        if not (create and (is_viewers or is_public)):
            return token
        cause = "it was also the viewing token" if is_viewers else "its file was open to every user"
        structlog.get_logger().warning("the operator's token is replaced", file=str(path), cause=cause)
    if not create:
        raise BeliefstreamError(f"there is no operator's token in {path}; the service makes one when it starts")
    path.unlink(missing_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write((token := secrets.token_hex(24)) + "\n")
    return token


def signed(token: str, purpose: str) -> str:
    """A new `ticket` or `session`."""
    text = f"{purpose}.{time.time_ns() // 10**6}.{secrets.token_hex(8)}"
    return f"{text}.{_signature(token, text)}"


def _signature(token: str, text: str) -> str:
    return hmac.new(token.encode(), text.encode(errors="replace"), "sha256").hexdigest()[:32]


def _same(one: str, other: str) -> bool:
    return hmac.compare_digest(one.encode(errors="replace"), other.encode(errors="replace"))


class Operators:
    """Checks the credential in a request's header."""

    def __init__(self, token: str | None, everybody: bool = False) -> None:
        self._token, self._everybody = token, everybody
        self._began = time.time()
        self._used: set[str] = set()

    def check(self, request: web.Request) -> str:
        """Gives the token, if the request has that or a session."""
        if self._token is None:
            raise web.HTTPForbidden(text="This dashboard is read-only.\n")
        offered = request.headers.get(HEADER, "")
        if not (_same(offered, self._token) or self._signed_since(offered, "session", time.time() - _SESSION_SECONDS)):
            raise web.HTTPForbidden(text="That needs the operator's token. `beliefstream open CONFIG` signs you in.\n")
        return self._token

    def sign_in(self, request: web.Request) -> str:
        """A session, in return for the token or a ticket. Never for a session, which could then last for ever."""
        offered = request.headers.get(HEADER)
        if self._token is None:
            raise web.HTTPForbidden(text="This dashboard is read-only.\n")
        if offered is None or not (self._everybody or _same(offered, self._token) or self._take_ticket(offered)):
            used_up = "That link has been used or is too old. Run `beliefstream open` again.\n"
            is_ticket = (offered or "").startswith("ticket.")
            raise web.HTTPForbidden(text=used_up if is_ticket else "That is not the operator's token.\n")
        return signed(self._token, "session")

    def _take_ticket(self, offered: str) -> bool:
        # Those that were used before a restart are not remembered.
        earliest = max(self._began - 0.001, time.time() - TICKET_SECONDS)
        if offered in self._used or not self._signed_since(offered, "ticket", earliest):
            return False
        self._used.add(offered)
        return True

    def _signed_since(self, offered: str, purpose: str, earliest: float) -> bool:
        text, _, signature = offered.rpartition(".")
        if not (self._token and text.startswith(f"{purpose}.") and _same(signature, _signature(self._token, text))):
            return False
        return int(text.split(".")[1]) / 1000 >= earliest
