"""A backup's file: a gzipped tar of a manifest, and then files under the names that they get in DIR."""

import grp
import gzip
import io
import os
import pwd
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import DecodeError, Struct, json

from roost.base.errors import UserError
from roost.transfer.fsync import sync_path

FORMAT = 1
CONFIG_FOLDER = "config"
"""Where the settings of `roost up --config FOLDER` are kept."""
ELSEWHERE_FOLDER = "elsewhere"
"""Where any other files of settings are kept, under their whole paths."""

_MANIFEST = "roost-backup.json"
_FASTEST = 1


class _Header(Struct):
    format: int


class Manifest(_Header):
    version: str
    time: float
    host: str
    dir: str
    spool: str
    config_folder: str
    is_shared: bool
    broker_url: str
    """Where others reach the pool's own Mosquitto. Empty if it has none."""


@contextmanager
def writing(path: str, manifest: Manifest) -> Iterator[tarfile.TarFile]:
    """A new archive that its owner alone can read. It replaces `path` only once it is whole and on disk."""
    folder = os.path.dirname(os.path.abspath(path))
    descriptor, temporary = tempfile.mkstemp(dir=folder, prefix=".roost-backup-")
    try:
        with open(descriptor, "wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=_FASTEST) as archive:
                content, member = json.encode(manifest), tarfile.TarInfo(_MANIFEST)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
                yield archive
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
        sync_path(folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temporary)


def add(archive: tarfile.TarFile, path: str, name: str) -> None:
    """Add a file, link or whole folder, if it exists. A file that has several names is stored under each."""
    archive.inodes.clear()  # type: ignore[attr-defined]
    with suppress(FileNotFoundError):
        member = archive.gettarinfo(path, name)
        if member and member.isfile():
            with open(path, "rb") as file:
                archive.addfile(archive.gettarinfo(arcname=name, fileobj=file), file)
        elif member and (member.isdir() or member.issym()):
            archive.addfile(member)
            for child in sorted(os.listdir(path)) if member.isdir() else ():
                add(archive, os.path.join(path, child), f"{name}/{child}")


@contextmanager
def reading(path: str) -> Iterator[tuple[Manifest, tarfile.TarFile]]:
    """An archive's manifest, and the rest as a stream. Its checksum is tested when the block ends."""
    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            first = archive.next()
            if not (first and first.name == _MANIFEST and (file := archive.extractfile(first))):
                raise tarfile.ReadError("it has no manifest")
            if (found := json.decode(content := file.read(), type=_Header).format) != FORMAT:
                raise UserError(
                    f"{path} is in format {found}, and this Roost reads format {FORMAT}.",
                    hint="Upgrade Roost.",
                )
            yield json.decode(content, type=Manifest), archive
            while stream.read(io.DEFAULT_BUFFER_SIZE):
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, DecodeError) as error:
        raise UserError(f"{path} is not a whole backup of a Roost pool: {error}.") from None


def extract(archive: tarfile.TarFile, folder: str) -> list[str]:
    """Unpack new files, folders and links, and nothing outside `folder`.

    Root also restores their owners, by name. It keeps the files of accounts that this machine lacks, since
    their old uids may be other people's here, and returns those accounts.
    """
    root, missing = os.path.realpath(folder), set[str]()

    def checked() -> Iterator[tarfile.TarInfo]:
        while member := archive.next():
            target = os.path.join(root, member.name)
            is_plain = member.isfile() or member.isdir() or member.issym()
            is_inside = os.path.realpath(target) == target and target.startswith(root + os.sep)
            if not (is_plain and is_inside) or os.path.lexists(target):
                raise tarfile.ReadError(f"it holds {member.name!r}, which no backup would")
            member.mode &= 0o777
            if _is_missing(member.uname, member.uid, pwd.getpwnam):
                missing.add(member.uname)
                member.uid = 0
            if _is_missing(member.gname, member.gid, grp.getgrnam):
                member.gid = 0
            yield member

    archive.extraction_filter = lambda member, _: member
    archive.extractall(root, checked())
    return sorted(missing) if os.geteuid() == 0 else []


def _is_missing(name: str, number: int, look_up: Callable[[str], object]) -> bool:
    """A generated account needs no entry, and has the same number on every machine."""
    if name in ("", f"roost-{number}"):
        return False
    try:
        look_up(name)
    except KeyError:
        return True
    return False
