"""An engine from a configuration file, through the API, and the login that its allocation gets."""

import asyncio
import json
from datetime import timedelta

import aiomqtt
import pytest

from roost.base.errors import UserError
from roost.client import Client
from roost.config import Config
from roost.config.broker_url import broker_endpoints
from roost.protocol.transport import mqtt

# This engine only keeps the scripts, so that the test can play the node.
SETTINGS = """
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
GROW_HOST = 127.0.0.1
GROW_INTERVAL = 0.1
GROW = kept
GROW_kept_MAX_NODES = 0
GROW_kept_ENVIRONMENT = QUEUE=$(POOL_CONFIG_DIR)
GROW_ENGINE_kept_SUBMIT = sh -c 'cp "$1" "$QUEUE/$2.job"' submit {script} {name}
GROW_ENGINE_kept_STATE = sh -c 'cd "$QUEUE"; ls | sed -n "s/\\(.*\\).job/\\1 & waiting/p"'
GROW_ENGINE_kept_CANCEL = sh -c 'cd "$QUEUE"; rm "$@"' cancel {ids}
"""


def node_config(pool, spec, secret):
    (pool.work / "gateway.crt").write_text(spec["certificate"])
    (pool.work / "pool").write_text(secret)
    files = f"BROKER_CA_FILE = {pool.work}/gateway.crt\nLOGINS_DIR = {pool.work}"
    return Config.from_text(f"BROKER_URL = {spec['broker_url']}\n{files}")


async def test_an_allocations_login_is_its_own_and_ends_with_it(start_pool):
    pool = start_pool(SETTINGS)
    client = Client(pool.dir)
    with pytest.raises(UserError, match="Nothing was changed"):
        client.grow("kept", memory="lots")
    refusal = pool.run("roost", "grow", "kept", "--max-nodes=-1", check=False).stderr
    assert refusal.startswith("ERROR: --max-nodes -1 is not valid.")
    assert client.grow("kept", max_nodes=1, walltime=timedelta(hours=2)).walltime_s == 7200
    job = client.submit({"executable": "/bin/true"})
    pool.wait_for(lambda: ".job: waiting" in client.why(job), "the engine's word")
    (script,) = pool.folder.glob("*.job")
    _, spec = json.loads(next(line for line in script.read_text().splitlines() if line.startswith("[")))
    login = f"node.{spec['name']}"
    assert spec["broker_url"].startswith("mqtts://")
    provisioner = pool.pids()["provisioner"]
    for stray_bytes in (b"", b"GET / HTTP/1.0\r\n\r\n"):
        _, writer = await asyncio.open_connection("127.0.0.1", spec["broker_url"].rpartition(":")[2])
        writer.write(stray_bytes)
        writer.close()

    with pytest.raises(mqtt.LoginRefused):
        await mqtt.check_login(node_config(pool, spec, (pool.dir / "logins/pool").read_text()), "collector")
    config = node_config(pool, spec, spec["secret"])
    with pytest.raises(mqtt.LoginRefused):
        await mqtt.check_login(config, "collector")
    async with mqtt.client(config, login, broker_endpoints(config)[0]) as connection:
        with pytest.raises(aiomqtt.MqttError, match="refuses its subscription"):
            await mqtt.subscribe(connection, "roost/collector/+/+/+")
        assert await asyncio.to_thread(client.stop_growing) == ["kept"]
        with pytest.raises(aiomqtt.MqttError):
            await anext(connection.messages)
    with pytest.raises(mqtt.LoginRefused):
        await mqtt.check_login(config, login)
    assert not script.exists()
    assert pool.pids()["provisioner"] == provisioner
    assert [(each.max_nodes, each.allocations) for each in client.sources()] == [(0, [])]


def test_doctor_expects_no_node_while_the_pool_can_borrow_one(start_pool):
    pool = start_pool(SETTINGS)
    said = pool.out("roost", "doctor", check=False)
    assert ("The pool has no nodes" in said, "roost login" in said) == (True, False)
    pool.run("roost", "grow", "kept", "--max-nodes", "1")
    assert "ok       nodes\n" in pool.out("roost", "doctor", check=False)


def test_a_job_too_long_for_a_running_node_is_told_of_the_walltime(start_pool):
    pool = start_pool(SETTINGS + "GROW_ENGINE_here_SUBMIT = sh")
    pool.run("roost", "grow", "here", "--max-nodes", "1", "--walltime", "1h")
    pool.submit("executable = /bin/true\nqueue")
    pool.wait_until_empty()
    job = pool.submit("executable = /bin/true\n+MaxRuntime = 7200\nqueue")
    assert pool.out("condor_status", "-af", "AllocationSource").split()[0] == "here"
    report = json.loads(pool.out("roost", "why", "--json", job))
    assert [(each["kind"], each["fix"]) for each in report["findings"]] == [
        ("grow_misfit", "Raise --walltime.")
    ]
