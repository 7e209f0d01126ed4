"""GET, HEAD and PUT over HTTP, with redirects, proxies and retries.

Failures are OSErrors whose number is an errno or the server's status. Their text never has any part of the
URL, which may hold a password or a token.
"""

import errno
import io
import logging
import os
import string
import time
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.client import HTTPResponse, IncompleteRead, responses
from urllib.parse import SplitResult, quote, unquote_to_bytes, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

from urllib3 import BaseHTTPResponse, PoolManager, ProxyManager, connection, connectionpool, exceptions

from ..blob_store import COPY_BYTES, chunks_of
from ..errors import refusal

READ_TIMEOUT_S = 60
RETRY_DELAYS_S = (0.2, 1.0)
MAX_REDIRECTS = 10
_PORTS = {"http": 80, "https": 443}
# After any other redirect, a success would not say that the file was stored.
_PUT_REDIRECTS = (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT)

logging.getLogger("urllib3").setLevel(logging.CRITICAL)  # Its messages quote URLs.


class _TransientError(OSError):
    """A failure that another attempt may not meet."""


class _HeaderReader(io.BufferedReader):
    last_line = b""

    def readline(self, size: int | None = -1, /) -> bytes:
        self.last_line = super().readline(size)
        return self.last_line


class _Response(HTTPResponse):
    """Requires the blank line after the headers. http.client accepts the connection's end in its place."""

    def begin(self) -> None:
        self.fp = reader = _HeaderReader(self.fp.detach())
        super().begin()
        if not reader.last_line.endswith(b"\n"):
            raise IncompleteRead(b"")


class _HttpPool(connectionpool.HTTPConnectionPool):
    class ConnectionCls(connection.HTTPConnection):
        response_class = _Response


class _HttpsPool(connectionpool.HTTPSConnectionPool):
    class ConnectionCls(connection.HTTPSConnection):
        response_class = _Response


def get(url: str, save: Callable[[Iterator[bytes]], None]) -> None:
    """Download a URL. `save` is given the content from its first byte, once for each attempt."""

    def attempt() -> None:
        with _request("GET", url) as response:
            save(iter(lambda: response.read1(COPY_BYTES, decode_content=False), b""))

    _retry(attempt)


def put(url: str, source: int) -> None:
    """Send the content of an open file."""

    def attempt() -> None:
        with _request("PUT", url, source):
            pass

    _retry(attempt)


def version(url: str) -> str:
    """A text that changes with a URL's content, or "" if the server gives none."""
    with _request("HEAD", url) as response:
        names = "ETag", "Last-Modified", "Content-Length", "Date"
        tag, modified, size, date = (response.headers.get(name, "") for name in names)
    # A file that was changed in this very second may change again, and keep its time.
    return f"{tag} {modified} {size}" if (tag or modified) and modified != date else ""


def _retry(attempt: Callable[[], None]) -> None:
    for delay_s in RETRY_DELAYS_S:
        try:
            return attempt()
        except _TransientError:
            time.sleep(delay_s)
    return attempt()


@contextmanager
def _request(method: str, url: str, source: int | None = None) -> Iterator[BaseHTTPResponse]:
    """The successful answer to a request with the body `source`. A login goes only to its own origin."""
    logins: dict[tuple[str, str | None, int], dict[str, str]] = {}
    parts = _parse(url)
    for _ in range(MAX_REDIRECTS + 1):
        origin = parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme]
        logins[origin] = _login(parts, "Authorization") or logins.get(origin, {})
        url = _without_login(parts)
        with _send(method, url, logins[origin], source) as response:
            if HTTPStatus.OK <= response.status < HTTPStatus.MULTIPLE_CHOICES:
                yield response
                return
            location = response.get_redirect_location()
            if not location or (source is not None and response.status not in _PUT_REDIRECTS):
                raise _status_error(response.status)
        # http.client decodes a header's bytes as Latin-1.
        parts = _parse(quote(location, safe=string.punctuation, encoding="latin-1"), base=url)
    raise OSError(errno.ELOOP, f"The server redirected more than {MAX_REDIRECTS} times")


@contextmanager
def _send(method: str, url: str, headers: dict[str, str], source: int | None) -> Iterator[BaseHTTPResponse]:
    body = None
    if source is not None:
        body = chunks_of(source, COPY_BYTES)
        size = os.fstat(source).st_size
        headers = headers | {"Content-Length": str(size), "Content-Type": "application/octet-stream"}
    try:
        with (
            _connections(urlsplit(url)) as connections,
            connections.urlopen(
                method,
                url,
                body=body,
                headers=headers,
                redirect=False,
                retries=False,
                timeout=READ_TIMEOUT_S,
                preload_content=False,
                decode_content=False,
            ) as response,
        ):
            yield response
    except exceptions.HTTPError as error:
        raise _network_error(error) from None


def _connections(url: SplitResult) -> PoolManager:
    """A pool of connections, direct or through the proxy that the daemon's environment names for this URL."""
    proxy = getproxies().get(url.scheme)
    if not proxy or proxy_bypass(url.netloc):
        manager = PoolManager()
    else:
        parts = _parse(proxy if "://" in proxy else f"http://{proxy}")
        manager = ProxyManager(_without_login(parts), proxy_headers=_login(parts, "Proxy-Authorization"))
    manager.pool_classes_by_scheme = {"http": _HttpPool, "https": _HttpsPool}
    return manager


def _parse(url: str, base: str = "") -> SplitResult:
    try:
        parts = urlsplit(urljoin(base, url))
        if parts.scheme in _PORTS and parts.hostname and parts.port != 0:
            return parts
    except ValueError:  # Its text quotes the URL.
        pass
    raise refusal(errno.EINVAL, "not a valid http(s) URL; in a password, write / ? # ; as %2F %3F %23 %3B")


def _without_login(url: SplitResult) -> str:
    return url._replace(netloc=url.netloc.rpartition("@")[2].encode("idna").decode(), fragment="").geturl()


def _login(url: SplitResult, header: str) -> dict[str, str]:
    if url.username is None:
        return {}
    return {header: "Basic " + b64encode(unquote_to_bytes(f"{url.username}:{url.password or ''}")).decode()}


def _status_error(status: int) -> OSError:
    is_busy = status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    kind = _TransientError if is_busy or status >= HTTPStatus.INTERNAL_SERVER_ERROR else OSError
    return kind(status, f"The server answered {status} {responses.get(status, '')}".rstrip())


def _network_error(error: exceptions.HTTPError) -> OSError:
    """The system error behind one of urllib3's, whose own text may quote the URL."""
    if isinstance(error, exceptions.LocationValueError):
        return refusal(errno.EINVAL, "the URL's host is not valid")
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, TimeoutError):
        return _TransientError(errno.ETIMEDOUT, f"The server was silent for {READ_TIMEOUT_S} s")
    if isinstance(cause, OSError):
        return _TransientError(cause.errno or errno.EIO, cause.strerror or str(cause))
    return _TransientError(errno.EIO, "The server's answer was cut short or cannot be read")
