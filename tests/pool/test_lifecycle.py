"""roost up, status, env and down."""

import os
import signal
import subprocess

import pytest
from pools import is_alive

from roost.client.admin.personal_pool import PersonalPool

DAEMONS = ["master", "broker", "collector", "negotiator", "schedd"]
SLEEPER = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\nlog = job.log\nqueue"


def machines(pool):
    return sorted(set(pool.out("condor_status", "-af", "Machine").split()))


def test_up_returns_with_every_node_in_the_collector(start_pool):
    pool = start_pool(nodes={"ash": "", "elm.example.org": "include : ../big"}, up=False)
    (pool.folder / "big").write_text("NUM_CPUS = 64")
    assert "2 nodes: ash, elm.example.org" in pool.up().stdout
    assert pool.out("condor_status", "-af", "Machine", "Cpus").split() == [
        "ash",
        "4",
        "elm.example.org",
        "64",
    ]
    assert list(pool.pids()) == [*DAEMONS, "startd.ash", "startd.elm.example.org"]


def test_a_second_up_says_so_and_changes_nothing(pool):
    before = pool.pids()
    assert "already running" in pool.up().stdout
    other = pool.run("roost", "up", "--config", pool.work, check=False)
    assert (other.returncode, "another --config" in other.stderr) == (1, True)
    assert pool.pids() == before


def test_down_evicts_and_the_next_up_resumes(pool):
    job = pool.submit(SLEEPER)
    pool.wait_for(lambda: "Job executing" in pool.read("job.log"), "the job to start")
    pool.close()
    assert "Job was evicted" in pool.read("job.log")
    assert pool.run("roost", "status", check=False).returncode == 1
    assert "No pool is running" in pool.down().stdout
    pool.run("roost", "up")
    pool.wait_for_status(job, 2)
    assert pool.out("condor_status", "-af", "TotalCpus").split()[0] in ("4", "4.0")


def test_the_default_pool_and_another_run_side_by_side(start_pool):
    named, default = start_pool(nodes={"ash": ""}), start_pool(up=False)
    del default.env["CONDOR_CONFIG"]
    default.dir = default.work.parent / "state" / "roost" / "pool"
    default.run("roost", "up")
    assert machines(default) == [os.uname().nodename]
    script = f'eval "$(roost env --dir {named.dir})"; condor_status -af Machine'
    assert default.out("sh", "-c", script) == "ash"


def test_a_dir_may_be_long_and_odd(start_pool):
    pool = start_pool(nodes={"ash": ""}, up=False)
    pool.dir = pool.dir / ("long " * 40) / "é's"
    pool.env["CONDOR_CONFIG"] = str(pool.dir / "condor_config")
    pool.up()
    assert machines(pool) == ["ash"]
    assert (pool.dir / "logins").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("node", "message"),
    [("\nSTART = (", "ash.conf:2: START"), ("oops", "ash.conf:1: "), ("TIMEZONE = Mars", "not a time zone")],
)
def test_a_mistake_stops_up_with_its_line(start_pool, node, message):
    pool = start_pool(nodes={"ash": "# The node.\n"}, up=False)
    (pool.folder / "nodes" / "ash.conf").write_text(node)
    refused = pool.up(check=False)
    assert (refused.returncode, message in refused.stderr) == (1, True), refused.stderr
    assert pool.pids() == {}
    assert not (pool.dir / "condor_config").exists()


def test_up_warns_of_what_roost_lacks(start_pool):
    pool = start_pool("FLOCK_TO = there\nDAEMON_LIST = MASTER DEFRAG\nUPDATE_INTERVAL = 1", up=False)
    warnings = pool.up().stderr.splitlines()
    assert ["FLOCK_TO" in warnings[0], "DEFRAG" in warnings[1], len(warnings)] == [True, True, 2]


def test_down_needs_no_readable_configuration(pool):
    pool.configure("this is no setting")
    pool.down()
    assert pool.pids() == {}


def test_a_master_in_the_foreground_can_bring_a_node_to_another_pool(start_pool):
    centre = start_pool("DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD")
    url = (centre.dir / "run" / "broker.url").read_text()
    settings = f"DAEMON_LIST = MASTER STARTD\nLOGINS_DIR = {centre.dir}/logins\nBROKER_URL = {url}"
    outpost = start_pool(settings, nodes={"far": ""}, up=False)
    command = ["roost", "up", "--foreground", "--config", outpost.folder]
    with subprocess.Popen(command, env=outpost.env, stdout=subprocess.DEVNULL) as master:
        try:
            centre.wait_for(lambda: machines(centre) == ["far"], "the node to join")
            pids = outpost.pids()
        finally:
            master.send_signal(signal.SIGINT)
    assert (list(pids), pids["master"], master.returncode) == (["master", "startd.far"], master.pid, 0)
    assert not is_alive(pids["startd.far"])


def test_python_starts_a_master_of_its_own(start_pool):
    live = start_pool(nodes={"ash": ""}, up=False)
    pool = PersonalPool(live.dir)
    pool.start(live.folder)
    assert machines(live) == ["ash"]
    assert (pool.stop(), pool.processes(), pool.stop()) == (True, [], False)


def test_the_dispatcher_helps(start_pool):
    pool = start_pool(up=False)
    assert "Start a pool" in pool.out("roost", "--help")
    assert pool.out("roost", "--version").startswith("roost ")
    assert "Did you mean `roost status`?" in pool.run("roost", "stats", check=False).stderr


def test_a_pool_names_its_collector_as_tools_expect(pool):
    assert pool.out("condor_config_val", "COLLECTOR_HOST") == pool.out("condor_status", "-af", "Machine")
