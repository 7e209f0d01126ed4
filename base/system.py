"""The operating system that a pool needs."""

import sys

from .errors import UserError

REQUIREMENT = "A Roost pool needs Linux 5.3 or later"


def require_linux() -> None:
    if sys.platform != "linux":
        raise UserError(
            f"{REQUIREMENT}, and this system is {sys.platform}.",
            hint="Run this command in a Linux container or virtual machine.",
        )
