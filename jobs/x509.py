"""X.509 proxies: what a job's ad says of one, and delegation. It is slow to import."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

_PROXY_CERT_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
_INHERIT_ALL = x509.UnrecognizedExtension(_PROXY_CERT_INFO, bytes.fromhex("300c300a06082b06010505071501"))
"""RFC 3820's policy by which a proxy has all the rights of its issuer."""
KEY_BITS = 2048
_SHORT_NAMES = {NameOID.EMAIL_ADDRESS: "emailAddress", NameOID.SERIAL_NUMBER: "serialNumber"}


class ProxyFacts(NamedTuple):
    subject: str
    """The user's name, without what each proxy adds, as "/DC=org/CN=Ada"."""
    expires_at: int
    email: str


@contextmanager
def _only_value_errors() -> Iterator[None]:
    try:
        yield
    except (x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType) as error:
        raise ValueError(f"a certificate is not valid: {error}") from None


@_only_value_errors()
def read_proxy(pem: bytes) -> ProxyFacts:
    """Read a proxy file's chain of certificates. Nothing is verified. Raises ValueError."""
    chain = x509.load_pem_x509_certificates(pem)
    user = next((each.subject for each in chain if not _is_proxy(each)), chain[-1].issuer)
    subject = "".join(
        f"/{_SHORT_NAMES.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in user
    )
    expires_at = min(each.not_valid_after_utc for each in chain).timestamp()
    return ProxyFacts(subject, int(expires_at), next((email for c in chain for email in _emails(c)), ""))


@_only_value_errors()
def delegate(pem: bytes) -> bytes:
    """A proxy file with a new key, signed by the one in `pem`, which need not then leave this machine.

    It lasts as long as its issuer, because nothing renews it. Raises ValueError.
    """
    try:
        chain, signer = x509.load_pem_x509_certificates(pem), serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("it must hold a certificate, and its key without a password") from None
    issuer, serial = chain[0], secrets.randbits(31) + 1
    if not isinstance(signer, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey):
        raise ValueError("its key is neither RSA nor ECDSA")
    key = rsa.generate_private_key(65537, KEY_BITS)
    own_part = x509.RelativeDistinguishedName([x509.NameAttribute(NameOID.COMMON_NAME, str(serial))])
    subject = x509.Name([*issuer.subject.rdns, own_part])
    # A limited proxy may issue only limited ones.
    policy = next((each.value for each in issuer.extensions if each.oid == _PROXY_CERT_INFO), _INHERIT_ALL)
    certificate = (
        x509.CertificateBuilder(issuer.subject, subject, key.public_key(), serial)
        .not_valid_before(issuer.not_valid_before_utc)
        .not_valid_after(issuer.not_valid_after_utc)
        .add_extension(policy, critical=True)
        .sign(signer, hashes.SHA256())
    )
    encoding, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    key_text = key.private_bytes(encoding, serialization.PrivateFormat.TraditionalOpenSSL, plain)
    return b"".join(
        [certificate.public_bytes(encoding), key_text, *(c.public_bytes(encoding) for c in chain)]
    )


def _is_proxy(certificate: x509.Certificate) -> bool:
    return any(extension.oid == _PROXY_CERT_INFO for extension in certificate.extensions)


def _emails(certificate: x509.Certificate) -> list[str]:
    emails = [str(part.value) for part in certificate.subject.get_attributes_for_oid(NameOID.EMAIL_ADDRESS)]
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            emails += extension.value.get_values_for_type(x509.RFC822Name)
    return emails
