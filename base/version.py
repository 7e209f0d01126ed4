"""This release of Roost, and the release of HTCondor whose languages and tools it follows."""

import os

VERSION = "0.2.0"
PROTOCOL = 1
"""The protocol version, which peers must share. Raise it in any release that changes what a message means."""

HTCONDOR_VERSION = (25, 14, 0)
VERSION_STRING = "$CondorVersion: {}.{}.{} 2026-08-21 Roost $".format(*HTCONDOR_VERSION)
"""As ads and condor_version give it, and as clients parse it: they expect a date after the number."""


def platform_string() -> str:
    return f"$CondorPlatform: {os.uname().machine.upper()}-Linux $"
