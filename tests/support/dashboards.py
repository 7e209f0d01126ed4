"""A real `roost dashboard` on a test's pool."""

import json
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit


class Dashboard:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().rpartition(" ")[2].strip()
        assert self.url, process.stderr.read()
        self.address = urlsplit(self.url)
        self.token = self.address.query.removeprefix("token=")

    def request(self, path, headers=None, method="GET"):
        """The response and its body, sent with no token unless `path` or `headers` has one."""
        connection = HTTPConnection(self.address.hostname, self.address.port, timeout=30)
        try:
            connection.request(method, path, headers=headers or {})
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()

    def get(self, name):
        """The JSON of /api/NAME, which may be a problem."""
        return json.loads(self.request(f"/api/{name}?token={self.token}")[1])


@contextmanager
def dashboard_of(pool, *arguments, env=None, **options):
    """On leaving, it must stop at SIGTERM and have had nothing to complain of."""
    command = ["roost", "dashboard", "--port", "0", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=pool.env | (env or {}), cwd=pool.work, **pipes, **options) as process:
        try:
            yield Dashboard(process)
            process.terminate()
            assert (process.communicate(timeout=10)[1], process.returncode) == ("", 0)
        finally:
            process.kill()
