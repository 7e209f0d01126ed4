"""Replacing a small file so that a reader sees the old content or the new, never a part."""

import os
from contextlib import suppress


def replace_file(
    path: str | os.PathLike[str],
    content: bytes,
    mode: int = 0o644,
    *,
    owner: tuple[int, int] | None = None,
    durable: bool = True,
) -> None:
    """Replace a file atomically; with `durable`, also across a power cut. `owner` is a uid and a gid."""
    folder, name = os.path.split(os.path.abspath(path))
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(4).hex()}")
    try:
        with open(temporary, "xb", opener=lambda temporary, flags: os.open(temporary, flags, mode)) as file:
            if owner:
                os.fchown(file.fileno(), *owner)
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(temporary)
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    if durable:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
