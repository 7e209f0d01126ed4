"""Tests that need more of the machine than Python. They skip where it is missing, but never in CI."""

import os
import random
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest


def need(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This test needs {what}.")


def need_other_accounts():
    need(os.geteuid() == 0, "root, to act as other accounts")
    command = ["sh", "-c", '"$0" -c "import roost.config"', sys.executable]
    tried = subprocess.run(command, user="nobody", cwd="/", capture_output=True)
    need(tried.returncode == 0, "a Python and a checkout that every account can read")


@contextmanager
def new_account(label, *useradd_options):
    name = f"roost-{label}-{os.urandom(3).hex()}"
    # The next free uid would also be that of an account in a container, or of one that was just removed.
    uid = random.SystemRandom().randrange(20_000, 60_000)
    options = [f"--uid={uid}", "--no-log-init", "-M", "--user-group", *useradd_options]
    subprocess.run(["useradd", *options, name], check=True)
    try:
        yield name
    finally:
        subprocess.run(["userdel", "--force", name], check=True)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
