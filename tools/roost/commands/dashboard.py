"""Serve a live, read-only web page of the pool."""

import argparse
import errno
import os
import re
import secrets
import socket
from ipaddress import ip_address

from roost.base.errors import UserError
from roost.config import load
from roost.config.timezone import use_timezone

from ...common.entry import warn

USUAL_PORT = 8080
TOKEN_VARIABLE = "ROOST_DASHBOARD_TOKEN"
_TOKEN = re.compile(r"[A-Za-z0-9_-]{16,256}")


def run(arguments: list[str]) -> int:
    options = _parse(arguments)
    token, config = _token(), load()
    use_timezone(config)

    import uvloop

    from roost.dashboard.access import AccessControl
    from roost.dashboard.server import application, serve

    with _listen(options.host, options.port) as listener:
        app = application(config, AccessControl(token, [options.host, *options.allow_host]), options.schedd)
        uvloop.run(serve(app, listener, lambda: _announce(listener, token)))
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.port is not None and not 0 <= options.port <= 0xFFFF:
        parser.error("a port is a number from 0 to 65535")
    return options


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost dashboard",
        description="Serve a live, read-only web page of the pool, until interrupted. "
        f"Its address holds a token, which is new each time unless {TOKEN_VARIABLE} is set.",
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, help=f"default: {USUAL_PORT}, or any free port if that is taken")
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name by which browsers may call it, besides localhost and bare addresses",
    )
    parser.add_argument("--schedd", metavar="NAME", help="show this schedd's jobs, in a pool with several")
    return parser


def _token() -> str:
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    if not _TOKEN.fullmatch(token):
        raise UserError(f"{TOKEN_VARIABLE} cannot be a token.", expected="16 to 256 letters, digits, - or _")
    return token


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except (OSError, TypeError) as error:  # TypeError is for a name that cannot be a host's.
        if port is None and getattr(error, "errno", None) == errno.EADDRINUSE:
            return _listen(host, 0)
        raise UserError(
            f"The dashboard cannot listen on {host}: {getattr(error, 'strerror', error)}",
            hint="Choose another --host or --port. With --port 0 it takes any free port.",
        ) from None


def _announce(listener: socket.socket, token: str) -> None:
    bound, port, *_ = listener.getsockname()
    address = ip_address(bound)
    host = "localhost" if address.is_unspecified else f"[{address}]" if address.version == 6 else address
    if not address.is_loopback:
        warn([f"{address} is not loopback, and the page and its token travel unencrypted."])
    print(f"The dashboard is at http://{host}:{port}/?token={token}", flush=True)
