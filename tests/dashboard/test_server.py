"""The command, and whom it answers."""

import socket

import pytest
from dashboards import dashboard_of

TOKEN = "a-token-for-the-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def pool(start_module_pool):
    return start_module_pool()


@pytest.fixture(scope="module")
def dashboard(pool):
    with dashboard_of(pool, "--allow-host", "Pool.test", env={"ROOST_DASHBOARD_TOKEN": TOKEN}) as running:
        yield running


REQUESTS = {
    "the page": (f"/?token={TOKEN}", {}, 200),
    "data": ("/api/pool", BEARER, 200),
    "a script needs no token": ("/static/app.js", {}, 200),
    "the page with no token": ("/", {}, 401),
    "data with no token": ("/api/pool", {}, 401),
    "a part of the token": (f"/api/pool?token={TOKEN[:-1]}", {}, 401),
    "a token that is not ASCII": ("/api/pool?token=%C3%A9%FF", {}, 401),
    "a way from the scripts to data": ("/static/../api/pool", {}, 404),
    "a way from the scripts to the source": ("/static/..%2Fguard.py", {}, 404),
    "a published port": ("/api/pool", BEARER | {"Host": "localhost:9"}, 200),
    "an IPv6 address": ("/api/pool", BEARER | {"Host": "[::1]:9"}, 200),
    "an allowed name": ("/api/pool", BEARER | {"Host": "pool.test"}, 200),
    "a rebound name": ("/api/pool", BEARER | {"Host": "127.0.0.1.other.test"}, 403),
    "a rebound name and a script": ("/static/app.js", {"Host": "localhost.other.test:80"}, 403),
    "another site": ("/api/pool", BEARER | {"Sec-Fetch-Site": "cross-site"}, 403),
    "another port's page": ("/api/pool", BEARER | {"Sec-Fetch-Site": "same-site"}, 403),
    "a frame": ("/", BEARER | {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}, 403),
    "a link": ("/", BEARER | {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
    "metrics": ("/metrics", BEARER, 200),
    "metrics with no token": ("/metrics", {}, 401),
    "metrics under another name": ("/metrics", BEARER | {"Host": "other.test"}, 403),
    "metrics for another site": ("/metrics", BEARER | {"Sec-Fetch-Site": "cross-site"}, 403),
    "usage of many years": ("/api/usage/9999", BEARER, 200),
    "an unknown DAG": ("/api/dag/7", BEARER, 200),
    "an unknown job": ("/api/job/7.0", BEARER, 404),
    "an unknown job's output": ("/api/job/7.0/output", BEARER, 404),
    "too large an id": ("/api/job/9999999999.0", BEARER, 404),
    "no id": ("/api/job/seven", BEARER, 404),
    "an unknown batch": ("/api/batch/7", BEARER, 404),
}


@pytest.mark.parametrize(("path", "headers", "status"), REQUESTS.values(), ids=REQUESTS)
def test_who_is_answered(dashboard, path, headers, status):
    response, _ = dashboard.request(path, headers)
    assert response.status == status
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]
    assert not {"Set-Cookie", "Access-Control-Allow-Origin"} & set(response.headers)


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
def test_it_only_reads(dashboard, method):
    assert dashboard.request("/api/pool", BEARER, method)[0].status == 405


def test_it_has_loopback_and_its_own_token_and_outlives_the_pool(pool, dashboard):
    with dashboard_of(pool) as other:
        assert other.address.hostname == "127.0.0.1"
        assert len(other.token) >= 32
        assert other.request("/api/pool", BEARER)[0].status == 401
        pool.down()
        assert "No Roost pool is running" in other.get("pool")["problem"]
        pool.up()
        pool.wait_for(lambda: other.get("pool").get("nodes"), "the pool to be shown again")


def test_a_port_that_is_taken_and_a_weak_token_are_refused(pool):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = pool.run("roost", "dashboard", "--port", taken.getsockname()[1], check=False)
    assert (done.returncode, "--port 0" in done.stderr) == (1, True)
    done = pool.run("roost", "dashboard", env={"ROOST_DASHBOARD_TOKEN": "short"}, check=False)
    assert (done.returncode, "16 to 256" in done.stderr) == (1, True)
