"""X.509 proxies: what a job's ad says of one. Importing this module is slow, so few jobs do."""

from typing import NamedTuple

from cryptography import x509
from cryptography.x509.oid import NameOID

_PROXY_CERT_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
_SHORT_NAMES = {NameOID.EMAIL_ADDRESS: "emailAddress", NameOID.SERIAL_NUMBER: "serialNumber"}


class ProxyFacts(NamedTuple):
    subject: str
    """The user's name, without what each proxy adds, as "/DC=org/CN=Ada"."""
    expires_at: int
    email: str


def read_proxy(pem: bytes) -> ProxyFacts:
    """Read a proxy file's chain of certificates. Nothing is verified. Raises ValueError."""
    chain = x509.load_pem_x509_certificates(pem)
    user = next((each.subject for each in chain if not _is_proxy(each)), chain[-1].issuer)
    subject = "".join(
        f"/{_SHORT_NAMES.get(part.oid, part.rfc4514_attribute_name)}={part.value!s}" for part in user
    )
    expires_at = min(each.not_valid_after_utc for each in chain).timestamp()
    return ProxyFacts(subject, int(expires_at), next((email for c in chain for email in _emails(c)), ""))


def _is_proxy(certificate: x509.Certificate) -> bool:
    return any(extension.oid == _PROXY_CERT_INFO for extension in certificate.extensions)


def _emails(certificate: x509.Certificate) -> list[str]:
    emails = [str(part.value) for part in certificate.subject.get_attributes_for_oid(NameOID.EMAIL_ADDRESS)]
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            emails += extension.value.get_values_for_type(x509.RFC822Name)
    return emails
