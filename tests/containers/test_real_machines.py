"""The commands for real machines, with bare containers standing in for them."""

import pytest
from compose import run

pytestmark = pytest.mark.timeout(600)  # The first test also builds the images.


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
    assert await on(laptop, "condor_transfer_data -all >&2; cat out", "alice") == "nobody"
