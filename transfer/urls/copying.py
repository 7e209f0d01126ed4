"""The URLs that need no plug-in: files, mapped folders and web servers. This runs with the job's rights."""

import errno
import os
import stat
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from roost.jobs.file_transfer import is_name, is_percent_encoded, scheme_of, without_secrets

from ..blob_store import COPY_BYTES, NEW_FILE, blob_of, chunks_of
from ..errors import FileOperation, refusal
from ..folders import walk
from ..fsync import sync_path
from ..links import is_within
from ..pack_format import BlobAccess, write_all
from ..packing import READING, regular_file
from ..unpacking import Catalog, create, make_folders
from . import http
from .schemes import PELICAN_SCHEMES, MappedFolder

DOWNLOADING, UPLOADING = "downloading", "uploading to"
MAX_MESSAGE_LENGTH = 300

Times = dict[bytes, tuple[int, int]]
"""By name, the ctime and the mtime. The ctime alone is too coarse to show a file that was just replaced."""


class Remote(NamedTuple):
    """A job's URL, and what stands in for it, if anything does."""

    url: str
    mapped: MappedFolder | None = None
    signed_url: str = ""


def download(_: BlobAccess | None, remote: Remote, folder: str, name: str) -> int:
    """Fetch a URL as `name` within `folder`, and return the number of bytes. Raises FileProblem."""
    with FileOperation(DOWNLOADING, without_secrets(remote.url)):
        path = _local_path(remote)
        if _asks_for(remote, "pack"):
            return _unpack_archive(path, folder)
        if remote.mapped and _asks_for(remote, "recursive") and os.path.isdir(path):
            return _copy_tree(remote.mapped, path, folder, name or os.path.basename(path))
        if not is_name(name):
            raise refusal(errno.EISDIR, "a URL must name a file")
        return _fetch(path, remote.signed_url or remote.url, folder, name)


def upload(_: BlobAccess | None, remote: Remote, source_path: str) -> int:
    """Send a file to a URL, and return the number of bytes. Raises FileProblem."""
    with (
        FileOperation(READING, source_path),
        regular_file(source_path) as source,
        FileOperation(UPLOADING, without_secrets(remote.url)),
    ):
        if _asks_for(remote, "pack"):
            raise refusal(errno.ENOTSUP, "an output with ?pack needs the real plug-in, not a mapped folder")
        if path := _local_path(remote):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _store(source, path)
        else:
            http.put(remote.signed_url or remote.url, source)
        return os.fstat(source).st_size


def version(_: BlobAccess | None, remote: Remote) -> str:
    """A text that changes with a URL's content, or "" if there is none. A download reports any fault."""
    try:
        if not (path := _local_path(remote)):
            return http.version(remote.url)
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_ino} {status.st_ctime_ns} {status.st_size}"


def changed_times(_: BlobAccess | None, folder: str) -> Times:
    """When each entry at the top of a folder was last changed. Raises FileProblem."""
    with FileOperation("reading from folder", folder), os.scandir(os.fsencode(folder)) as entries:
        statuses = ((entry.name, entry.stat(follow_symlinks=False)) for entry in entries)
        return {name: (status.st_ctime_ns, status.st_mtime_ns) for name, status in statuses}


def mark_as_inputs(
    _: BlobAccess | None, folder: str, before: Times, runnable: frozenset[str], mtime: int
) -> Catalog:
    """Give `mtime` to all that downloads have made since `changed_times`, and return its catalog.

    A plug-in may make other files than it was asked for, as when it unpacks an archive.
    """
    catalog: Catalog = {}
    for key, times in changed_times(None, folder).items():
        path = f"{folder}/{os.fsdecode(key)}"
        if before.get(key) == times:
            continue
        with FileOperation(READING, path):
            mode = os.lstat(path).st_mode
            below = [f"{path}/{name}" for name, _status in walk(path)] if stat.S_ISDIR(mode) else []
            for each in (path, *below):
                os.utime(each, (mtime, mtime), follow_symlinks=False)
            if stat.S_ISREG(mode):
                with regular_file(path) as file:
                    catalog[key] = blob_of(chunks_of(file, COPY_BYTES))
                    if os.fsdecode(key) in runnable:
                        os.fchmod(file, 0o755)
    return catalog


def _fetch(path: str, url: str, folder: str, name: str) -> int:
    target = create(folder, name)
    try:
        if path:
            with regular_file(path) as file:
                _save(target, chunks_of(file, COPY_BYTES))
        else:
            http.get(url, partial(_save, target))
        os.fchmod(target, 0o644)
        return os.fstat(target).st_size
    finally:
        os.close(target)


def _store(source: int, path: str) -> None:
    """Copy an open file to `path`, or to where that links. A failure leaves what was there, if it can."""
    if path.endswith("/"):
        raise refusal(errno.EISDIR)
    real_path = os.path.realpath(path)
    if not os.path.lexists(real_path):
        _write_beside(source, real_path, None)
        return
    with regular_file(real_path, os.O_WRONLY | os.O_NONBLOCK) as target:
        status = os.fstat(target)
        if os.path.sameopenfile(source, target):  # The output is a link to its destination.
            os.fsync(target)
        elif status.st_uid == os.geteuid() and os.access(os.path.dirname(real_path), os.W_OK):
            _write_beside(source, real_path, status)
        else:  # A rename would fail, or take the file from its owner.
            _save(target, chunks_of(source, COPY_BYTES))
            os.fsync(target)


def _write_beside(source: int, path: str, earlier: os.stat_result | None) -> None:
    """Copy to a new file, and rename that to `path`. It gets the group and mode of an `earlier` file."""
    folder = os.path.dirname(path)
    temporary = f"{folder}/.roost.{os.urandom(8).hex()}"
    with regular_file(temporary, NEW_FILE) as target:
        try:
            if earlier:
                with suppress(PermissionError):  # Not every file system or account may set them.
                    os.fchmod(target, earlier.st_mode & 0o777)
                    os.fchown(target, -1, earlier.st_gid)
            _save(target, chunks_of(source, COPY_BYTES))
            os.fsync(target)
            os.rename(temporary, path)
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise
    sync_path(folder)


def _copy_tree(mapped: MappedFolder, path: str, folder: str, name: str) -> int:
    make_folders(folder, name)
    files = (below for below, status in walk(path) if not stat.S_ISDIR(status.st_mode))
    return sum(_fetch(_within(mapped, f"{path}/{below}"), "", folder, f"{name}/{below}") for below in files)


def _unpack_archive(path: str, folder: str) -> int:
    """Unpack with GNU tar, which keeps within `folder`. Python's tarfile does only from 3.11.4 on."""
    with regular_file(path) as archive:
        command = ["tar", "--extract", "--no-same-owner", "--file", path, "--directory", folder]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
        if done.returncode:
            raise refusal(errno.EINVAL, " ".join(done.stderr.split())[:MAX_MESSAGE_LENGTH])
        return os.fstat(archive).st_size


def _save(target: int, content: Iterable[bytes]) -> None:
    """Replace what an open file holds."""
    os.ftruncate(target, 0)
    os.lseek(target, 0, os.SEEK_SET)
    for chunk in content:
        if not os.fstat(target).st_nlink:  # The sandbox was removed.
            raise refusal(errno.ECANCELED)
        write_all(target, chunk)


def _local_path(remote: Remote) -> str:
    """The path of a mapped or file:// URL, or "" for one that a server has."""
    if remote.mapped:
        below = remote.url[len(remote.mapped.prefix.rstrip("/")) :].partition("?")[0]
        below = unquote(below, errors="surrogateescape") if is_percent_encoded(remote.url) else below
        return _within(remote.mapped, f"{remote.mapped.folder}/{below}")
    if scheme_of(remote.url) != "file":
        return ""
    path = remote.url.partition("://")[2].removeprefix("localhost")
    if not path.startswith("/"):
        raise refusal(errno.EINVAL, "write file:// and then an absolute path")
    return unquote(path, errors="surrogateescape")


def _within(mapped: MappedFolder, path: str) -> str:
    if not is_within(real := os.path.realpath(path), os.path.realpath(mapped.folder)):
        raise refusal(errno.EPERM, f"it leads out of the folder to which {mapped.prefix} is mapped")
    return real


def _asks_for(remote: Remote, option: str) -> bool:
    """Whether a mapped URL has one of the options of Pelican's plug-in, which the folder stands in for."""
    options = parse_qs(remote.url.partition("?")[2], keep_blank_values=True)
    return bool(remote.mapped) and scheme_of(remote.url) in PELICAN_SCHEMES and option in options
