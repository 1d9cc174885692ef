"""Who may connect. viser checks nothing, so any web page could otherwise read the viewer."""

import hmac
import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from websockets.http11 import Request

_PAGE_OPTIONS = ("episode", "t", "token", "fixedDpr")
"""viser's page obeys others, which would point it at another server and run that server's code."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class RequestGuard:
    """Checks each request's host, origin, options and token."""

    token: str | None = None
    """With a token, any host name is let in. Without one, only loopback's names are."""

    def refusal(self, request: Request) -> str | None:
        """Return why the request is refused. No port is checked, so an SSH tunnel may use any."""
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        options = parse_qsl(request.path.partition("?")[2], keep_blank_values=True)
        if len(hosts) != 1 or (self.token is None and not is_loopback(_host_name(hosts[0]))):
            return "This viewer answers only to localhost. See --host."
        own_page = origins in ([f"http://{hosts[0]}"], [f"https://{hosts[0]}"])
        if not own_page and (origins or "Upgrade" in request.headers):
            return "Only the viewer's own page may connect."
        if any(k not in _PAGE_OPTIONS or not re.fullmatch(r"[\w.-]*", v) for k, v in options):
            return "This address has an option that the viewer does not take."
        offered = [dict(options).get("token", ""), *self._cookie_values(request)]
        if self.token and not any(_same(value, self.token) for value in offered):
            return "Open the address that the viewer printed, with its token."
        return None

    def cookie(self, request: Request) -> str | None:
        """Return a cookie with the token, which viser drops from its websocket's address."""
        if self.token is None:
            return None
        return f"{_cookie_name(request)}={self.token}; HttpOnly; SameSite=Strict; Path=/"

    def _cookie_values(self, request: Request) -> list[str]:
        # Not http.cookies, which gives up at another program's odd cookie on the same host.
        pairs = ";".join(request.headers.get_all("Cookie")).split(";")
        start = f"{_cookie_name(request)}="
        return [pair.strip().removeprefix(start) for pair in pairs if start in pair]


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _cookie_name(request: Request) -> str:
    """Return a name with the port in it, since browsers share cookies between ports."""
    return "skytwin_" + re.sub(r"\W", "_", request.headers["Host"], flags=re.ASCII)


def _same(offered: str, token: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), token.encode())
