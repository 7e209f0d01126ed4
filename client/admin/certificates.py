"""When the certificates that this machine relies on end, as it can tell without root."""

import socket
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress

from roost.base.errors import UserError
from roost.config import Config
from roost.config.broker_url import Endpoint, broker_endpoints
from roost.config.settings import pool
from roost.protocol.transport.mqtt import RENEW_ADVICE, certificate_advice, verifier

HANDSHAKE_TIMEOUT_S = 3
NEAR_END_S = 30 * 24 * 3600


class BadCertificate(UserError):
    """A certificate has expired or is not the pool's, so this machine cannot connect."""


def certificate_problems(config: Config) -> Iterator[UserError]:
    """A BadCertificate, or a plain error for one that is near its end. A broker that is down gives none."""
    for endpoint in (each for each in broker_endpoints(config) if each.secure):
        if (end := _authority_end(config)) is not None:
            yield from _near_end(f"The pool's authority, {config[pool.BROKER_CA_FILE]},", end)
        try:
            yield from _near_end("The broker's certificate", served_certificate_end(config, endpoint))
        except ssl.SSLCertVerificationError as error:
            problem = f"This machine cannot trust the broker at {endpoint}: {error.verify_message}."
            yield BadCertificate(problem, hint=certificate_advice(error))
        except OSError:
            pass


def _near_end(subject: str, end: float) -> Iterator[UserError]:
    day = time.strftime("%Y-%m-%d", time.localtime(end))
    if end < time.time():
        yield BadCertificate(f"{subject} expired on {day}.", hint=RENEW_ADVICE)
    elif end < time.time() + NEAR_END_S:
        yield UserError(f"{subject} expires on {day}.", hint=RENEW_ADVICE)


def _authority_end(config: Config) -> float | None:
    """When the last of BROKER_CA_FILE's authorities ends. None if the system's authorities are used."""
    authorities = verifier(config).get_ca_certs() if config[pool.BROKER_CA_FILE] else []
    return max((ssl.cert_time_to_seconds(str(each["notAfter"])) for each in authorities), default=None)


def served_certificate_end(config: Config, endpoint: Endpoint) -> float:
    """When the broker's certificate ends. Raises OSError, which is an SSLError if it is not to be trusted."""
    with (
        socket.create_connection((endpoint.host, endpoint.port), HANDSHAKE_TIMEOUT_S) as plain,
        verifier(config).wrap_socket(plain, server_hostname=endpoint.host) as secured,
    ):
        end = ssl.cert_time_to_seconds(str((secured.getpeercert() or {})["notAfter"]))
        with suppress(OSError):
            secured.unwrap()  # Mosquitto would log an error for a connection that just ends.
        return end
