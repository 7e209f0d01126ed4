"""Make a base image for the Compose pool, on a machine that cannot pull one from a registry.

The image is Debian, from debootstrap, with the wheels that the build installs, since a container may not
reach a package index either. This script runs from a clone, and needs only the standard library and pip.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SUITE, SUITE_PYTHON = "bookworm", "3.11"
_ENVIRONMENT = "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"


def requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    return [*project["project"]["dependencies"], *project["build-system"]["requires"]]


def missing_prerequisites() -> list[str]:
    missing = [program for program in ("debootstrap", "docker") if not shutil.which(program)]
    return missing if os.geteuid() == 0 else ["root"]


def make_image(name: str, mirror: str | None) -> None:
    """Raises CalledProcessError, after the program that failed has printed why."""
    with tempfile.TemporaryDirectory() as folder:
        wheels, tree, archive = Path(folder, "wheels"), Path(folder, "tree"), Path(folder, "tree.tar")
        # The quick step comes first, so that a missing pip or index is found at once.
        target = ["--only-binary=:all:", "--python-version", SUITE_PYTHON, "--dest", str(wheels)]
        _run(sys.executable, "-m", "pip", "download", *target, *requirements())
        _run("debootstrap", "--variant=minbase", SUITE, tree, *([mirror] if mirror else []))
        wheels.rename(tree / "wheels")
        (tree / "etc/dpkg/dpkg.cfg.d/quick").write_text("force-unsafe-io\n")
        _run("tar", "--create", "--file", archive, "--exclude=*.deb", "--directory", tree, ".")
        _run("docker", "import", "--change", _ENVIRONMENT, archive, name)


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "name", nargs="?", default="roost-base", help="the image's name (default: roost-base)"
    )
    parser.add_argument("--mirror", metavar="URL", help="a Debian mirror, in place of debootstrap's own")
    options = parser.parse_args()
    if missing := missing_prerequisites():
        sys.exit(f"Making a base image needs {' and '.join(missing)}.")
    try:
        make_image(options.name, options.mirror)
    except subprocess.CalledProcessError:
        sys.exit("No image was made, because of the error above.")
    print(f"To start the pool on it: ROOST_BASE_IMAGE={options.name} docker compose up --wait")


if __name__ == "__main__":
    main()
