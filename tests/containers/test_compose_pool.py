"""The pool that `docker compose up` gives, as its users meet it."""

import hashlib
import os

import pytest
from compose import run

pytestmark = pytest.mark.timeout(600)  # The first test also builds the images.

NODES = ("node", "lab", "office")
MAX_DAEMON_KIB = 200 << 10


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
    assert (account[:4], checksum) == ("slot", hashlib.sha256(data).hexdigest())

    await pool.sh("roost login revoke user carol@host", "broker")
    assert "revoked" in (await run("condor_q", check=False, **here)).stderr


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
