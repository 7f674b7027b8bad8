"""Who may ask: the Host and Origin headers, the token, and the headers that confine the page in a browser."""

import hmac
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stream.config.dashboard import Dashboard, is_loopback

MAY_LOOK = web.RequestKey("may_look", bool)
_PROBES = ("/healthz", "/readyz")


def guard(settings: Dashboard) -> Middleware:
    token = settings.token.get_secret_value().encode() if settings.token else None

    def is_ours(host: str) -> bool:
        # A foreign site can point a name of its own at this machine, but it cannot be served from a bare address.
        return is_loopback(host) or (bool(token) and (host in (settings.host, *settings.hosts) or _is_address(host)))

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        if _is_cross_site(request):
            raise web.HTTPForbidden(text="Requests from other sites are refused.\n")
        scheme, offered = _credentials(request.headers.get("Authorization", ""))
        has_token = token is not None and hmac.compare_digest(offered, token)
        request[MAY_LOOK] = has_token or not token
        # Probes and scrapers come by whatever name their network has for us. A probe tells no more than yes or no
        # to those without the token, and a browser never adds a bearer token by itself.
        if token and (request.path in _PROBES or (has_token and scheme == "bearer")):
            return await handler(request)
        if not is_ours(_host_of(request.host)):
            raise web.HTTPForbidden(text="Unknown host name. If it is yours, list it under `dashboard: hosts:`.\n")
        if token and not has_token:
            raise web.HTTPUnauthorized(
                headers={"WWW-Authenticate": 'Basic realm="beliefstream: any user name, the token as password"'},
                text="Give the token as the password, with any user name, or as `Authorization: Bearer TOKEN`.\n",
            )
        return await handler(request)

    return check


def browser_headers(settings: Dashboard) -> dict[str, str]:
    tiles = "{0.scheme}://{0.netloc}".format(urlsplit(settings.tiles.url)) if settings.tiles else ""
    return {
        # The charts set styles inline, and heat maps are data URLs.
        "Content-Security-Policy": (
            f"default-src 'self'; img-src 'self' data: {tiles}; style-src 'self' 'unsafe-inline'; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        ),
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "strict-origin",
        "X-Content-Type-Options": "nosniff",
    }


def _is_cross_site(request: web.Request) -> bool:
    origin = request.headers.get("Origin")
    if origin is not None and origin.partition("://")[2].lower() != request.host.lower():
        return True
    # Images and scripts are fetched with no Origin. A link from another site may still open the page.
    fetched_by = request.headers.get("Sec-Fetch-Site")
    return fetched_by in ("cross-site", "same-site") and request.headers.get("Sec-Fetch-Dest") != "document"


def _host_of(authority: str) -> str:
    with suppress(ValueError):
        return urlsplit(f"//{authority}").hostname or ""
    return ""


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False


def _credentials(authorization: str) -> tuple[str, bytes]:
    """The scheme, and the bearer token or the password."""
    scheme, _, rest = authorization.partition(" ")
    with suppress(ValueError):
        secret = rest.strip().encode()
        return scheme.lower(), b64decode(secret).partition(b":")[2] if scheme.lower() == "basic" else secret
    return "", b""
