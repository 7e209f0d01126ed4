"""How the containers of the Compose pool get their logins, with no secret or volume in common.

The registrar runs beside the broker, and trusts Docker to identify the caller: its name service says which
container has the caller's address, and only root can call from a port below 1024. So a container gets no
login but its own, and a job or a user gets none. Each start of a container replaces its secrets.
"""

import random
import socket
import sys
import time
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer

from msgspec import DecodeError, Struct, json

from roost.base.errors import UserError
from roost.client.admin.shared_pool.invitation import checked_login
from roost.config import Config
from roost.config.broker_url import broker_endpoints
from roost.daemons.broker.mosquitto.logins import Logins
from roost.protocol.addresses import Role

BROKER_SERVICE = "broker"
PORT = 1882
MIN_UNPRIVILEGED_PORT = 1024
MAX_REQUEST_BYTES = 64 << 10
TIMEOUT_S = 10
RETRY_S = 0.2
FIRST_REPORT_S = 5
REPORT_INTERVAL_S = 60

_LOGINS_OF_SERVICE = {
    "collector": ["collector"],
    "negotiator": ["negotiator"],
    "submit": ["schedd.submit"],
    "dashboard": [],
}
"""Any other service is a node."""


class LoginRequest(Struct):
    service: str
    users: list[str]
    """The container's accounts that need a login of their own."""


class LoginGrant(Struct):
    host: str = ""
    secrets: dict[str, str] = {}
    refusal: str = ""


def request_logins(request: LoginRequest) -> LoginGrant:
    """Ask the registrar for this container's logins, retrying until it answers and saying so."""
    if int(Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").read_text()) < MIN_UNPRIVILEGED_PORT:
        raise UserError(
            "Any process in this container could ask for its logins.",
            hint=f"Give the service the sysctl net.ipv4.ip_unprivileged_port_start={MIN_UNPRIVILEGED_PORT}.",
        )
    report_at = time.monotonic() + FIRST_REPORT_S
    while True:
        source = ("", random.randrange(MIN_UNPRIVILEGED_PORT // 2, MIN_UNPRIVILEGED_PORT))
        try:
            with socket.create_connection((BROKER_SERVICE, PORT), TIMEOUT_S, source) as connection:
                connection.sendall(json.encode(request) + b"\n")
                grant = json.decode(connection.makefile("rb").read(), type=LoginGrant)
        except (OSError, DecodeError) as error:
            if time.monotonic() >= report_at:
                report_at = time.monotonic() + REPORT_INTERVAL_S
                _report_unreachable(error)
            time.sleep(RETRY_S)
            continue
        if grant.refusal:
            raise UserError(f"The broker gives this container no login: {grant.refusal}")
        return grant


def _report_unreachable(error: Exception) -> None:
    print(
        f"This container cannot start until it reaches the registrar at {BROKER_SERVICE}:{PORT}: {error}\n"
        f"It keeps trying. Check that `docker compose ps` shows {BROKER_SERVICE} running, "
        "and that the host's firewall lets containers reach each other.",
        file=sys.stderr,
        flush=True,
    )


def serve(config: Config) -> None:
    logins = Logins(config)

    class Handler(StreamRequestHandler):
        timeout = TIMEOUT_S

        def handle(self) -> None:
            if not (data := self.rfile.readline(MAX_REQUEST_BYTES)):
                return
            try:
                host, names = _allowed_logins(json.decode(data, type=LoginRequest), *self.client_address)
                answer = LoginGrant(host, {name: logins.issue(name, replace=True) for name in names})
            except (UserError, DecodeError, OSError) as error:
                answer = LoginGrant(refusal=str(error))
            outcome = answer.refusal or f"issued {', '.join(answer.secrets)}"
            print(f"registrar: {self.client_address[0]}: {outcome}", file=sys.stderr, flush=True)
            self.wfile.write(json.encode(answer))

    _wait_for_broker(config)
    ThreadingTCPServer.allow_reuse_address = True
    ThreadingTCPServer.request_queue_size = socket.SOMAXCONN
    ThreadingTCPServer(("", PORT), Handler).serve_forever()


def _allowed_logins(request: LoginRequest, address: str, port: int) -> tuple[str, list[str]]:
    """The caller's name in the pool, and the logins that it may have."""
    service = request.service
    if port >= MIN_UNPRIVILEGED_PORT:
        raise UserError("Only root may ask.")
    if service not in _LOGINS_OF_SERVICE:
        container = socket.gethostbyaddr(address)[0].partition(".")[0]
        return container, [checked_login(Role.NODE, container)]
    if socket.gethostbyname_ex(service)[2] != [address]:
        raise UserError(f"It is not the one container of the service {service}.")
    users = [checked_login(Role.USER, f"{user}@{service}") for user in request.users]
    return service, _LOGINS_OF_SERVICE[service] + users


def _wait_for_broker(config: Config) -> None:
    """Wait until Mosquitto listens. Before that, the signal that announces a new login would kill it."""
    endpoint = broker_endpoints(config)[0]
    while True:
        with socket.socket() as probe:
            if probe.connect_ex((endpoint.host, endpoint.port)) == 0:
                return
        time.sleep(RETRY_S)
