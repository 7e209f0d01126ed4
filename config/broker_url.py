"""Parsing broker URLs. A URL that would carry secrets in plain text across an open network is refused."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from roost.base.errors import UserError

from . import pool_paths
from .settings import Setting, pool, sharing
from .values import Config

TLS_PORT = 8883
_PORTS = {"mqtt": 1883, "mqtts": TLS_PORT}


class Endpoint(NamedTuple):
    host: str
    """Empty for a listener on every address."""
    port: int
    secure: bool

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.secure else 'mqtt'}://{host}:{self.port}"


def broker_endpoints(config: Config) -> list[Endpoint]:
    """The servers of the broker that this machine's daemons and tools use. There is at least one."""
    urls = pool_paths.broker_url(config)
    return [_read(config, pool.BROKER_URL, url) for url in urls.replace(",", " ").split() or [urls]]


def public_endpoint(config: Config) -> Endpoint:
    return _read(config, sharing.BROKER_PUBLIC_URL, config[sharing.BROKER_PUBLIC_URL])


def listeners(config: Config) -> list[Endpoint]:
    setting = sharing.MOSQUITTO_LISTEN
    return [_read(config, setting, url, needs_host=False) for url in config[setting]]


def is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


def _read(config: Config, setting: Setting[object], url: str, needs_host: bool = True) -> Endpoint:
    stated = f"{config.where(setting.name)}: {setting.name} = {url}"
    endpoint = _parse(url)
    if endpoint is None or (needs_host and not endpoint.host):
        raise UserError(f"{stated} is not valid.", expected="mqtt://host:port or mqtts://host:port")
    if not (endpoint.secure or is_loopback(endpoint.host) or config[sharing.BROKER_NETWORK_IS_PRIVATE]):
        raise UserError(
            f"{stated} would send secrets and jobs across the network in plain text.",
            hint="Use mqtts://, or set BROKER_NETWORK_IS_PRIVATE = true if no stranger can listen there.",
        )
    return endpoint


def _parse(text: str) -> Endpoint | None:
    try:
        url = urlsplit(text)
        if url.scheme not in _PORTS or url.port == 0 or url.username or url.path.strip("/"):
            return None
    except ValueError:
        return None
    return Endpoint(url.hostname or "", url.port or _PORTS[url.scheme], url.scheme == "mqtts")


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback if is_address(host) else host == "localhost"
