"""The pool's own certificate authority, and the broker's certificate, made with the openssl command.

Clients trust the authority alone, so the broker's certificate can be made again under another name.
"""

import subprocess
import tempfile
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


def ensure_certificates(config: Config) -> str:
    """Make what is missing or has the wrong names, and return the authority's certificate."""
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
        authority.chmod(0o644)
        # Not at every start: a machine whose clock is behind would refuse a new certificate.
        if is_new or folder.read(_EXTENSIONS) != extensions:
            signer = ("-CA", str(authority), "-CAkey", str(authority_key), "-CAserial", "serial")
            key, certificate = _new_certificate("Roost broker", extensions, *signer, "-CAcreateserial")
            for name, text in ((KEY, key), (CERTIFICATE, certificate), (_EXTENSIONS, extensions)):
                folder.write(name, text)
    return authority.read_text(encoding="utf-8")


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
        raise UserError(f"openssl could not make the broker's certificate: {done.stderr.strip()}")
    return done.stdout
