"""What accounts other than a file's owner can reach."""

import stat
from pathlib import Path


def closed_parent(path: Path) -> Path | None:
    """A folder above `path` that other accounts may not enter, if there is one."""
    folders = (folder for folder in path.resolve().parents if folder.exists())
    return next((folder for folder in folders if not folder.stat().st_mode & stat.S_IXOTH), None)
