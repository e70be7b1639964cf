"""Who may read: anyone on this machine, or whoever has the token."""

import hmac
import ipaddress
from typing import NamedTuple

from aiohttp import web

from streamperf.errors import StreamperfError


class Access(NamedTuple):
    token: str
    # Whether requests must name a loopback host. A web site could otherwise point its own name at 127.0.0.1.
    local_only: bool

    @classmethod
    def of(cls, host: str, token: str, *, waived: bool) -> "Access":
        token = token.strip()
        if token and waived:
            raise StreamperfError("--no-token is given, and so is the setting http_token. Keep one of them.")
        if not (token or waived or is_loopback(host)):
            raise StreamperfError(
                f"listening on {host or 'every address'} would let others read every job. Set a token with "
                "STREAMPERF_HTTP_TOKEN or the setting http_token, or waive it with --no-token."
            )
        return cls(token, local_only=not (token or waived))

    def check(self, request: web.Request) -> None:
        if self.local_only and not is_loopback(_host_of(request)):
            raise web.HTTPForbidden(
                text="this server answers only to localhost. Behind a proxy, set http_token or give --no-token"
            )
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if self.token and not (
            scheme.lower() == "bearer"
            and hmac.compare_digest(given.strip().encode(errors="replace"), self.token.encode())
        ):
            raise web.HTTPUnauthorized(
                text="send the server's token as `Authorization: Bearer TOKEN`",
                headers={"WWW-Authenticate": "Bearer"},
            )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_of(request: web.Request) -> str:
    try:
        return request.url.host or ""
    except ValueError:
        return ""
