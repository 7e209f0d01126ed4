"""Real processes of two releases refuse each other, and each says so."""

import socket

import pytest
from msgspec import msgpack
from shared_pools import shared_pool

from roost.base.version import PROTOCOL, VERSION
from roost.config.pool_paths import socket_address
from roost.protocol.messages.requests import NewClusters
from roost.protocol.transport.framing import frame

THIS = f"Roost {VERSION} (protocol {PROTOCOL})"
NEXT = f"Roost 9.9.9 (protocol {PROTOCOL + 1})"
JOB = "executable = /bin/true\nqueue\n"


@pytest.fixture
def next_release(tmp_path):
    """The environment in which Roost's commands and daemons are of a later release."""
    (tmp_path / "sitecustomize.py").write_text(
        "from roost.base import version\nversion.VERSION = '9.9.9'\nversion.PROTOCOL += 1\n"
    )
    return {"PYTHONPATH": str(tmp_path)}


def refusals(log):
    return [line for line in log.read_text().splitlines() if "refused a peer" in line]


def test_commands_of_another_release_are_refused_and_logged_once(pool, next_release):
    pool.write("job.sub", JOB)
    for command in (["condor_submit", "job.sub"], ["condor_q"], ["condor_status"], ["roost", "up"]):
        done = pool.run(*command, env=next_release, check=False)
        assert done.returncode == 1
        assert f"runs {THIS}, and this one runs {NEXT}" in done.stderr
    (line,) = refusals(pool.dir / "log" / "schedd.log")
    assert f"runs {NEXT}, and schedd." in line
    assert pool.submit(JOB) == 1
    assert "Stopped" in pool.out("roost", "down", env=next_release)


def test_a_request_without_a_release_is_not_carried_out(pool):
    with (
        socket.socket(socket.AF_UNIX) as connection,
        socket_address(f"{pool.dir}/run/schedd.sock") as address,
    ):
        connection.connect(address)
        connection.sendall(frame(NewClusters(1)))
        kind, problem, _ = msgpack.decode(connection.recv(65536)[4:])
    assert kind == "Refusal"
    assert f"runs {THIS}, and this one runs Roost 0.1.0" in problem
    assert pool.submit(JOB) == 1


def test_a_node_of_another_release_stays_out(next_release):
    with shared_pool() as central:
        folder, invitation = central.root / "cedar", central.invite("node", "cedar")
        join = ("roost", "join", "--dir", folder, "--no-start")
        expected = f"the collector runs {THIS}, and this one runs {NEXT}"
        assert expected in central.run(*join, input=invitation, env=next_release, check=False).stderr
        assert not folder.exists()
        central.run(*join, input=invitation)
        try:
            done = central.run("roost", "up", "--dir", folder, env=next_release, check=False)
        finally:
            central.run("roost", "down", "--dir", folder)
        assert (done.returncode, expected in done.stderr) == (1, True)
        logged = refusals(central.dir / "log" / "collector.log")
        assert logged
        assert all(f"node.cedar runs {NEXT}, and collector runs {THIS}" in line for line in logged)
        assert "cedar" not in central.machines()
