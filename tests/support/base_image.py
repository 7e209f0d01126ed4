"""The image that the Compose pool is built on in tests, which must work where no registry can be reached."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
PUBLIC_BASE = "debian:bookworm-slim"
SUITE, SUITE_PYTHON = "bookworm", "3.11"


def base_image():
    """ROOST_BASE_IMAGE; else the public image if it is here or no other can be made; else one made here."""
    if chosen := os.environ.get("ROOST_BASE_IMAGE"):
        return chosen
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = project["project"]["dependencies"] + project["build-system"]["requires"]
    made = "roost-test-base:" + hashlib.sha256(repr([SUITE, requirements]).encode()).hexdigest()[:12]
    for image in (PUBLIC_BASE, made):
        if subprocess.run(["docker", "image", "inspect", image], capture_output=True).returncode == 0:
            return image
    if os.geteuid() != 0 or not shutil.which("debootstrap"):
        return PUBLIC_BASE
    _make(made, requirements)
    return made


def _make(image, requirements):
    """Debian, with the wheels that the build installs, since a container may not reach a package index."""
    with tempfile.TemporaryDirectory() as folder:
        tree, archive = Path(folder, "tree"), Path(folder, "tree.tar")
        _run("debootstrap", "--variant=minbase", SUITE, tree)
        wheels = ["--only-binary=:all:", "--python-version", SUITE_PYTHON, "--dest", tree / "wheels"]
        _run(sys.executable, "-m", "pip", "download", *wheels, *requirements)
        (tree / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
        _run("tar", "--create", "--file", archive, "--exclude=*.deb", "--directory", tree, ".")
        variables = "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
        _run("docker", "import", "--change", variables, archive, image)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed\n{done.stdout[-2000:]}{done.stderr[-2000:]}"
