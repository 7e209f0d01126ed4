"""Inputs and outputs that the node itself moves by URL, with the job's rights."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException, HTTPResponse
from io import FileIO
from urllib.error import HTTPError, URLError
from urllib.parse import unquote
from urllib.request import Request, urlopen

from ....jobs.transfer import Source, is_name
from ....protocol.files.gathering import regular_file
from ....protocol.files.pack import Vault, write_all
from ....protocol.files.problems import Doing, refusal
from ....protocol.files.store import COPY_BYTES, chunks_of
from ....protocol.files.unpacking import Catalog, create, mark_as_input

SILENCE_S = 60
RETRY_PAUSES_S = (0.2, 1.0)


def download(_: Vault | None, sources: tuple[Source, ...], folder: str, stamp: int) -> Catalog:
    """Raises FileProblem."""
    catalog: Catalog = {}
    for source in sources:
        with Doing("downloading", _without_secrets(source.path)):
            if not is_name(source.name):
                raise refusal(errno.EISDIR, "a URL must name a file")
            target = create(folder, source.name)
            try:
                for chunk in _content(source.path):
                    if not os.fstat(target).st_nlink:  # The sandbox was removed.
                        raise refusal(errno.ECANCELED)
                    write_all(target, chunk)
                os.fchmod(target, 0o755 if source.runnable else 0o644)
                mark_as_input(target, source.name, stamp, catalog)
            finally:
                os.close(target)
    return catalog


def upload(source: int, url: str) -> None:
    """Copy to a file:// URL, or PUT to a web server. Raises FileProblem."""
    with Doing("uploading to", _without_secrets(url)):
        if path := _file_path(url):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with regular_file(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK) as target:
                for chunk in chunks_of(source, COPY_BYTES):
                    write_all(target, chunk)
                os.fsync(target)
        else:
            headers = {
                "Content-Length": str(os.fstat(source).st_size),
                "Content-Type": "application/octet-stream",
            }
            with FileIO(source, closefd=False) as body, _web_errors():
                urlopen(Request(url, body, headers, method="PUT"), timeout=SILENCE_S).close()


def _content(url: str) -> Iterator[bytes]:
    if path := _file_path(url):
        with regular_file(path) as source:
            yield from chunks_of(source, COPY_BYTES)
        return
    with _web_errors(), _get(url) as response:
        while chunk := response.read1(COPY_BYTES):
            yield chunk
        if response.length:
            raise OSError(errno.EIO, f"The server stopped with {response.length} bytes still to send")


def _get(url: str) -> HTTPResponse:
    pauses_s = iter(RETRY_PAUSES_S)
    while True:
        try:
            response: HTTPResponse = urlopen(url, timeout=SILENCE_S)
        except URLError as error:
            pause_s = next(pauses_s, None)
            if pause_s is None or (isinstance(error, HTTPError) and error.code < 500):
                raise
            time.sleep(pause_s)
        else:
            return response


def _file_path(url: str) -> str:
    """Empty for a URL of the web."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() in ("http", "https"):
        return ""
    if scheme.lower() != "file":
        raise refusal(errno.EPROTONOSUPPORT, "the schemes are file, http and https")
    path = rest.removeprefix("localhost")
    if not path.startswith("/"):
        raise refusal(errno.EINVAL, "write file:// and then an absolute path")
    return unquote(path, errors="surrogateescape")


def _without_secrets(url: str) -> str:
    """A hold reason is public, and a URL may have a password or a signature."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url)


@contextmanager
def _web_errors() -> Iterator[None]:
    """The subcode of a server's refusal is its HTTP status."""
    try:
        yield
    except HTTPError as error:
        raise OSError(error.code, f"The server answered {error.code} {error.reason}") from None
    except URLError as error:
        raise (
            error.reason if isinstance(error.reason, OSError) else OSError(errno.EIO, error.reason)
        ) from None
    except HTTPException as error:
        raise OSError(errno.EIO, f"The server's answer cannot be read: {error!r}") from None
