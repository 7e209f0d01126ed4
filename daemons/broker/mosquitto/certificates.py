"""The pool's own certificate authority, and the broker's certificate, made with the openssl command.

Clients trust the authority alone, so the broker's certificate can be made again under another name.
"""

import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from roost.base.errors import UserError
from roost.config import Config
from roost.config.broker_url import broker_endpoints, is_address, public_endpoint
from roost.config.settings import pool

from .folder import CERTIFICATE, KEY, BrokerFolder, write_secret

AUTHORITY = "authority.crt"
"""The authority's certificate. It is in DIR, where all may read it."""
VALID_DAYS = 7300
RENEW_AUTHORITY_WITHIN_S = 365 * 24 * 3600

_AUTHORITY_KEY = "authority.key"
_EXTENSIONS = "broker.extensions"
_AUTHORITY_EXTENSIONS = """\
basicConstraints = critical, CA:TRUE, pathlen:0
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
"""
_BROKER_EXTENSIONS = """\
basicConstraints = critical, CA:FALSE
keyUsage = critical, digitalSignature
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
subjectAltName = {}
"""


def ensure_certificates(config: Config, renew: bool = False) -> str:
    """Make what is missing or has the wrong names, and return the authority's certificate.

    With `renew`, make the broker's certificate again, and the authority's if it ends within a year. The
    authority keeps its key, so machines that have its old certificate still trust the broker.
    """
    folder, authority = BrokerFolder(config), Path(config[pool.LOCAL_DIR], AUTHORITY)
    authority_key = folder.path / _AUTHORITY_KEY
    extensions = _BROKER_EXTENSIONS.format(
        _subject_alt_names(each.host for each in (public_endpoint(config), *broker_endpoints(config)))
    )
    with folder.locked():
        if is_new := not authority.exists():
            key, certificate = _new_certificate("Roost pool", _AUTHORITY_EXTENSIONS, "-signkey", "key")
            write_secret(authority_key, key, 0, 0)
            write_secret(authority, certificate, 0, 0)
        elif renew and _end_of(authority) < time.time() + RENEW_AUTHORITY_WITHIN_S:
            terms = ("-days", str(VALID_DAYS), "-signkey", str(authority_key))
            write_secret(authority, _openssl("/", "x509", "-in", str(authority), *terms), 0, 0)
        authority.chmod(0o644)
        # Not at every start: a machine whose clock is behind would refuse a new certificate.
        if is_new or renew or folder.read(_EXTENSIONS) != extensions:
            signer = ("-CA", str(authority), "-CAkey", str(authority_key), "-CAserial", "serial")
            key, certificate = _new_certificate("Roost broker", extensions, *signer, "-CAcreateserial")
            for name, text in ((KEY, key), (CERTIFICATE, certificate), (_EXTENSIONS, extensions)):
                folder.write(name, text)
    return authority.read_text(encoding="utf-8")


def certificate_ends(config: Config) -> dict[Path, float]:
    """When each of the two certificates ends, if it has been made."""
    paths = (Path(config[pool.LOCAL_DIR], AUTHORITY), BrokerFolder(config).path / CERTIFICATE)
    return {path: _end_of(path) for path in paths if path.exists()}


def check_not_expired(config: Config) -> None:
    for path, end in certificate_ends(config).items():
        if end < time.time():
            raise UserError(
                f"The certificate {path} expired on {time.strftime('%Y-%m-%d', time.localtime(end))}.",
                outcome="No daemon or command could connect to the broker.",
                hint=f"Run `roost certificates renew --dir {config[pool.LOCAL_DIR]}`.",
            )


def _end_of(certificate: Path) -> float:
    line = _openssl("/", "x509", "-in", str(certificate), "-noout", "-enddate")
    return ssl.cert_time_to_seconds(line.strip().removeprefix("notAfter="))


def _subject_alt_names(hosts: Iterable[str]) -> str:
    return ", ".join(f"{'IP' if is_address(host) else 'DNS'}:{host}" for host in sorted(set(hosts)))


def _new_certificate(subject: str, extensions: str, *signer: str) -> tuple[str, str]:
    """A new key and its certificate."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "extensions").write_text(extensions, encoding="utf-8")
        _openssl(scratch, "ecparam", "-genkey", "-name", "prime256v1", "-noout", "-out", "key")
        _openssl(scratch, "req", "-new", "-key", "key", "-subj", f"/CN={subject}", "-out", "request")
        terms = ("-days", str(VALID_DAYS), "-extfile", "extensions")
        certificate = _openssl(scratch, "x509", "-req", "-in", "request", *terms, *signer)
        return Path(scratch, "key").read_text(encoding="utf-8"), certificate


def _openssl(folder: str, *arguments: str) -> str:
    done = subprocess.run(["openssl", *arguments], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"openssl could not make or read a certificate: {done.stderr.strip()}")
    return done.stdout
