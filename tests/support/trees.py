"""Folders of files as dictionaries, and an account other than root's to work on them."""

import os
import pwd
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from roost.transfer.folders import remove_tree

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")


def plant(folder, files):
    """Each value is a file's content, "-> target" for a link, or None for a folder."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        elif content.startswith("-> "):
            path.symlink_to(content[3:])
        else:
            path.write_text(content)
    return Path(folder)


def tree(folder):
    """The reverse of `plant`, for text files. Only empty folders are shown."""
    found = {}
    for path in Path(folder).rglob("*"):
        name = str(path.relative_to(folder))
        if path.is_symlink():
            found[name] = f"-> {os.readlink(path)}"
        elif path.is_file():
            found[name] = path.read_text()
        elif path.is_dir() and not any(path.iterdir()):
            found[name] = None
    return found


def nobody():
    entry = pwd.getpwnam("nobody")
    return entry.pw_uid, entry.pw_gid


@contextmanager
def open_folder():
    """A temporary folder that other accounts can reach, which pytest's own are not."""
    path = Path(tempfile.mkdtemp())
    path.chmod(0o755)
    try:
        yield path
    finally:
        remove_tree(str(path))
