"""roost node, on a live pool."""

import json


def states(pool):
    return {node["host"]: node["state"] for node in json.loads(pool.out("roost", "node", "list", "--json"))}


def test_a_job_follows_nodes_as_they_come_and_go(start_pool):
    pool = start_pool(nodes={"ash": ""})
    job = pool.submit("executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nqueue")

    def wait_for_host(host):
        pool.wait_for(lambda: pool.query(job, "RemoteHost").endswith(f"@{host}"), f"the job on {host}")

    wait_for_host("ash")
    pool.run("roost", "node", "add", "elm", "NUM_CPUS=7")
    assert "elm 7" in pool.out("condor_status", "-af", "Machine", "Cpus")
    pool.run("roost", "node", "stop", "ash")
    wait_for_host("elm")
    pool.run("condor_reconfig")
    assert states(pool) == {"ash": "stopped", "elm": "running"}
    pool.run("roost", "node", "remove", "elm")
    pool.run("roost", "node", "start", "ash")
    wait_for_host("ash")
    assert states(pool) == {"ash": "running"}


def test_a_bad_request_changes_nothing(start_pool):
    pool = start_pool(nodes={"ash": ""})
    for arguments, message in [
        ("add ASH", "already has"),
        ("add ../elm", "cannot be the name"),
        ("add elm START=(", "elm.conf:1"),
        ("add elm big", "not a setting"),
        ("stop elm", "no startd on elm"),
        ("remove ash", "not an added node"),
    ]:
        assert message in pool.run("roost", "node", *arguments.split(), check=False).stderr
    pool.run("condor_reconfig")
    assert states(pool) == {"ash": "running"}


def test_reconfig_follows_the_node_files(start_pool):
    pool = start_pool(nodes={"ash": ""})
    (pool.folder / "nodes" / "ash.conf").rename(pool.folder / "nodes" / "elm.conf")
    pool.run("condor_reconfig")
    pool.wait_for(lambda: pool.out("condor_status", "-af", "Machine") == "elm", "elm alone")
    assert states(pool) == {"elm": "running"}
