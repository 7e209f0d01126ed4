"""Late materialization on a real pool, through the commands, the API and the bindings."""

import sys

import htcondor2
import pytest

from roost.client import Client, JobHeld

ROWS = 1200
"""More than a submission makes itself."""
NOOP = {"executable": "/bin/true", "arguments": "$(name)", "noop_job": "true", "max_materialize": "50"}
DESCRIPTION = "".join(f"{name} = {value}\n" for name, value in NOOP.items())
NAMES = [f"sample{number}" for number in range(ROWS)]


@pytest.fixture(scope="module")
def pool(start_module_pool):
    pool = start_module_pool()
    pool.write("rows", "\n".join(NAMES))
    return pool


@pytest.fixture(scope="module")
def client(pool):
    with Client(pool.dir / "condor_config") as client:
        yield client


def test_a_factory_outlasts_a_crash_and_its_rows(pool, client):
    pool.write("gone", "\n".join(NAMES))
    cluster = pool.submit(f"{DESCRIPTION}hold = $(Process) == 0\nmax_idle = 1\nqueue name from gone")
    (pool.work / "gone").unlink()
    pool.kill("schedd")
    heading, row = (line.split() for line in pool.out("condor_q", "-factory", cluster).splitlines()[-2:])
    assert " ".join(heading) == "ID OWNER SUBMITTED LIMIT PRESNT RUN IDLE HOLD NEXTID MODE DIGEST"
    assert row[4:11] == ["50", "1", "0", "0", "1", "1", "Norm"]
    pool.run("condor_release", cluster)
    assert [job["Args"] for job in client.wait(int(cluster), attributes=["Args"])] == NAMES


@pytest.mark.parametrize("bindings", ["htcondor1", "htcondor2"])
def test_the_bindings_submit_a_factory(pool, client, bindings):
    program = f"""
import roost.client.{bindings} as htcondor
items = ({{"name": f"sample{{number}}"}} for number in range({ROWS}))
result = htcondor.Schedd().submit(htcondor.Submit({NOOP}), itemdata=items)
print(result.cluster(), result.num_procs())"""
    cluster, size = map(int, pool.out(sys.executable, "-c", program).split())
    assert size == ROWS
    assert [job["Args"] for job in client.wait(cluster, attributes=["Args"])] == NAMES


def test_a_bad_row_is_named_to_whoever_waits(pool, client):
    items = [{"name": "x", "memory": "1" if number < ROWS - 1 else "lots of it"} for number in range(ROWS)]
    cluster = client.submit(NOOP | {"request_memory": "$(memory)"}, items=items)
    assert cluster.size == ROWS
    with pytest.raises(JobHeld, match=rf"job {cluster.id}\.{ROWS - 1}: .*memory = lots of it"):
        client.wait(cluster)
    assert pool.out("condor_q", "-factory", cluster.id).split()[-1] == "Held"
    assert "lots of it" in pool.run("condor_q").stderr
    assert "lots of it" in pool.run("roost", "why", cluster.id, check=False).stdout
    pool.run("condor_rm", cluster.id)
    assert pool.out("condor_q", "-factory", cluster.id, "-af", "ClusterId") == ""


def test_spooled_jobs_take_turns_and_give_their_outputs(pool):
    for number in range(3):
        pool.write(f"in{number}", f"text {number}")
    text = "executable = /bin/cat\ninput = in$(Process)\noutput = out$(Process)\nmax_materialize = 1\nqueue 3"
    cluster = pool.submit(text, "-spool")
    pool.wait_for(lambda: pool.query(cluster, "JobStatus").split() == ["4"] * 3, "all to complete")
    pool.run("condor_transfer_data", cluster)
    assert [pool.read(f"out{number}") for number in range(3)] == ["text 0", "text 1", "text 2"]


@pytest.mark.parametrize("commands", ["max_materialize = 1", "log_xml = true"])
@pytest.mark.parametrize("is_log_kept", [True, False])
def test_a_spooled_job_has_one_submit_event(pool, tmp_path, commands, is_log_kept):
    log = tmp_path / "job.log"
    cluster = pool.submit(f"executable = /bin/true\nlog = {log}\n{commands}\nqueue 3", "-spool")
    pool.wait_for(lambda: pool.query(cluster, "JobStatus").split() == ["4"] * 3, "all to complete")
    if not is_log_kept:  # As on another machine.
        log.unlink()
    pool.run("condor_transfer_data", cluster)
    events = htcondor2.JobEventLog(str(log)).events(0)
    assert [event.proc for event in events if event.type == htcondor2.JobEventType.SUBMIT] == [0, 1, 2]
    assert log.read_text().count("Job submitted from") == (0 if "xml" in commands else 3)
