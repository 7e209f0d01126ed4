"""The release of HTCondor whose languages and tools Roost follows."""

import os

HTCONDOR_VERSION = (23, 9, 6)
VERSION_STRING = "$CondorVersion: {}.{}.{} Roost $".format(*HTCONDOR_VERSION)
"""As ads and condor_version give it, and as clients parse it."""


def platform_string() -> str:
    return f"$CondorPlatform: {os.uname().machine.upper()}-Linux $"
