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
