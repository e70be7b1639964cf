"""Who may read what: anyone on this machine, whoever has the token, or each user behind a login proxy."""

import hmac
import ipaddress
import re
from typing import NamedTuple

from aiohttp import web

from streamperf.errors import StreamperfError

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")


class Reader(NamedTuple):
    """Who asks, if the proxy says. `viewer` is the one owner whose jobs they see, or None for all."""

    user: str | None = None
    viewer: str | None = None


class Access(NamedTuple):
    token: str
    # Whether requests must name a loopback host. A web site could otherwise point its own name at 127.0.0.1.
    local_only: bool
    user_header: str | None = None
    admins: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, host: str, token: str, *, waived: bool, user_header: str | None = None, admins: str = ""
    ) -> "Access":
        token = token.strip()
        if user_header is not None and not _HEADER_NAME.fullmatch(user_header):
            raise StreamperfError("--user-header takes the name of an HTTP header, such as X-Remote-User.")
        if user_header and not token:
            raise StreamperfError(
                "--user-header needs the setting http_token, known only to the login proxy. "
                "Without it, anyone could send the header."
            )
        if token and waived:
            raise StreamperfError("--no-token is given, and so is the setting http_token. Keep one of them.")
        if not (token or waived or is_loopback(host)):
            raise StreamperfError(
                f"listening on {host or 'every address'} would let others read every job. Set a token with "
                "STREAMPERF_HTTP_TOKEN or the setting http_token, or waive it with --no-token."
            )
        names = frozenset(name.strip() for name in admins.split(",")) - {""}
        return cls(token, not (token or waived), user_header, names)

    def check(self, request: web.Request) -> Reader:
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
        if self.user_header is None:
            return Reader()
        # Of two values, one may be the client's own, which a careless proxy let through.
        names = [name.strip() for name in request.headers.getall(self.user_header, [])]
        if len(names) != 1 or not names[0] or not names[0].isprintable():
            raise web.HTTPForbidden(
                text=f"the login proxy must name one user in the header {self.user_header}"
            )
        return Reader(names[0], None if names[0] in self.admins else names[0])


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
