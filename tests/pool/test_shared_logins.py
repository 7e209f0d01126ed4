"""Founding a shared pool, joining it, and what the broker lets each login do."""

import asyncio
import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import aiomqtt
import psutil
import pytest
from msgspec import msgpack
from prerequisites import free_port
from shared_pools import shared_pool

from roost.base.errors import UserError
from roost.client.admin.shared_pool.invitation import read_invitation
from roost.client.transport.remote import RemoteConnection
from roost.config import load
from roost.config.broker_url import broker_endpoints
from roost.protocol.addresses import COLLECTOR, in_topic
from roost.protocol.messages import requests as ask
from roost.protocol.transport import mqtt

SCHEDD = "schedd.localhost/main"


@pytest.fixture(scope="module")
def shared():
    with shared_pool() as pool:
        yield pool


@pytest.fixture
def joined(shared):
    """joined(role, name) gives the configuration of a machine that holds that login and runs nothing."""

    def join(role, name):
        folder = shared.root / f"{role}-{name}"
        shared.run("roost", "join", "--no-start", "--dir", folder, input=shared.invite(role, name))
        return load(folder / "condor_config")

    return join


def test_the_list_has_each_daemon_and_remote_user(shared):
    listed = json.loads(shared.out("roost", "login", "list", "--json"))
    assert {("collector", ""), ("negotiator", ""), ("schedd", "localhost"), ("user", "carol@laptop")} <= {
        (row["role"], row["name"]) for row in listed
    }


def test_a_remote_user_submits_queries_and_fetches(shared):
    shared.add_node("n1")
    carol = shared.guest
    (carol.home / "data").write_bytes(data := os.urandom(3 << 20))
    job = carol.submit("cat data data > twice", "transfer_input_files = data", "-remote", "localhost")
    shared.wait_for_status(job, 4)
    assert job in carol.out("condor_q", "-af:j", "Owner")
    assert f"{job} carol" in carol.out("condor_q", "-global", "-af:j", "Owner")
    assert "n1" in carol.out("condor_status", "-af", "Machine")
    carol.run("condor_transfer_data", job)
    assert (carol.home / "twice").read_bytes() == data * 2


def test_a_remote_user_who_does_not_spool_is_warned(shared):
    done = shared.guest.run("condor_submit", shared.guest.describe("true", "hold = true"))
    assert "submit with -spool" in done.stderr


def test_a_revoked_node_comes_back_with_a_new_invitation(shared):
    folder = shared.add_node("n2")
    shared.run("roost", "login", "revoke", "node", "n2")
    shared.wait_for(lambda: "refuses the login" in (folder / "log/startd.n2.log").read_text(), "the refusal")
    shared.run("roost", "join", "--dir", folder, input=shared.invite("node", "n2"))
    shared.wait_until_gone(shared.alice.submit("echo back", 'requirements = Machine == "n2"'))
    assert shared.alice.read("out") == "back\n"


def test_a_second_schedd_is_reached_by_name(shared, request):
    folder = shared.root / "annex"
    request.addfinalizer(lambda: shared.run("roost", "down", "--dir", folder))
    shared.run("roost", "join", "--dir", folder, input=shared.invite("schedd", "annex"))
    shared.wait_for(lambda: "annex" in shared.out("condor_status", "-schedd", "-af", "Name"), "the schedd")
    job = shared.guest.submit("true", "requirements = false", "-remote", "annex")
    assert shared.guest.out("condor_q", "-name", "annex", "-af", "GlobalJobId").startswith(f"annex#{job}")

    annex = {"CONDOR_CONFIG": str(folder / "condor_config")}
    assert "has none in" in shared.bob.refusal("condor_status", env=annex)
    shared.run("roost", "join", "--dir", folder, input=shared.invite("user", f"{shared.bob.name}@annex"))
    assert "annex" in shared.bob.out("condor_status", "-schedd", "-af", "Name", env=annex)
    assert "has none in" in shared.alice.refusal("condor_status", env=annex)


@pytest.mark.parametrize(
    ("login", "secret"), [(None, None), ("collector", None), ("collector", "guess"), ("node.new", "guess")]
)
async def test_a_client_without_a_login_gets_nothing(shared, login, secret):
    trust = ssl.create_default_context(cafile=shared.dir / "authority.crt")
    with pytest.raises(aiomqtt.MqttError, match=r"(?i)not authori[sz]ed"):
        async with aiomqtt.Client(
            "127.0.0.1", shared.port, username=login, password=secret, tls_context=trust
        ):
            pass


def connect(config, login):
    return mqtt.client(config, login, broker_endpoints(config)[0])


async def test_a_node_neither_reads_nor_speaks_for_another(joined):
    async with (
        connect(joined("node", "honest"), "node.honest") as honest,
        connect(joined("node", "nosy"), "node.nosy") as nosy,
        asyncio.timeout(30),
    ):
        await honest.subscribe("roost/node%2Ehonest/#")
        await nosy.subscribe([("#", 0), ("roost/node%2Ehonest/#", 0), ("$SYS/#", 0)])
        # The broker keeps one sender's order, so whatever got through would come before the last message.
        await honest.publish("roost/node%2Ehonest/main/node%2Ehonest/main", b"private")
        await honest.publish("roost/node%2Enosy/main/node%2Ehonest/main", b"for nosy")
        assert (await anext(nosy.messages)).payload == b"for nosy"
        assert (await anext(honest.messages)).payload == b"private"
        for forged in ("node.honest", "collector", "schedd.localhost", "user.carol@laptop"):
            await nosy.publish(f"roost/node%2Ehonest/main/{in_topic(forged)}/main", b"forged")
        await nosy.publish("roost/node%2Ehonest/main/node%2Enosy/main", b"signed")
        assert (await anext(honest.messages)).payload == b"signed"


async def test_a_tool_of_the_first_release_is_refused_on_its_own_topics(joined):
    own, greeting = "user.old@laptop/box", msgpack.encode([1, 0, 0.0, 0.0, 0, 0, b"", True])
    async with connect(joined("user", "old@laptop"), "user.old@laptop") as old, asyncio.timeout(30):
        await old.subscribe(f"roost/{own}/+/+")
        await old.publish(f"roost/{SCHEDD}/{own}", greeting)
        answer = await anext(old.messages)
    assert (answer.topic.value, b"releases differ" in answer.payload) == (f"roost/{own}/{SCHEDD}", True)


def test_the_schedd_takes_no_submission_from_a_node(shared, joined):
    line = RemoteConnection(joined("node", "pushy"), "node.pushy", SCHEDD, 30)
    line.send(ask.NewClusters())
    line.send(ask.Submit([ask.ClusterAds(777, {"Cmd": "/bin/true"}, [{"ProcId": 0}])]))
    log = shared.dir / "log/schedd.log"
    shared.wait_for(lambda: log.read_text().count('"refused a message" peer=node.pushy/') == 2, "refusals")
    line.close()
    assert shared.query(777, "ClusterId") == ""


async def test_connections_of_one_login_do_not_cut_each_other_off(shared):
    config, login = load(shared.guest.dir / "condor_config"), "user.carol@laptop"
    async with connect(config, login) as first, connect(config, login) as second:
        assert first.identifier != second.identifier
        await first.subscribe(f"roost/{login}/first/#")
        await second.publish(f"roost/{login}/first/{login}/second", b"still there")
        assert (await anext(first.messages)).payload == b"still there"


@pytest.mark.parametrize("order", [("revoke",), ("add", "--replace")], ids=["revoked", "replaced"])
def test_a_withdrawn_login_is_cut_off_at_once(shared, joined, order):
    name = f"{order[0]}@laptop"
    config = joined("user", name)
    line = RemoteConnection(config, f"user.{name}", COLLECTOR, 30)
    shared.run("roost", "login", *order, "user", name)
    # Far less than the silence after which a session would end anyway.
    with pytest.raises(UserError, match="revoked"):
        line.receive(10)
    line.close()
    done = shared.run("condor_q", env={"CONDOR_CONFIG": config.sources[0]}, check=False)
    assert (done.returncode, f"refuses the login user.{name}" in done.stderr) == (1, True)


def test_a_session_outlives_the_broker(shared):
    line = RemoteConnection(load(shared.guest.dir / "condor_config"), "user.carol@laptop", COLLECTOR, 30)
    shared.kill("broker")
    line.send(ask.QueryClock())
    assert b"ClockReading" in line.receive(30)
    line.close()


def test_logins_that_are_added_together_are_all_kept(shared):
    names = [f"rack{number}" for number in range(4)]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: shared.invite("node", name), names))
    assert set(names) <= set(shared.out("roost", "login").split())


def test_a_broker_from_another_authority_is_refused(shared):
    other = shared.root / "other"
    where = ("--name", "localhost", "--listen", "127.0.0.1", "--port", free_port())
    shared.run("roost", "init", "--no-start", "--dir", other, *where)
    said = shared.guest.refusal("condor_q", env={"_CONDOR_BROKER_CA_FILE": str(other / "authority.crt")})
    assert "cannot prove that it is this pool's" in said


def test_a_broker_under_another_name_is_refused(shared):
    # It is another spelling of 127.0.0.1, which the certificate does not have.
    said = shared.guest.refusal("condor_q", env={"_CONDOR_BROKER_URL": f"mqtts://127.1:{shared.port}"})
    assert "cannot prove that it is this pool's" in said
    assert "mismatch" in said


def test_an_unreachable_broker_is_named(shared):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"mqtts://127.0.0.1:{closed.getsockname()[1]}"
        said = shared.guest.refusal("condor_q", env={"_CONDOR_BROKER_URL": url})
    assert f"Cannot reach the pool's broker at {url}: Connection refused" in said


def test_daemons_talk_only_to_the_broker(shared):
    lines = [line for pid in shared.pids().values() for line in psutil.Process(pid).net_connections()]
    assert lines
    assert all(("127.0.0.1", shared.port) in (line.laddr, line.raddr) for line in lines), lines


def test_a_refused_invitation_changes_nothing(shared):
    stale = shared.invite("node", "late")
    shared.run("roost", "login", "revoke", "node", "late")
    done = shared.run("roost", "join", "--dir", shared.root / "late", stale, check=False)
    assert "refuses the login node.late" in done.stderr
    assert not (shared.root / "late").exists()


def test_the_central_machine_keeps_no_remote_secret(shared):
    secret = read_invitation(shared.invite("user", "erin@laptop")).secret.encode()
    assert not [path for path in shared.dir.rglob("*") if path.is_file() and secret in path.read_bytes()]


MISTAKES = {
    "a name that is taken": (("login", "add", "user", "carol@laptop"), "--replace"),
    "a user with no host": (("login", "add", "user", "carol"), "USER@HOST"),
    "a name that is a topic": (("login", "add", "node", "a/#"), "cannot be the name"),
    "an unknown login": (("login", "revoke", "node", "nobody"), "no login node.nobody"),
    "the machine's own login": (("login", "revoke", "schedd", "localhost"), "own daemons"),
    "a second init": (("init",), "already a pool"),
}


@pytest.mark.parametrize(("words", "advice"), MISTAKES.values(), ids=MISTAKES)
def test_an_administrators_mistake_is_explained(shared, words, advice):
    done = shared.run("roost", *words, "--dir", shared.dir, check=False)
    assert (done.returncode, advice in done.stderr) == (1, True), done.stderr


def test_joining_does_not_overwrite_another_pool(shared):
    invitation = shared.invite("user", "frank@laptop")
    assert "another pool" in shared.run("roost", "join", "--dir", shared.dir, invitation, check=False).stderr


def test_a_user_who_joined_has_nothing_to_start(shared):
    assert "no daemon to run" in shared.guest.refusal("roost", "up", "--dir", shared.guest.dir)


def test_only_root_manages_logins(shared):
    assert "Only root" in shared.alice.refusal("roost", "login", "add", "user", "root@mine")
