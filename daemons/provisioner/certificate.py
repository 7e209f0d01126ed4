"""The gateway's self-signed certificate. Each node is given it, and trusts no other."""

import hashlib
import os
import ssl
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from roost.base.atomic_write import replace_file
from roost.config.broker_url import is_address

VALID_FOR = timedelta(days=7300)
CLOCK_ERROR = timedelta(days=1)


def ensure_certificate(folder: str, hosts: Collection[str]) -> tuple[str, str]:
    """The file with the key and the certificate for these names, and the certificate alone."""
    names = sorted(hosts)
    path = os.path.join(folder, f"gateway-{hashlib.sha256(repr(names).encode()).hexdigest()[:8]}.pem")
    if not os.path.exists(path):
        replace_file(path, _new_key_and_certificate(names), 0o600)
    return path, "".join(Path(path).read_text(encoding="ascii").partition(ssl.PEM_HEADER)[1:])


def _new_key_and_certificate(hosts: list[str]) -> bytes:
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Roost gateway")])
    names = [x509.IPAddress(ip_address(host)) if is_address(host) else x509.DNSName(host) for host in hosts]
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - CLOCK_ERROR)
        .not_valid_after(now + VALID_FOR)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return private + certificate.public_bytes(Encoding.PEM)
