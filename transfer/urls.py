"""Inputs and outputs that the node itself moves by URL, with the job's rights."""

import errno
import os
from collections.abc import Iterable
from functools import partial
from urllib.parse import unquote

from roost.jobs.file_transfer import TransferSource, is_name, without_secrets

from . import http
from .blob_store import COPY_BYTES, blob_of, chunks_of
from .errors import FileOperation, refusal
from .pack_format import BlobAccess, write_all
from .packing import regular_file
from .unpacking import Catalog, create


def download(_: BlobAccess | None, sources: tuple[TransferSource, ...], folder: str, mtime: int) -> Catalog:
    """Download inputs into `folder`, and return their catalog. Raises FileProblem."""
    catalog: Catalog = {}
    for source in sources:
        with FileOperation("downloading", without_secrets(source.path)):
            path = _file_path(source.path)
            if not is_name(source.name):
                raise refusal(errno.EISDIR, "a URL must name a file")
            target = create(folder, source.name)
            try:
                if path:
                    with regular_file(path) as file:
                        _save(target, chunks_of(file, COPY_BYTES))
                else:
                    http.get(source.path, partial(_save, target))
                os.fchmod(target, 0o755 if source.runnable else 0o644)
                os.utime(target, (mtime, mtime))
                catalog[os.fsencode(source.name)] = blob_of(chunks_of(target, COPY_BYTES))
            finally:
                os.close(target)
    return catalog


def check_uploads(urls: tuple[str, ...]) -> None:
    """Refuse a scheme before the job runs, and not when its outputs are due. Raises FileProblem."""
    for url in urls:
        with FileOperation("uploading to", without_secrets(url)):
            _file_path(url)


def upload(source: int, url: str) -> None:
    """Copy to a file:// URL, or PUT to a web server. Raises FileProblem."""
    with FileOperation("uploading to", without_secrets(url)):
        if path := _file_path(url):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with regular_file(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK) as target:
                _save(target, chunks_of(source, COPY_BYTES))
                os.fsync(target)
        else:
            http.put(url, source)


def _save(target: int, content: Iterable[bytes]) -> None:
    """Replace what an open file holds."""
    os.ftruncate(target, 0)
    os.lseek(target, 0, os.SEEK_SET)
    for chunk in content:
        if not os.fstat(target).st_nlink:  # The sandbox was removed.
            raise refusal(errno.ECANCELED)
        write_all(target, chunk)


def _file_path(url: str) -> str:
    """The path of a file:// URL, or "" for an http(s) one."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() in ("http", "https"):
        return ""
    if scheme.lower() != "file":
        raise refusal(errno.EPROTONOSUPPORT, "the schemes are file, http and https")
    path = rest.removeprefix("localhost")
    if not path.startswith("/"):
        raise refusal(errno.EINVAL, "write file:// and then an absolute path")
    return unquote(path, errors="surrogateescape")
