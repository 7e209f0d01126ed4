"""Self-signed certificates for tests, made by openssl."""

import subprocess


def self_signed(folder, subject, *extensions):
    """The paths of a new certificate, valid for two days, and of its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "2", "-subj", subject]
    command += [word for extension in extensions for word in ("-addext", extension)]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key
