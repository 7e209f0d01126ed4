"""The dashboard's access control: the token, host and cross-site checks, and security headers.

There is no cookie, because a browser sends a cookie to every port of a host and on other sites' behalf.
"""

import hmac
from collections.abc import Iterable
from ipaddress import ip_address

from aiohttp import web
from aiohttp.typedefs import Handler

ASSETS = "/static/"
"""Files under this path hold no data of the pool, and need no token."""

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # The browser then refuses every way of turning a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
    "Server": "Roost",
}


class AccessControl:
    """Middleware that refuses requests without the token, for another host, or from another site."""

    def __init__(self, token: str, names: Iterable[str] = ()) -> None:
        """`names` are those by which the server may be called, besides localhost and any address."""
        self._token = token
        self._names = {"localhost", *map(str.lower, names)}

    def protect(self, app: web.Application) -> None:
        app.middlewares.append(self._admit)
        app.on_response_prepare.append(_add_headers)

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if not self._is_allowed_host(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="This is not the dashboard's name. To allow it, use --allow-host.")
        if _is_from_another_site(request):
            raise web.HTTPForbidden(text="Other sites may not read the dashboard.")
        if not request.path.startswith(ASSETS) and not self._has_token(request):
            raise web.HTTPUnauthorized(
                text="Open the address that `roost dashboard` printed, with its token.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return await handler(request)

    def _is_allowed_host(self, host: str) -> bool:
        """DNS rebinding needs a name that the attacker controls, so any bare address is safe."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        try:
            ip_address(name)
        except ValueError:
            return name.lower() in self._names
        return True

    def _has_token(self, request: web.Request) -> bool:
        given = request.query.get("token") or request.headers.get("Authorization", "").removeprefix("Bearer ")
        return given.isascii() and hmac.compare_digest(given, self._token)


def _is_from_another_site(request: web.Request) -> bool:
    """A link from elsewhere may open the page, and nothing more."""
    site = request.headers.get("Sec-Fetch-Site", "none")
    opens_page = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    return site not in ("same-origin", "none") and not opens_page


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
