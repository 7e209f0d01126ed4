"""What the master loads before it forks, so that all daemons share one copy of it."""

import urllib  # noqa: F401  See `defer`.
from functools import cache
from importlib import import_module

from roost.base.deferred_imports import defer, left_out, withheld

_SHARED = (
    "roost.classads.compiler",
    "roost.classads.functions",
    "roost.protocol.messages.claims",
    "roost.protocol.messages.blobs",
    "roost.protocol.messages.served",
    "..common.shell",
    "concurrent.futures.thread",
    "encodings.idna",
    "hashlib",
    "sqlite3",
)
# The embedded broker has no WebSocket listener, and is given its plug-ins by name.
_UNUSED_BY_AMQTT = (
    "websockets",
    "websockets.asyncio",
    "websockets.asyncio.connection",
    "websockets.asyncio.server",
    "importlib.metadata",
)


@cache
def load_shared() -> None:
    from msgspec import msgpack

    from roost.protocol.messages.common import Message

    defer("urllib.request")  # paho's, to look for a SOCKS proxy.
    with withheld("rich", "socks"):  # structlog would draw tracebacks with the first.
        for name in _SHARED:
            import_module(name, __package__)
    for kind in Message.__subclasses__():
        msgpack.Decoder(kind)  # It keeps on the class what it works out.


def load_broker() -> None:
    defer("yaml")  # amqtt's, for configuration files.
    with left_out(*_UNUSED_BY_AMQTT):
        import_module("..broker.embedded", __package__)
