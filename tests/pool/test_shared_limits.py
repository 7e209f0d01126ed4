"""In a shared pool with no settings, the greedy job is the one that stops.

Every program here is bounded by itself, so a limit that fails costs the machine little.
"""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from pools import is_alive
from prerequisites import need
from shared_pools import shared_pool

RUNNING, HELD = 2, 5
NODES = {"cgroups": "", "polling": "BASE_CGROUP ="}
FORKS = "perl -e 'for (1..1500) { $p = fork; if (defined $p && !$p) { sleep 60; exit } } sleep 60'"


def allocate(mib, then="sleep 60"):
    return f"""perl -e 'open Z, "/dev/zero"; read Z, $m[$_], 2**20 for 1..{mib}; {then}'"""


@pytest.fixture(scope="module")
def shared():
    with shared_pool() as pool:
        pool.nodes = {host: pool.add_node(host, f"UID_DOMAIN = localhost\n{s}") for host, s in NODES.items()}
        need("cgroup" in enforced(pool, "cgroups"), "cgroups that root can write to")
        yield pool


@pytest.fixture(autouse=True)
def empty_queue(shared):
    yield
    shared.run("condor_rm", "-all", check=False)
    shared.wait_until_empty()


@pytest.fixture(params=NODES)
def on_node(request):
    return on(request.param)


@pytest.fixture
def small_disk(shared):
    (disk := shared.root / "disk").mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40M,mode=755", "tmpfs", disk])
    need(mount.returncode == 0, "the right to mount a file system")
    try:
        node = shared.nodes["small"] = shared.add_node("small", f"UID_DOMAIN = localhost\nEXECUTE = {disk}")
        yield
        shared.run("roost", "down", "--dir", node)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def on(host):
    return f'requirements = Machine == "{host}"\n'


def enforced(pool, host):
    slots = pool.out("condor_status", "-constraint", f'Machine == "{host}"', "-af", "EnforcedLimits")
    return slots.split()[0]


def processes_of(user):
    """Those of its jobs, zombies too, and not the daemons' workers."""
    listed = psutil.process_iter(["uids", "name"])
    return [
        p for p in listed if p.info["uids"].real == user.account.pw_uid and "python" not in p.info["name"]
    ]


def wait_for_process(user, name):
    return user.pool.wait_for(lambda: [p for p in processes_of(user) if p.info["name"] == name], name)[0]


def hold_of(pool, job):
    pool.wait_for_status(job, HELD)
    return pool.query(job, "HoldReasonCode", "HoldReasonSubCode", "HoldReason")


def history_of(pool, job, *attributes):
    pool.wait_for(lambda: not pool.query(job, "ClusterId"), f"{job} to leave the queue")
    return pool.query(job, *attributes, tool="condor_history")


def node_pid(pool, host):
    table = pool.out("roost", "status", "--dir", pool.nodes[host])
    return int(re.search(r"^startd +\S+ +(\d+)", table, re.M)[1])


def cgroups_of(node_dir, host):
    return [Path(line) for line in next(node_dir.glob(f"*/startd.{host}/cgroups")).read_text().splitlines()]


def test_ads_and_status_say_what_is_enforced(shared):
    assert re.match(r"memory=cgroup-v\d,cpu=cgroup-v\d,processes=cgroup", enforced(shared, "cgroups"))
    assert enforced(shared, "polling") == "memory=polling,cpu=nice,processes=polling,disk=polling"
    status = shared.out("roost", "status", "--dir", shared.nodes["polling"])
    assert "The startd on polling enforces: memory=polling, cpu=nice, processes=polling" in status
    assert "The schedd on localhost enforces: memory=cgroup" in shared.alice.out("roost", "status")


def test_a_job_over_its_memory_is_held_and_its_neighbour_runs_on(shared, on_node):
    honest = shared.bob.submit(allocate(90), on_node + "request_memory = 128")
    wait_for_process(shared.bob, "perl")
    greedy = shared.alice.submit(allocate(380), on_node + "request_memory = 128")
    found = re.fullmatch(
        r"34 102 .* limit of 128 MB.* peak of (\d+) MB.* request_memory = (\d+) MB", hold_of(shared, greedy)
    )
    assert 128 <= int(found[1]) == int(shared.query(greedy, "MemoryUsage")) < int(found[2])
    assert f"RequestMemory {found[2]}" in shared.alice.out("roost", "why", greedy, check=False)
    assert shared.query(honest, "JobStatus", "NumJobStarts") == f"{RUNNING} 1"


def test_a_job_is_retried_with_more_memory(shared, on_node):
    sizes = "request_memory = 128\nretry_request_memory = 384"
    job = shared.alice.submit(allocate(200, "sleep 2"), on_node + sizes)
    assert history_of(shared, job, "ExitCode", "RequestMemory", "NumJobStarts") == "0 384 2"


def test_a_job_that_requests_nothing_gets_a_fair_share(shared, on_node):
    job = shared.alice.submit(allocate(200, "sleep 1"), on_node)
    assert history_of(shared, job, "ExitCode", "RequestMemory") == "0 512"


def test_page_cache_and_pages_shared_by_forks_do_not_count(shared, on_node):
    forks = allocate(50, "fork; fork; sleep 1; wait; wait")
    script = f"head -c 300M /dev/zero >big && cat big >/dev/null && rm big && {forks}"
    job = shared.alice.submit(script, on_node + "request_memory = 128")
    code, used_mib = history_of(shared, job, "ExitCode", "MemoryUsage").split()
    assert code == "0"
    assert 50 <= int(used_mib) < 100


@pytest.mark.parametrize("where", [*map(on, NODES), "universe = local", "universe = scheduler"])
def test_a_job_that_forks_too_much_is_held_and_leaves_nothing(shared, where):
    daemons = shared.pids(), [node_pid(shared, host) for host in NODES]
    job = shared.alice.submit(FORKS, where + "\nrequest_memory = 1024")
    assert re.match(r"34 0 .*limit of 1024 processes", hold_of(shared, job))
    assert "fewer processes" in shared.alice.out("roost", "why", job, check=False)
    shared.wait_for(lambda: not processes_of(shared.alice), "its processes to go")
    assert history_of(shared, shared.bob.submit("true", where), "ExitCode") == "0"
    assert (shared.pids(), [node_pid(shared, host) for host in NODES]) == daemons


def test_without_cgroups_a_job_with_too_many_running_processes_gives_way(shared):
    spin = "perl -e '1 while time < $^T + 30'"
    shared.bob.submit(spin, on("polling"))
    honest = wait_for_process(shared.bob, "perl")
    shared.alice.submit(f"{spin} & " * 4 + "wait", on("polling"))
    greedy = wait_for_process(shared.alice, "perl")
    shared.wait_for(lambda: greedy.nice() == 6, "a quarter of the weight")
    assert honest.nice() == 0


def test_a_local_job_over_its_memory_is_held(shared):
    job = shared.alice.submit(allocate(380), "universe = local\nrequest_memory = 128")
    assert hold_of(shared, job).startswith("34 102 ")


@pytest.mark.parametrize("where", [*map(on, NODES), "universe = local"])
def test_a_process_that_sheds_its_session_and_tag_still_ends_with_its_job(shared, where):
    script = "bash -c 'ulimit -x 9 -m 999999 -R 999999999; setsid sleep 60 & sleep 0.2'"
    assert history_of(shared, shared.alice.submit(script, where), "ExitCode") == "0"
    shared.wait_for(lambda: not processes_of(shared.alice), "its processes to go", timeout=10)


def test_a_job_over_its_disk_is_held(shared):
    honest = shared.bob.submit("head -c 20M /dev/zero >a; sleep 60", "request_disk = 30MB")
    greedy = shared.alice.submit("head -c 40M /dev/zero >a; sleep 60", "request_disk = 30MB")
    assert hold_of(shared, greedy).startswith("34 104 ")
    shared.wait_for(lambda: int(shared.query(honest, "DiskUsage")) > 20_000, "a measurement")
    assert shared.query(honest, "JobStatus") == str(RUNNING)


def test_a_deleted_file_that_is_still_open_counts_as_disk(shared, on_node):
    script = "exec 3>a; rm a; head -c 40M /dev/zero >&3; sleep 60"
    assert hold_of(shared, shared.alice.submit(script, on_node + "request_disk = 30MB")).startswith("34 104 ")


def test_a_job_that_fails_because_another_filled_the_disk_runs_again(shared, small_disk):
    where = on("small") + "request_disk = 10MB"
    honest = shared.bob.submit("for n in $(seq 2000); do echo $n >$n || exit 1; sleep .02; done", where)
    wait_for_process(shared.bob, "sleep")
    greedy = shared.alice.submit("sleep 60", where)
    sandbox = Path(wait_for_process(shared.alice, "sleep").cwd())
    # The startd is stopped meanwhile, or it might hold the greedy job before the disk is full.
    os.kill(startd := node_pid(shared, "small"), signal.SIGSTOP)
    try:
        with pytest.raises(OSError, match="No space"):
            (sandbox / "big").write_bytes(bytes(50 * 2**20))
        shared.wait_for(lambda: not any(is_alive(p.pid) for p in processes_of(shared.bob)), "a write to fail")
    finally:
        os.kill(startd, signal.SIGCONT)
    assert hold_of(shared, greedy).startswith("34 104 ")
    shared.wait_for(lambda: shared.query(honest, "NumJobStarts") == "2", "the honest job to run again")


def test_a_killed_startd_leaves_no_frozen_process_and_no_cgroup(shared):
    job = shared.alice.submit("setsid perl -e '1 while time < $^T + 60' & wait", on("cgroups"))
    spinner = wait_for_process(shared.alice, "perl")
    shared.wait_for_status(job, RUNNING)
    shared.alice.run("condor_suspend", job)
    shared.wait_for(lambda: spinner.status() != psutil.STATUS_RUNNING, "the job to freeze")
    shared.alice.run("condor_qedit", job, "Requirements", "false")
    folders = cgroups_of(shared.nodes["cgroups"], "cgroups")
    assert any(list(folder.glob("job_*")) for folder in folders)
    os.kill(node_pid(shared, "cgroups"), signal.SIGKILL)
    shared.wait_for(lambda: not is_alive(spinner.pid), "the job to die")
    shared.wait_for(lambda: not any(list(folder.glob("job_*")) for folder in folders), "its cgroups to go")


def test_a_personal_pool_enforces_limits_only_when_asked(start_pool):
    pool = start_pool(nodes={"lax": "", "strict": "ENFORCE_JOB_LIMITS = true"})
    pool.write("job.sh", f"#!/bin/sh\n{allocate(200, 'sleep 1')}\n")
    lax, strict = (
        pool.submit(f"executable = job.sh\nrequest_memory = 128\n{on(host)}queue")
        for host in ("lax", "strict")
    )
    assert hold_of(pool, strict).startswith("34 102 ")
    assert history_of(pool, lax, "ExitCode") == "0"
    assert enforced(pool, "lax") == "none"


@pytest.mark.parametrize("how", ["stopped", "deleted"])
def test_a_node_that_ends_removes_its_cgroups(shared, how):
    node = shared.add_node(how, "START = false")
    folders = cgroups_of(node, how)
    assert folders
    assert all(folder.is_dir() for folder in folders)
    if how == "stopped":
        shared.run("roost", "down", "--dir", node)
    else:
        shutil.rmtree(node)
    shared.wait_for(lambda: not any(folder.exists() for folder in folders), "its cgroups to go")
