"""The TLS port through which borrowed nodes reach the pool's broker, which itself stays on loopback.

A connection is passed on only if it logs in with the secret of an allocation, and it is cut when that
allocation ends. The pool's own secret is of no use here.
"""

import asyncio
import hashlib
import os
import socket
import ssl
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.broker_url import Endpoint, broker_endpoints, is_loopback
from roost.config.settings import grow, pool
from roost.protocol.addresses import Role, login

from .certificate import ensure_certificate

LOOPBACK = "127.0.0.1"
LOGIN_TIMEOUT_S = 30
SECRET_CHARS = 64
READ_BYTES = 1 << 18

_NOT_AUTHORIZED = b"\x20\x02\x00\x05"


class Gateway:
    """Keeps the allocations' logins, and relays their connections. It listens once there is an allocation."""

    def __init__(self, config: Config, state_dir: str) -> None:
        self._config = config
        self._state_dir = state_dir
        self._port_file = Path(state_dir, "port")
        self._servers: dict[bool, asyncio.Server] = {}
        """By whether it serves tunnels."""
        self._secrets: dict[str, str] = {}
        self._names_by_digest: dict[bytes, str] = {}
        self._connections: dict[asyncio.StreamWriter, str] = {}
        self._listening = asyncio.Lock()
        self.certificate = ""

    def secret_of(self, name: str) -> str:
        return self._secrets[name]

    def admit_only(self, names: Collection[str], prefix: str) -> None:
        """Give these allocations logins, and take away those of all others with this prefix."""
        for writer, name in self._connections.items():
            if name not in names:
                writer.transport.abort()
        self._secrets = {name: self._secrets.get(name) or self._issue(name) for name in names}
        self._names_by_digest = {_digest(secret.encode()): name for name, secret in self._secrets.items()}
        kept = set(map(self._secret_path, names))
        for path in Path(self._config[pool.LOGINS_DIR]).glob(f"{login(Role.NODE, prefix)}*"):
            if path not in kept:
                path.unlink()

    async def listen(self, for_tunnels: bool) -> Endpoint:
        """Start listening, if need be, and return where. Raises UserError."""
        host = self._config[grow.GROW_HOST]
        async with self._listening:
            if for_tunnels not in self._servers:
                key_file, self.certificate = ensure_certificate(self._state_dir, {host, LOOPBACK})
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(key_file)
                listener = socket.create_server((LOOPBACK, 0)) if for_tunnels else self._bind(host)
                self._servers[for_tunnels] = await asyncio.start_server(
                    self._serve, sock=listener, ssl=context
                )
        port = self._servers[for_tunnels].sockets[0].getsockname()[1]
        return Endpoint(LOOPBACK if for_tunnels else host, port, secure=True)

    def _bind(self, host: str) -> socket.socket:
        """Listen on the last port if it is free, so that the nodes of an earlier process find it again."""
        fixed = self._config[grow.GROW_PORT]
        with suppress(OSError, ValueError):
            return _listener(host, fixed or int(self._port_file.read_text()))
        try:
            listener = _listener(host, fixed)
        except OSError as error:
            raise UserError(f"Cannot listen for nodes on GROW_PORT {fixed}: {error.strerror}.") from None
        replace_file(self._port_file, b"%d\n" % listener.getsockname()[1])
        return listener

    def _secret_path(self, name: str) -> Path:
        return Path(self._config[pool.LOGINS_DIR], login(Role.NODE, name))

    def _issue(self, name: str) -> str:
        if not (path := self._secret_path(name)).exists():
            replace_file(path, os.urandom(SECRET_CHARS // 2).hex().encode(), 0o600)
        return pool_paths.broker_secret(self._config, login(Role.NODE, name))

    async def _serve(self, from_node: asyncio.StreamReader, to_node: asyncio.StreamWriter) -> None:
        with closing(to_node), suppress(OSError, EOFError, UserError):
            async with asyncio.timeout(LOGIN_TIMEOUT_S):
                packet = await _read_login(from_node)
            # The password is the last field of MQTT's CONNECT. The broker checks that it is this login's.
            if (name := self._names_by_digest.get(_digest(packet[-SECRET_CHARS:]))) is None:
                to_node.write(_NOT_AUTHORIZED)
                return
            self._connections[to_node] = name
            try:
                (broker,) = broker_endpoints(self._config)
                from_broker, to_broker = await asyncio.open_connection(broker.host, broker.port)
                to_broker.write(packet)
                await asyncio.gather(_relay(from_node, to_broker), _relay(from_broker, to_node))
            finally:
                del self._connections[to_node]


def _listener(host: str, port: int) -> socket.socket:
    """Listen on every address: a machine's own name often resolves to another address here than elsewhere."""
    if is_loopback(host):
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    if socket.has_dualstack_ipv6():
        return socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    return socket.create_server(("", port))


async def _read_login(reader: asyncio.StreamReader) -> bytes:
    """The first MQTT packet. Two bytes of length are enough for any login."""
    header = await reader.readexactly(2)
    length = header[1] & 0x7F
    if header[1] & 0x80:
        header += await reader.readexactly(1)
        length |= header[2] << 7
    return header + await reader.readexactly(length)


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while (data := await reader.read(READ_BYTES)) and not writer.is_closing():
            writer.write(data)
            await writer.drain()


def _digest(secret: bytes) -> bytes:
    """Secrets are looked up by digest, so that the time taken tells nothing about them."""
    return hashlib.sha256(secret).digest()
