"""Downloads and uploads, against web servers on loopback."""

import errno
import gzip
import logging
import os
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roost.transfer.errors import FileProblem
from roost.transfer.urls import copying, http

BODY = gzip.compress(bytes(range(256)) * 400, compresslevel=0)
LOGIN = "Basic " + b64encode("me:s3cret/é".encode()).decode()
USER = "me:s3cret%2Fé@"


class Handler(BaseHTTPRequestHandler):
    """Answers as the server's next step says, and with success once there is none."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        step = self.server.steps.pop(0) if self.server.steps else 200
        self.server.requests.append((self.path, self.headers["Authorization"]))
        self.server.proxy_login = self.headers["Proxy-Authorization"]
        if step == "drop":
            return
        self.server.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if isinstance(step, bytes):
            self.wfile.write(step)
            return
        status, location = step if isinstance(step, tuple) else (200 if step == "cut" else step, "")
        self.send_response(status, f"about {self.path}")
        self.send_header("Location", location.encode().decode("latin-1"))
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(BODY) if self.command == "GET" and status == 200 else 0))
        self.end_headers()
        if self.command == "GET" and status == 200:
            self.wfile.write(BODY[:500] if step == "cut" else BODY)

    do_PUT = do_GET


@contextmanager
def serving(*steps):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.steps, server.requests, server.host = list(steps), [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def _direct_and_quick(monkeypatch):
    monkeypatch.setattr(http, "RETRY_DELAYS_S", (0, 0))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(params=["GET", "PUT"])
def move(request, tmp_path):
    """Moves BODY to or from a URL, and gives what arrived."""

    def get(url, _):
        copying.download(None, copying.Remote(url), str(tmp_path), "file")
        return (tmp_path / "file").read_bytes()

    def put(url, server):
        (tmp_path / "file").write_bytes(BODY)
        copying.upload(None, copying.Remote(url), str(tmp_path / "file"))
        return server.body

    return get if request.param == "GET" else put


@pytest.mark.parametrize("steps", [(), ("drop",), ("cut",), (503, "drop"), (429, 408)])
def test_a_file_arrives_whole(move, steps):
    with serving(*steps) as server:
        assert move(f"http://{USER}{server.host}/donn%C3%A9es é?k=é", server) == BODY
    assert set(server.requests) == {("/donn%C3%A9es%20%C3%A9?k=%C3%A9", LOGIN)}


@pytest.mark.parametrize(
    "cut", [b"", b"\r\n", b"\r\nServer: a", b"\r\nServer: a\r\n", b"\r\nServer: a\r\n\r"]
)
@pytest.mark.parametrize("is_proxied", [False, True])
def test_an_answer_that_ends_in_its_headers_is_a_failure(move, cut, is_proxied, monkeypatch):
    with serving(*[b"HTTP/1.1 200 OK" + cut] * 4) as server:
        if is_proxied:
            monkeypatch.setenv("http_proxy", server.host)
        with pytest.raises(FileProblem, match="cut short"):
            move(f"http://{server.host}/a", server)
        assert move(f"http://{server.host}/a", server) == BODY
    assert len(server.requests) == 5


@pytest.mark.parametrize("body", [b"", b"text"])
def test_a_body_with_no_length_ends_with_its_connection(body, tmp_path):
    with serving(b"HTTP/1.0 200 OK\n\n" + body) as server:
        copying.download(None, copying.Remote(f"http://{server.host}/a"), str(tmp_path), "file")
    assert (tmp_path / "file").read_bytes() == body


def test_a_login_follows_redirects_only_to_its_own_server(move):
    with serving() as other, serving((307, "/é")) as server:
        server.steps += [(308, f"http://{server.host}/b"), (307, f"http://{other.host}/c")]
        assert move(f"http://{USER}{server.host}/a", other) == BODY
    assert server.requests == [("/a", LOGIN), ("/%C3%A9", LOGIN), ("/b", LOGIN)]
    assert other.requests == [("/c", None)]


@pytest.mark.parametrize(
    ("steps", "number"),
    [
        ([401], 401),
        ([500] * 3, 500),
        (["drop"] * 3, None),
        ([(307, "file:///dev/null")], errno.EINVAL),
        ([(307, "http://[s3cret]/")], errno.EINVAL),
        ([(307, "http://me:[s3cret@a/")], errno.EINVAL),
        ([(307, "/a?token=s3cret")] * 11, errno.ELOOP),
    ],
)
def test_a_failure_shows_no_secret(move, steps, number, caplog):
    caplog.set_level(logging.DEBUG)
    with serving(*steps) as server, pytest.raises(FileProblem, match=f"http://{server.host}/a: ") as caught:
        move(f"http://{USER}{server.host}/a?token=s3cret", server)
    assert len(server.requests) == len(steps)
    assert number in (None, caught.value.problem.number)
    assert "s3cret" not in str(caught.value) + caplog.text


@pytest.mark.parametrize("password", ["s3cret/x", "s3cret?x", "s3cret#x", "[s3cret"])
def test_a_password_that_spoils_its_url_is_not_shown(move, password):
    with pytest.raises(FileProblem, match="not a valid http") as caught:
        move(f"http://me:{password}@127.0.0.1/a", None)
    assert "s3cret" not in str(caught.value)


def test_the_environment_names_a_proxy_and_who_does_without(move, monkeypatch):
    with serving() as proxy, serving() as server:
        monkeypatch.setenv("http_proxy", f"http://{USER}{proxy.host}")
        assert move(f"http://{server.host}/a", proxy) == BODY
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert move(f"http://{server.host}/b", server) == BODY
    assert (proxy.requests, proxy.proxy_login) == ([(f"http://{server.host}/a", None)], LOGIN)
    assert (server.requests, server.proxy_login) == ([("/b", None)], None)
