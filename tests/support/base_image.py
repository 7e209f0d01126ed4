"""The image that the Compose pool is built on in tests, which must work where no registry can be reached."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from roost.tools.container import base_image as script

ROOT = Path(__file__).parents[2]
PUBLIC_BASE = "debian:bookworm-slim"


def base_image():
    """ROOST_BASE_IMAGE; else the public image if it is here or no other can be made; else one made here."""
    if chosen := os.environ.get("ROOST_BASE_IMAGE"):
        return chosen
    contents = repr([script.SUITE, script.requirements()])
    made = "roost-test-base:" + hashlib.sha256(contents.encode()).hexdigest()[:12]
    for image in (PUBLIC_BASE, made):
        if subprocess.run(["docker", "image", "inspect", image], capture_output=True).returncode == 0:
            return image
    if script.missing_prerequisites():
        return PUBLIC_BASE
    subprocess.run([sys.executable, "tools/container/base_image.py", made], cwd=ROOT, check=True)
    return made
