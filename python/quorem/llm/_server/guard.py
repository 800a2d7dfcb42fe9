"""Who is answered: no web page, and with a key only those who have it."""

import hmac
import ipaddress
import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from quorem.llm._server.errors import ApiError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Middleware that refuses a request from its headers alone."""

    def __init__(self, app: ASGIApp, api_key: str | None, is_local: bool) -> None:
        self._app, self._api_key, self._is_local = app, api_key, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._objection(Headers(scope=scope)) if scope["type"] == "http" else None
        await (error.response() if error else self._app)(scope, receive, send)

    def _objection(self, headers: Headers) -> ApiError | None:
        # The server has no pages, so a request that a page made came from another site.
        if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
            return ApiError(403, "this server does not answer web pages")
        # DNS rebinding gives another site this address, but its requests keep that site's name.
        host = re.sub(r":\d+$", "", headers.get("host", "localhost"))
        if self._is_local and not is_loopback(host):
            return ApiError(403, f"this server answers only as localhost, not as {host!r}")
        scheme, _, key = headers.get("authorization", "").partition(" ")
        if self._api_key is not None and not (
            scheme.lower() == "bearer"
            and hmac.compare_digest(key.encode("latin-1"), self._api_key.encode())
        ):
            message = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
            return ApiError(401, message, code="invalid_api_key")
        return None
