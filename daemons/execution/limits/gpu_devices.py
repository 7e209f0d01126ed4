"""The device files of the NVIDIA GPUs that a job was not assigned."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .interface import Device

_GPU_FILE = re.compile(r"nvidia\d+")


def unassigned_gpus(assigned: Sequence[str], root: str = "/") -> tuple[Device, ...]:
    """None are hidden from a job with an id that is not a whole GPU's UUID, or the start of one.

    Hiding renumbers the GPUs, so an index would name the wrong one. A MIG id does not name its GPU.
    """
    minors = _minors(root) if assigned else {}
    allowed = set()
    for gpu in assigned:
        matches = [minor for uuid, minor in minors.items() if uuid.startswith(gpu)]
        if len(matches) != 1:
            return ()
        allowed.add(f"nvidia{matches[0]}")
    hidden = []
    for name in sorted(filter(_GPU_FILE.fullmatch, os.listdir(folder := os.path.join(root, "dev")))):
        if name not in allowed:
            with suppress(FileNotFoundError):
                number = os.stat(f"{folder}/{name}").st_rdev
                hidden.append(Device(os.major(number), os.minor(number)))
    return tuple(hidden)


def _minors(root: str) -> dict[str, str]:
    """Each GPU's minor device number, by its UUID."""
    minors = {}
    for path in Path(root).glob("proc/driver/nvidia/gpus/*/information"):
        with suppress(OSError, KeyError):
            fields = dict(re.findall(r"^(.+?):\s*(\S+)", path.read_text(errors="replace"), re.M))
            minors[fields["GPU UUID"]] = fields["Device Minor"]
    return minors
