"""Proxies, checked by openssl."""

import subprocess

import pytest
from certificates import self_signed

from roost.jobs.x509 import delegate, read_proxy


def test_a_proxy_of_a_proxy_verifies_and_has_the_users_name_but_not_the_users_key(tmp_path):
    authority, authority_key = self_signed(tmp_path, "/CN=Authority")
    signed = f"-CA {authority} -CAkey {authority_key} -addext basicConstraints=CA:FALSE"
    command = f"openssl req -x509 -nodes -newkey rsa:2048 -subj /O=Lab/CN=Ada {signed} -keyout key -out user"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    key = (tmp_path / "key").read_bytes()
    user = (tmp_path / "user").read_bytes() + key
    (tmp_path / "proxy").write_bytes(proxy := delegate(delegate(user)))
    command = f"openssl verify -allow_proxy_certs -CAfile {authority} -untrusted proxy proxy"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert read_proxy(proxy) == read_proxy(user)
    assert read_proxy(proxy).subject == "/O=Lab/CN=Ada"
    assert proxy.count(b"PRIVATE KEY") == 2
    moduli = {
        subprocess.check_output(["openssl", "rsa", "-noout", "-modulus"], input=pem) for pem in (key, proxy)
    }
    assert len(moduli) == 2


def test_a_certificate_without_its_key_cannot_be_delegated(tmp_path):
    certificate, _ = self_signed(tmp_path, "/CN=Ada")
    with pytest.raises(ValueError, match="and its key"):
        delegate(certificate.read_bytes())
