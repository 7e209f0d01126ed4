"""Tests that need more of the machine than Python. They skip where it is missing, but never in CI."""

import os
import socket
import subprocess
import sys

import pytest


def need(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"This test needs {what}.")


def need_other_accounts():
    need(os.geteuid() == 0, "root, to act as other accounts")
    command = ["sh", "-c", '"$0" -c "import roost.config"', sys.executable]
    tried = subprocess.run(command, user="nobody", cwd="/", capture_output=True)
    need(tried.returncode == 0, "a Python and a checkout that every account can read")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
