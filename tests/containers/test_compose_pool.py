"""The pool that `docker compose up` gives: as its users meet it, and as containers die and lose the network.

The tests are in one file so that a parallel run, too, builds one project. Each leaves it whole.
"""

import asyncio
import hashlib
import os
import re
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from compose import ComposePool, docker_answers, run
from prerequisites import need

pytestmark = pytest.mark.timeout(900)  # The first test also builds the images.

NODES = ("node", "lab", "office")
MAX_DAEMON_KIB = 200 << 10
GATE = "/tmp/gate"


@pytest.fixture(scope="module")
def project():
    need(docker_answers("info"), "Docker Engine")
    need(docker_answers("compose", "version"), "Docker Compose 2 or later")
    pool = ComposePool()
    try:
        asyncio.run(pool.up())
        pool.machines_at_first = asyncio.run(pool.machines())
        yield pool
    finally:
        asyncio.run(pool.remove())


@pytest.fixture
async def pool(project):
    yield project
    await project.sh("condor_rm -all", user="root", check=False)
    await asyncio.gather(*(project.sh(f"rm -f {GATE}", service) for service in ("node", "lab")))


async def test_up_returns_with_three_unlike_nodes(pool):
    assert pool.machines_at_first == {pool.container(service) for service in NODES}
    sizes = await pool.sh("condor_status -constraint PartitionableSlot -af TotalCpus TotalMemory")
    assert len(set(sizes.splitlines())) == 3


async def test_an_ordinary_user_runs_an_example(pool):
    assert await pool.sh("id -un") == "alice"
    await pool.sh("cd examples/find-the-node; condor_submit solve.sub; condor_wait -wait 60 solve.log")
    printed = await pool.sh("cat examples/find-the-node/solve.7.out")
    assert printed == f"7 squared is 49, solved on {pool.container('lab')}"


async def test_jobs_requeue_until_they_find_the_software(pool):
    # They must first try a node that lacks it.
    rules = "on_exit_remove = ExitCode =?= 0\nrequirements = HasBc =!= true || NumJobStarts > 0"
    jobs = await pool.submit("requeue", 'echo "$1 + 2 ^ 64" | bc', rules, count=3)
    assert await jobs.outputs() == [str(proc + 2**64) for proc in range(3)]
    assert min(await jobs.starts()) > 1


async def test_a_job_waits_for_the_end_of_working_hours(pool):
    await pool.sh("roost clock set '2031-03-05 16:30'", user="root")  # A Wednesday.
    try:
        waiting = await pool.submit("window", "echo $NODE", "requirements = IsDesktop")
        assert await (await pool.submit("meanwhile", "echo ran")).outputs() == ["ran"]
        assert await waiting.query("JobStatus NumJobStarts") == ["1 0"]
        await pool.sh("roost clock set '2031-03-05 16:59:58'", user="root")
        assert await waiting.outputs() == [pool.container("office")]
        assert await waiting.query('formatTime\\(JobStartDate,\\"%H:%M\\"\\)', "condor_history") == ["17:00"]
    finally:
        await pool.sh("roost clock reset", user="root")


async def test_a_gigabyte_crosses_in_bounded_memory_and_delays_no_heartbeat(pool):
    make = "mkdir big; openssl rand 1073741824 | tee big/input | openssl sha256 -r"
    checksum = await pool.sh(make)
    rules = "transfer_input_files = input\nrequirements = HasBc\njob_lease_duration = 20"
    job = await pool.submit("big", "openssl sha256 -r < input", rules)
    assert await job.outputs() == [checksum]
    assert await job.starts() == [1]
    assert "disconnected" not in await pool.sh("rm big/input; cat big/log")
    for service in ("submit", "broker", "lab"):
        peaks = await pool.sh("cat /proc/[0-9]*/status 2>/dev/null | grep VmHWM", service)
        assert max(int(line.split()[1]) for line in peaks.splitlines()) < MAX_DAEMON_KIB, service


async def test_a_user_on_the_host_joins_and_spools(pool, tmp_path):
    invitation = await pool.compose("exec", "-T", "broker", "roost", "login", "add", "user", "carol@host")
    here = {"env": pool.env | {"CONDOR_CONFIG": str(tmp_path / "pool/condor_config")}, "cwd": tmp_path}
    await run("roost", "join", "--dir", tmp_path / "pool", text=invitation.stdout, **here)
    (tmp_path / "data").write_bytes(data := os.urandom(5 << 20))
    (tmp_path / "job.sh").write_text("#!/bin/sh\nid -un; sha256sum < data\n")
    (tmp_path / "job.sub").write_text(
        "executable = job.sh\ntransfer_input_files = data\noutput = out\nqueue\n"
    )
    await run("condor_submit", "-remote", "submit", "job.sub", **here)

    async def is_done():
        return (await run("condor_q", "-af", "JobStatus", "JobLeaseDuration", **here)).stdout == "4 45"

    await pool.wait_for(is_done, "the job to complete")
    await run("condor_transfer_data", "carol", **here)
    account, checksum, _ = (tmp_path / "out").read_text().split()
    assert (account[:6], checksum) == ("roost-", hashlib.sha256(data).hexdigest())

    await pool.sh("roost login revoke user carol@host", "broker")
    assert "revoked" in (await run("condor_q", check=False, **here)).stderr


async def test_the_dashboard_shows_the_pool_and_can_change_nothing(pool):
    (address,) = re.findall(r"http://localhost\S+", (await pool.compose("logs", "dashboard")).stdout)

    def read(url):
        with urlopen(url, timeout=30) as page:
            return page.read().decode()

    assert pool.container("office") in await asyncio.to_thread(read, address.replace("/?", "/api/pool?"))
    with pytest.raises(HTTPError, match="401"):
        await asyncio.to_thread(read, address.partition("?")[0])
    assert "DENY_WRITE" in await pool.sh("condor_rm -all 2>&1 || true", "dashboard", "dashboard")


async def test_an_account_that_is_newer_than_the_home_volume_gets_its_home(pool):
    await pool.sh("useradd --no-create-home dora", user="root")
    await pool.compose("restart", "submit")
    await pool.up("--no-deps", "submit")
    assert await pool.sh("stat -c '%U %a' ~dora ~alice") == "dora 700\nalice 700"
    assert await (await pool.submit("first", "echo ran", user="dora")).outputs() == ["ran"]


async def test_a_home_whose_uid_went_to_another_account_stops_the_schedd(pool):
    script = "chown alice /home/bob && exec python -I -m roost.tools.container submit"
    image = f"{pool.project}-pool"
    done = await run(
        "docker", "run", "--rm", "--network=none", "--entrypoint=sh", image, "-c", script, check=False
    )
    assert (done.returncode, "/home/bob belongs to uid 1000" in done.stderr) == (1, True)


async def test_a_container_says_that_it_cannot_reach_the_registrar(pool):
    options = ["--detach", "--network=none", "--sysctl=net.ipv4.ip_unprivileged_port_start=1024"]
    container = (await run("docker", "run", *options, f"{pool.project}-pool", "node")).stdout

    async def has_said_so():
        return "the registrar at broker:1882" in (await run("docker", "logs", container)).stderr

    try:
        await pool.wait_for(has_said_so, "the report")
    finally:
        await run("docker", "rm", "--force", container)


async def test_scaled_nodes_have_their_own_names_and_logins(pool):
    names = [pool.container("node", number) for number in (1, 2, 3)]
    await pool.up("--no-deps", "--scale", "node=3", "node")
    try:
        assert set(names) <= await pool.machines()
        for name in names:
            assert (await run("docker", "exec", name, "ls", "/var/lib/roost/logins")).stdout == f"node.{name}"
        job = await pool.submit("scaled", "echo $NODE", f'requirements = Machine == "{names[2]}"')
        assert await job.outputs() == [names[2]]
    finally:
        await pool.up("--no-deps", "--scale", "node=1", "node")


async def test_nodes_share_no_files_and_no_port_is_open_to_the_network(pool):
    containers = [await pool.inspect(each) for each in (await pool.compose("ps", "--quiet")).stdout.split()]
    mounts = {each["Config"]["Labels"]["com.docker.compose.service"]: each["Mounts"] for each in containers}
    assert [mounts[service] for service in NODES] == [[], [], []]
    bindings = (each["HostConfig"]["PortBindings"] or {} for each in containers)
    assert {bound["HostIp"] for ports in bindings for port in ports.values() for bound in port} == {
        "127.0.0.1"
    }


async def test_no_user_or_job_can_read_anothers_login(pool):
    readable = 'cd /var/lib/roost/logins; for f in *; do if [ -r "$f" ]; then echo "$f"; fi; done'
    assert await pool.sh(readable) == "user.alice@submit"
    assert await pool.sh(readable, user="bob") == "user.bob@submit"
    assert await (await pool.submit("snoop", f"id -un; {readable}")).outputs() == ["alice"]


async def test_users_jobs_cannot_reach_each_other_and_leave_nothing(pool):
    here = "requirements = HasBc\nenvironment = KEY=secret"
    script = """echo secret | tee result /tmp/notes /dev/shm/notes; ipcmk -M 4096
        echo $$ $PWD > /tmp/where; sleep 600"""
    await pool.submit("private", script, here)
    where = await pool.wait_for(lambda: pool.sh("cat /tmp/where", "lab", check=False), "alice's job to write")
    pid, sandbox = where.split()
    assert "accounts" in await pool.sh("condor_status -af JobIsolation")
    tries = f"""id -un
        cat {sandbox}/result /tmp/notes /dev/shm/notes /proc/{pid}/environ 2>/dev/null || true
        if (echo changed > {sandbox}/result) 2>/dev/null || kill {pid} 2>/dev/null; then echo reached; fi"""
    assert await (await pool.submit("prying", tries, "requirements = HasBc", user="bob")).outputs() == ["bob"]

    await pool.sh("condor_rm alice")
    left = "find /tmp /dev/shm -user alice; ipcs -m | grep alice || true"

    async def is_clear():
        return not await pool.sh(left, "lab")

    await pool.wait_for(is_clear, "the job's leftovers to go")


async def test_the_job_that_outgrows_its_memory_is_the_one_that_stops(pool):
    here = "requirements = HasBc\nrequest_memory = 128"
    modest = await pool.submit("modest", GATED, here)
    await modest.running()
    grow = """python3 -c 'import time; data = b"x" * (400 << 20); time.sleep(600)'"""
    greedy = await pool.submit("greedy", grow, here, user="bob")

    async def is_held():
        return await greedy.query("HoldReasonCode HoldReasonSubCode") == ["34 102"]

    await pool.wait_for(is_held, "the greedy job to be held")
    await open_gate(pool, "lab")
    assert await modest.outputs() == [f"job 0 on {pool.container('lab')}"]
    assert await modest.starts() == [1]


ASK = """python -c '
import socket, sys
line = socket.create_connection(("broker", 1882), source_address=("", int(sys.argv[1])))
line.sendall(b"{\\"service\\": \\"submit\\", \\"users\\": []}\\n")
print(line.recv(999).decode())' %d 2>&1 || true"""


@pytest.mark.parametrize(
    ("service", "user", "port", "refusal"),
    [
        ("submit", "alice", 0, "Only root may ask"),
        ("submit", "alice", 400, "Permission denied"),
        ("node", "root", 400, "not the one container of the service submit"),
    ],
)
async def test_the_registrar_gives_no_one_anothers_login(pool, service, user, port, refusal):
    assert refusal in await pool.sh(ASK % port, service, user)


async def test_alice_cannot_use_the_rule_that_starts_her_container(pool):
    again = "sudo -n /opt/roost/bin/python -I -m roost.tools.container submit 2>&1 || true"
    assert "must be a container's first process" in await pool.sh(again)
    assert "password is required" in await pool.sh("sudo -n id 2>&1 || true")


@pytest.mark.parametrize("service", ["submit", "node"])
async def test_orphans_are_reaped(pool, service):
    orphan = await pool.sh("sleep 0.2 >/dev/null 2>&1 & echo $!", service)
    gone = f"[ -e /proc/{orphan} ] || echo gone"
    await pool.wait_for(lambda: pool.sh(gone, service), "the orphan to be reaped")


# The commands for real machines, with bare containers standing in for them.


@pytest.fixture
async def machines(pool):
    """Three of them, which have Roost installed and nothing set up."""
    names = [f"{pool.project}-{role}" for role in ("head", "worker", "laptop")]
    options = ("--detach", "--network", f"{pool.project}_default", "--entrypoint", "tini")
    try:
        for name in names:
            await run("docker", "run", "--name", name, *options, f"{pool.project}-pool", "sleep", "infinity")
        yield names
    finally:
        await run("docker", "rm", "--force", *names, check=False)


async def on(machine, script, user="root", text=None):
    command = ("docker", "exec", "--interactive", "--user", user, machine, "sh", "-ec")
    return (await run(*command, f"unset CONDOR_CONFIG; cd; {script}", text=text)).stdout


async def test_a_node_and_a_user_join_over_tls_with_one_command_each(pool, machines):
    head, worker, laptop = machines
    await on(head, f"roost init --name {head}")
    joined = await on(worker, "roost join", text=await on(head, "roost login add node worker"))
    assert f"mqtts://{head}:8883 as node.worker" in joined
    await on(laptop, "roost join", "alice", await on(head, "roost login add user carol@laptop"))

    job = "executable = /usr/bin/id\narguments = -un\noutput = out\nqueue\n"
    await on(laptop, "cat > job.sub; condor_submit -spool job.sub", "alice", job)
    where = "condor_q -constraint 'JobStatus == 4' -af LastRemoteHost"
    assert (await pool.wait_for(lambda: on(laptop, where, "alice"), "the job's end")).endswith("@worker")
    assert (await on(laptop, "condor_transfer_data -all >&2; cat out", "alice")).startswith("roost-")


# Faults. Every job still ends once, with the right output.

GATED = f'until [ -e {GATE} ]; do sleep 0.2; done; echo "job $1 on $NODE"'
"""A job that runs until `open_gate` lets it end."""
NODE_OR_LAB = "requirements = IsDesktop =!= true"
LAB_FIRST = f"{NODE_OR_LAB} && (HasBc =?= true || NumJobStarts > 0)"
MIN_LEASE = "\njob_lease_duration = 20"


async def open_gate(pool, *services):
    for service in services:
        await pool.sh(f"touch {GATE}", service)


async def start_four(pool, folder):
    """Two jobs on each of two nodes, and what they will print if they stay there."""
    jobs = await pool.submit(folder, GATED, NODE_OR_LAB, count=4)
    return jobs, [f"job {proc} on {machine}" for proc, machine in enumerate(await jobs.running())]


async def test_the_jobs_of_a_killed_node_run_elsewhere(pool):
    jobs = await pool.submit("killed", GATED, LAB_FIRST + MIN_LEASE, count=2)
    assert await jobs.running() == [pool.container("lab")] * 2
    await pool.compose("kill", "lab")
    try:
        await open_gate(pool, "node")
        assert await jobs.outputs() == [f"job {proc} on {pool.container('node')}" for proc in range(2)]
        assert await jobs.starts() == [2, 2]
    finally:
        await pool.up("--no-deps", "lab")
    back = await pool.submit("revived", "echo $NODE", "requirements = HasBc")
    assert await back.outputs() == [pool.container("lab")]


async def test_a_node_that_is_cut_off_keeps_a_job_only_within_its_lease(pool):
    lab, network = pool.container("lab"), f"{pool.project}_default"
    patient = await pool.submit("patient", GATED, LAB_FIRST + "\njob_lease_duration = 600")
    hasty = await pool.submit("hasty", f"echo $$ > /tmp/hasty; {GATED}", LAB_FIRST + MIN_LEASE)
    assert await patient.running() == await hasty.running() == [lab]
    pid = await pool.wait_for(lambda: pool.sh("cat /tmp/hasty", "lab", check=False), "the job to start")
    await run("docker", "network", "disconnect", network, lab)
    try:
        await open_gate(pool, "node")
        assert await hasty.outputs() == [f"job 0 on {pool.container('node')}"]
        assert await pool.sh(f"[ -e /proc/{pid} ] || echo stopped", "lab") == "stopped"
        await open_gate(pool, "lab")
    finally:
        await run("docker", "network", "connect", "--alias", "lab", network, lab)
    assert await patient.outputs() == [f"job 0 on {lab}"]
    assert (await patient.starts(), await hasty.starts()) == ([1], [2])


async def test_jobs_run_on_while_the_broker_restarts(pool):
    jobs, expected = await start_four(pool, "broker")
    await pool.compose("kill", "broker")
    await open_gate(pool, "node", "lab")
    await pool.up("--no-deps", "broker")
    assert await jobs.outputs() == expected
    assert await jobs.starts() == [1] * 4


async def test_jobs_run_on_while_the_schedds_container_is_recreated(pool):
    jobs, expected = await start_four(pool, "schedd")
    queued = await pool.submit("queued", "echo next", NODE_OR_LAB)
    before = (await pool.inspect(pool.container("submit")))["Id"]
    await open_gate(pool, "node")
    await pool.up("--no-deps", "--force-recreate", "submit")
    assert (await pool.inspect(pool.container("submit")))["Id"] != before
    await open_gate(pool, "lab")
    assert await jobs.outputs() == expected
    assert await jobs.starts() == [1] * 4
    assert await queued.outputs() == ["next"]


async def test_the_pool_stops_cleanly_and_resumes_its_queue(pool):
    jobs = await pool.submit("resumed", GATED, "requirements = HasBc")
    await jobs.running()
    await pool.compose("stop")
    # One that had not stopped by itself within Docker's ten seconds would have been killed, with 137.
    stopped = await pool.compose("ps", "--all", "--format", "{{.Service}} {{.ExitCode}}")
    await pool.compose("down")
    await pool.up()
    assert {line.split()[1] for line in stopped.stdout.splitlines()} <= {"0", "143"}, stopped.stdout
    await open_gate(pool, "lab")
    assert await jobs.outputs() == [f"job 0 on {pool.container('lab')}"]
