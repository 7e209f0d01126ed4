"""Containers die, restart and lose the network. Every job still ends once, with the right output."""

import asyncio

import pytest
from compose import run

pytestmark = pytest.mark.timeout(600)  # The first test also builds the images.

GATE = "/tmp/gate"
GATED = f'until [ -e {GATE} ]; do sleep 0.2; done; echo "job $1 on $NODE"'
"""A job that runs until `open_gate` lets it end."""
NODE_OR_LAB = "requirements = IsDesktop =!= true"
LAB_FIRST = f"{NODE_OR_LAB} && (HasBc =?= true || NumJobStarts > 0)"
SHORTEST_LEASE = "\njob_lease_duration = 20"


async def open_gate(pool, *services):
    for service in services:
        await pool.sh(f"touch {GATE}", service)


@pytest.fixture(autouse=True)
async def closed_gates(pool):
    await asyncio.gather(*(pool.sh(f"rm -f {GATE}", service) for service in ("node", "lab")))


async def start_four(pool, folder):
    """Two jobs on each of two nodes, and what they will print if they stay there."""
    jobs = await pool.submit(folder, GATED, NODE_OR_LAB, count=4)
    return jobs, [f"job {proc} on {machine}" for proc, machine in enumerate(await jobs.running())]


async def test_the_jobs_of_a_killed_node_run_elsewhere(pool):
    jobs = await pool.submit("killed", GATED, LAB_FIRST + SHORTEST_LEASE, count=2)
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
    hasty = await pool.submit("hasty", f"echo $$ > /tmp/hasty; {GATED}", LAB_FIRST + SHORTEST_LEASE)
    assert await patient.running() == await hasty.running() == [lab]
    await run("docker", "network", "disconnect", network, lab)
    try:
        await open_gate(pool, "node")
        assert await hasty.outputs() == [f"job 0 on {pool.container('node')}"]
        assert await pool.sh("[ -e /proc/$(cat /tmp/hasty) ] || echo stopped", "lab") == "stopped"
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
