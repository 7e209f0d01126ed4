"""`roost report` and `roost rerun` on one real pool."""

import json

import pytest

from roost.client import Client, UserError

SWEEP = """
    executable = try.sh
    arguments = $(sample) $(mode) $$([ProcId + 10])
    mode = strict
    output = $(sample).$(Process).out
    request_memory = 300
    environment = "KEPT=1"
    requirements = Machine != "elsewhere"
    +AssignedSample = "$(sample)"
    queue sample in (good, bad, fine, worse)
"""
SCRIPT = '#!/bin/sh\necho "$@" $KEPT $ADDED\ncase $1$2 in badstrict|worsestrict) exit 3; esac\n'


@pytest.fixture(scope="module")
def pool(start_module_pool):
    pool = start_module_pool()
    pool.write("try.sh", SCRIPT)
    return pool


@pytest.fixture(scope="module")
def client(pool):
    with Client(pool.dir) as client:
        yield client


@pytest.fixture
def sweep(pool, client):
    pool.write("sweep.sub", SWEEP)
    client.wait(cluster := client.submit("sweep.sub", folder=pool.work))
    return cluster.id


def test_only_the_failed_jobs_run_again_with_their_own_rows_and_only_once(pool, client, sweep):
    said = pool.out("roost", "rerun", sweep, "mode=lax", "environment=ADDED=$(sample)")
    assert said == f"Running {sweep}.1 and {sweep}.3 again.\n2 job(s) submitted to cluster {sweep + 1}."
    jobs = client.wait(sweep + 1)
    assert [(job["RerunOf"], job["AssignedSample"], job["NumJobStarts"], job.succeeded) for job in jobs] == [
        (f"{sweep}.1", "bad", 1, True),
        (f"{sweep}.3", "worse", 1, True),
    ]
    outputs = [pool.read(name).strip() for name in ("good.0.out", "bad.1.out", "worse.3.out")]
    assert outputs == ["good strict 10 1", "bad lax 11 1 bad", "worse lax 13 1 worse"]
    again = client.rerun(sweep)
    assert (len(again), again.warnings) == (
        0,
        ("Left out 2 jobs: a rerun is already queued, or has succeeded.",),
    )


def test_a_rerun_is_queued_as_its_job_was_with_no_trace_of_the_run(pool, client, sweep):
    held = {"hold": True, "request_memory": "1GB", "request_cpus": 2}
    lines = "".join(f"{name} = {value}\n" for name, value in held.items())
    fresh = client.submit(SWEEP.replace("queue", f"{lines}queue"), folder=pool.work)
    (pool.work / "sweep.sub").unlink()
    rerun = client.rerun(sweep, held)
    (first,), (second,) = client.query(f"{fresh.id}.1"), client.query(f"{rerun.id}.0")
    client.remove([fresh, rerun])

    differing = {name for name in {*first, *second} if first.ad.get(name) != second.ad.get(name)}
    assert differing - {"QDate", "EnteredCurrentStatus", "DiskUsage", "ImageSize"} == {
        *("ClusterId", "ProcId", "GlobalJobId", "TotalSubmitProcs", "RerunOf", "JobSubmitFile", "Args"),
        "Requirements",
    }
    requirements = [str(job.ad["Requirements"]).translate({40: "", 41: ""}) for job in (first, second)]
    assert requirements[0] == requirements[1]


def test_a_removed_spooled_job_is_spooled_again(pool, client):
    commands = {"executable": "try.sh", "arguments": "x", "output": "spooled.out", "requirements": "false"}
    client.remove(cluster := client.submit(commands, folder=pool.work, spool=True))
    client.wait(
        rerun := client.rerun(cluster, {"requirements": "true", "arguments": "y $(Process)"}), until=4
    )
    assert not pool.read("spooled.out")
    client.retrieve(rerun)
    client.remove(rerun)
    assert pool.read("spooled.out") == "y 0\n"
    assert not client.rerun(rerun)


@pytest.mark.parametrize(
    ("commands", "problem"),
    [
        ({"argumnets": 1}, "Did you mean arguments?"),
        ({"request_memory": "2 2"}, "No job was queued again."),
        ({"queue": 3}, "cannot be changed"),
        ({"executable": "absent"}, "absent"),
        ({"mode": "lax"}, "sweep.sub now gives job .* another Args"),
    ],
)
def test_a_change_that_cannot_be_made_queues_nothing(pool, client, sweep, commands, problem):
    pool.write("sweep.sub", SWEEP.replace("good, bad", "bad, good"))
    with pytest.raises(UserError, match=problem):
        client.rerun(sweep, commands)
    assert not client.query(where="JobStatus <= 2")


def test_the_pool_and_its_printed_history_give_the_same_report(pool, client, sweep):
    pool.write("history.txt", pool.out("condor_history", "-long", sweep))
    live, saved = (json.loads(pool.out("roost", "report", "--json", what)) for what in (sweep, "history.txt"))
    assert live["total"] == saved["total"]
    assert [live["total"][name] for name in ("jobs", "failed", "memory_requested_mib")] in (
        [4, 2, 300],
        [4, 2, None],
    )
    assert str(client.report(sweep)) == pool.out("roost", "report", sweep)

    pool.run("roost", "report", sweep, "--html", "report.html")
    assert "Disk used <small>" in pool.read("report.html")
    assert "No job of cluster 999 ended" in pool.run("roost", "report", 999, check=False).stderr
