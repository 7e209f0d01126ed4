"""Looking after a shared pool from its centre. The tests share one pool, and each leaves it healthy."""

import json

import pytest
from shared_pools import shared_pool


@pytest.fixture(scope="module")
def lab():
    with shared_pool() as pool:
        pool.add_node("ash")
        yield pool


def on(lab, host):
    """The options that run a command as root on a node."""
    return {"env": {"CONDOR_CONFIG": str(lab.root / host / "condor_config")}}


def listed(runner, **options):
    return {n["host"]: n for n in json.loads(runner.out("roost", "node", "list", "--json", **options))}


def test_a_node_is_down_everywhere_until_it_is_forgotten(lab):
    elm = lab.add_node("elm", "NUM_CPUS = 8")
    lab.run("roost", "down", "--dir", elm)
    since = lab.wait_for(lambda: lab.out("condor_status", "-absent", "-af", "LastHeardFrom"))
    lab.run("condor_restart", "-collector")
    lab.wait_for(lambda: lab.machines() == {"ash"})
    for nodes in (listed(lab), listed(lab.guest), listed(lab, **on(lab, "ash"))):
        assert (nodes["elm"]["state"], nodes["elm"]["down_since"]) == ("down", int(since))
        assert (nodes["ash"]["state"], nodes["ash"]["down_since"]) == ("running", None)
    assert "slot1@elm" in lab.out("condor_status", "-absent")

    job = lab.alice.submit("true", "request_cpus = 8")
    assert "elm has been down since" in lab.alice.out("roost", "why", job)
    lab.alice.run("condor_rm", job)

    assert "Only an administrator" in lab.alice.refusal("roost", "node", "forget", "elm")
    by_node = lab.run("roost", "node", "forget", "elm", check=False, **on(lab, "ash"))
    assert "needs a user's login" in by_node.stderr
    assert "no node ash that is down" in lab.run("roost", "node", "forget", "ash", check=False).stderr
    lab.run("roost", "node", "forget", "elm")
    assert list(listed(lab)) == ["ash"]


def test_settings_for_all_nodes(lab):
    def reconfigure(text):
        (lab.dir / "all-nodes.conf").write_text(text)
        return lab.run("condor_reconfig", check=False)

    def advertised():
        return lab.out("condor_status", "ash", "-af", "Room", "TotalMemory")

    done = reconfigure("Room = 7\nSTARTD_ATTRS = Room\nMEMORY = 1\nUSER_JOB_WRAPPER = /bin/false\n")
    assert done.returncode == 0
    assert f"On ash: {lab.dir}/all-nodes.conf:4: USER_JOB_WRAPPER is left out" in done.stderr
    lab.wait_for(lambda: advertised() == "7 4096")
    assert lab.out("condor_config_val", "Room", **on(lab, "ash")) == "7"

    for mistake, found_by in (
        ("START = (", lab.dir),
        ("SLOT_TYPE_1 = cpus=99\nNUM_SLOTS_TYPE_1 = 1", "On ash:"),
    ):
        done = reconfigure(f"Room = 8\nSTARTD_ATTRS = Room\n{mistake}\n")
        assert done.returncode == 1
        assert done.stderr.startswith(f"ERROR: {found_by}")
    assert advertised() == "7 4096"

    assert reconfigure("").stderr == ""
    lab.wait_for(lambda: advertised() == "undefined 4096")


def test_a_node_is_drained_restarted_and_read_from_the_centre(lab):
    pid = listed(lab, **on(lab, "ash"))["ash"]["pid"]
    assert "Only an administrator" in lab.alice.refusal("condor_restart", "-name", "ash")
    assert "Only an administrator" in lab.guest.refusal("roost", "node", "log", "ash")
    lab.run("condor_drain", "ash")
    lab.wait_for(lambda: lab.out("condor_status", "-af", "State") == "Drained")
    lab.run("condor_restart", "-name", "ash")
    lab.wait_for(lambda: lab.out("condor_status", "-af", "State") == "Unclaimed")
    assert listed(lab, **on(lab, "ash"))["ash"]["pid"] != pid
    assert "restarting by order" in lab.out("roost", "node", "log", "ash")
    assert len(lab.out("roost", "node", "log", "ash", "--master", "-n", "1").splitlines()) == 1
