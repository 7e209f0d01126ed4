"""A job's manifest: its environment, and its files before and after. This code runs with the job's rights."""

import os
from collections.abc import Mapping

from roost.transfer.errors import FileOperation
from roost.transfer.folders import walk
from roost.transfer.pack_format import BlobAccess, write_all
from roost.transfer.packing import regular_file

_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK


def environment_text(environment: Mapping[str, str]) -> bytes:
    return b"".join(os.fsencode(f"{name}={value}\n") for name, value in sorted(environment.items()))


def write(_: BlobAccess | None, sandbox: str, folder: str, name: str, environment: bytes | None) -> None:
    """List the sandbox's files in `folder`/`name`, with any `environment` beside it. Raises FileProblem."""
    with FileOperation("writing the manifest", folder):
        paths = sorted(path for path, _ in walk(sandbox) if not f"{sandbox}/{path}/".startswith(f"{folder}/"))
        os.makedirs(folder, exist_ok=True)
        with regular_file(f"{folder}/{name}", _WRITE_FLAGS) as file:
            write_all(file, b"".join(os.fsencode(f"./{path}\n") for path in paths))
        if environment is not None:
            with regular_file(f"{folder}/environment", _WRITE_FLAGS) as file:
                os.fchmod(file, 0o600)  # A job's environment is private.
                write_all(file, environment)
