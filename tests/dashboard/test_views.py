"""What the dashboard makes of real pools."""

import os
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from dashboards import dashboard_of
from shared_pools import shared_pool

from roost.client.jobs.ids import job_id
from roost.client.pool import Pool
from roost.config import load
from roost.dashboard import dags, jobs, output, users
from roost.dashboard.snapshot import SnapshotReader
from roost.dashboard.windows import Windows
from roost.protocol.messages.common import JobId
from roost.protocol.messages.usage import UsageOverTime, UsageStep

SETTINGS = """
    TIMEZONE = Europe/Paris
    QUEUES = day, night
    QUEUE_night_RUN_WINDOW = Mon-Fri 20:00-24:00
"""
OFFICE = (
    "START = Owner =!= undefined && !(ClockDay >= 1 && ClockDay <= 5 && ClockMin >= 540 && ClockMin < 1020)"
)


@pytest.fixture
def connect():
    clients = []
    yield lambda pool: clients.append(Pool(load(str(pool.dir / "condor_config")))) or clients[-1]
    for client in clients:
        client.close()


def progress(snapshot):
    return {batch.name: (batch.total, batch.counts) for batch in snapshot.batches}


def test_batches_and_dags_are_counted_and_explained(pool, connect):
    client, reader = connect(pool), SnapshotReader()
    pool.write("exit.sh", "#!/bin/sh\nexit $1\n")
    pool.write("node.sub", "executable = exit.sh\narguments = $(code)\nqueue\n")
    codes = {"a": 0, "b": 1, "c": 0}
    nodes = "".join(f'JOB {name} node.sub\nVARS {name} code="{code}"\n' for name, code in codes.items())
    pool.write("flow.dag", nodes + "PARENT a CHILD b\nPARENT b CHILD c\n")
    pool.run("condor_submit_dag", "-batch-name", "flow", "flow.dag")
    mixed = pool.submit("executable = exit.sh\narguments = $(code)\nqueue code in (0, 3, 0)")
    pool.wait_until_empty()
    big = pool.submit("executable = exit.sh\nbatch_name = big\nrequest_cpus = 99\nmax_idle = 2\nqueue 5")
    busy = pool.submit("executable = /bin/sleep\narguments = 600\nrequest_cpus = 3\nqueue 2")
    pool.wait_for(lambda: any(slot.job for slot in reader.read(client).nodes[0].slots), "a job on a slot")

    snapshot = reader.read(client)
    assert progress(snapshot) == {
        "sleep": (2, {"running": 1, "idle": 1}),
        "big": (5, {"idle": 2, "waiting": 3}),
        "exit.sh": (3, {"done": 2, "failed": 1}),
        "flow": (3, {"done": 1, "failed": 1, "skipped": 1}),
    }
    assert snapshot.jobs == {"running": 1, "idle": 3}
    assert [(slot.job, slot.cpus) for slot in snapshot.nodes[0].slots if slot.job] == [(f"{busy}.0", 3)]
    assert sorted(run[-1] for run in snapshot.runs) == ["done"] * 3 + ["failed"] * 2

    ((stuck, reason),) = jobs.reasons(client, reader.batches).items()
    assert (stuck, reason.needs_help, "99" in reason.text) == (big, True, True)
    rows = jobs.batch_page(client, reader.batches, mixed).jobs
    assert [(row.state, row.note) for row in rows] == [("failed", "exit 3"), ("done", ""), ("done", "")]


def test_a_dag_is_drawn_from_its_files_or_else_from_its_jobs(pool, connect):
    client = connect(pool)
    pool.submit("executable = /bin/true\nqueue")
    pool.write("exit.sh", "#!/bin/sh\nexit $1\n")
    pool.write("node.sub", "executable = exit.sh\narguments = $(code:0)\nhold = $(held:false)\nqueue\n")
    nodes = "".join(f"JOB {name} node.sub\n" for name in ("top", "bad", "held", "never", "later"))
    rest = """
        VARS bad code="1"
        VARS held held="true"
        PARENT top CHILD bad held
        PARENT bad CHILD never
        PARENT held CHILD later
    """
    pool.write("flow.dag", nodes + rest)
    pool.run("condor_submit_dag", "flow.dag")

    def boxes():
        view = dags.dag_view(client, 2)
        return view and {box.label: (box.column, *box.counts) for box in view.drawing.boxes}

    submitted = {"top": (0, "done"), "bad": (1, "failed"), "held": (1, "held")}
    whole = submitted | {"never": (2, "skipped"), "later": (2, "waiting")}
    pool.wait_for(lambda: boxes() == whole, "the DAG to get stuck")
    (bad,) = [box.job for box in dags.dag_view(client, 2).drawing.boxes if box.label == "bad"]
    page = jobs.job_page(client, job_id(bad))
    assert (page.job.name, page.started) == ("bad", page.attempts[0]["started"])

    (pool.work / "flow.dag").unlink()
    assert boxes() == submitted
    assert "cannot read" in dags.dag_view(client, 2).note
    assert dags.dag_view(client, job_id(bad).cluster) == dags.dag_view(client, 2)
    assert dags.dag_view(client, 1) is None


def test_the_usage_chart_adds_up_the_smaller_users(monkeypatch):
    monkeypatch.setattr("roost.dashboard.users.MAX_USERS_CHARTED", 1)
    hours = [(0, "ada", 1), (0, "bob", 2), (0, "cy", 3), (3600, "bob", 2)]
    usage = UsageOverTime(3600, [UsageStep(start, user, 3600 * used, 0) for start, user, used in hours])
    pool = SimpleNamespace(clock=lambda: SimpleNamespace(now=7200), usage_over_time=lambda _: usage)
    assert [(each.user, each.steps) for each in users.usage_chart(pool, 1).series] == [
        ("bob", [(0, 2, 0), (3600, 2, 0)]),
        (None, [(0, 4, 0)]),
    ]


def test_a_bad_node_is_marked_and_its_failed_runs_are_drawn(start_pool, connect):
    pool = start_pool(nodes={"good": 'STARTER_JOB_ENVIRONMENT = "OK=yes"', "bad": ""})
    client, reader = connect(pool), SnapshotReader()
    pool.write("job.sh", '#!/bin/sh\n[ "$OK" ] || exit 127\n[ $1 != 59 ] || sleep 600\n')
    cluster = pool.submit(
        "executable = job.sh\narguments = $(Process)\non_exit_remove = ExitCode == 0\nqueue 60"
    )

    def settled():
        snapshot = reader.read(client)
        runs = [(run[2].partition("@")[2], run[-1]) for run in snapshot.runs]
        return runs.count(("good", "done")) == 59 and snapshot.totals["avoided"] and (snapshot, runs)

    snapshot, runs = pool.wait_for(settled, "the bad node to be avoided")
    marks = {node.name: [mark.cluster for mark in node.avoided] for node in snapshot.nodes}
    assert marks == {"bad": [cluster], "good": []}
    assert set(runs) == {("good", "done"), ("bad", "failed")}


def test_a_snapshot_is_bounded_and_says_what_it_omits(pool, connect, monkeypatch):
    for limit, value in [
        ("timeline.MAX_ENDED_JOBS", 5),
        ("timeline.FIRST_PAGE_JOBS", 2),
        ("snapshot.MAX_BATCHES", 1),
    ]:
        monkeypatch.setattr(f"roost.dashboard.{limit}", value)
    client, reader = connect(pool), SnapshotReader()
    for count, unseen, batches in [(1, 0, 1), (3, 0, 2), (8, 3, 1)]:
        pool.submit(f"executable = /bin/true\nqueue {count}")
        pool.wait_until_empty()
        snapshot = reader.read(client)
        assert [(batch.counts, batch.unseen) for batch in snapshot.batches] == [({"done": count}, unseen)]
        assert (snapshot.totals["batches"], snapshot.has_older_runs) == (batches, bool(unseen))
    assert len(snapshot.runs) == 5


def test_the_week_follows_the_pools_clock_across_a_change_to_summer_time(start_pool, connect):
    pool = start_pool(SETTINGS, {"one": OFFICE, "two": OFFICE, "server": ""})
    pool.run("roost", "clock", "set", "2027-03-26 12:00")
    week = Windows().week(connect(pool))

    def hours(row):
        zone = ZoneInfo("Europe/Paris")
        return [
            " to ".join(f"{datetime.fromtimestamp(end, zone):%a %H:%M}" for end in span) for span in row.spans
        ]

    assert [row.names for row in week.rows] == [["day"], ["night"], ["one", "two"]]
    assert week.midnights[3] - week.midnights[2] == 23 * 3600
    assert hours(week.rows[0]) == ["Fri 00:00 to Fri 00:00"]
    assert hours(week.rows[1])[:2] == ["Fri 20:00 to Sat 00:00", "Mon 20:00 to Tue 00:00"]
    assert hours(week.rows[2])[:2] == ["Fri 00:00 to Fri 09:00", "Fri 17:00 to Mon 09:00"]


def test_a_node_is_closed_only_if_it_is_to_every_job(start_pool, connect):
    pool = start_pool(
        nodes={"choosy": "START = IsShort =?= true", "open": "", "shut": "START = ClockMin < 0"}
    )
    assert [node.closed for node in SnapshotReader().read(connect(pool)).nodes] == [False, False, True]


def test_an_edited_ad_does_not_show_another_file(pool, connect):
    client = connect(pool)
    os.utime(pool.write("diary", "private"), (1, 1))
    pool.run("roost", "clock", "advance", "3d")
    text = "executable = /bin/echo\narguments = hi\noutput = out\non_exit_hold = true\nqueue"
    job = JobId(pool.submit(text, "environment=KEY=hush"), 0)
    pool.wait_for_status(job.cluster, 5)
    assert output.streams(client, job)[0].text == "hi\n"
    assert "hush" not in str(jobs.job_page(client, job))
    pool.run("condor_qedit", job.cluster, "Out", '"diary"')
    shown = output.streams(client, job)[0]
    assert (shown.text, "not written during" in shown.note) == ("", True)


def test_only_the_owners_dashboard_shows_a_finished_jobs_files():
    with shared_pool() as pool:
        pool.add_node("worker")
        pool.work.chmod(0o755)
        job = pool.alice.submit("echo mine")
        pool.wait_until_gone(job)
        account = {"user": pool.alice.account.pw_uid, "group": pool.alice.account.pw_gid, "extra_groups": []}
        with dashboard_of(pool, **account) as alices, dashboard_of(pool) as roots:
            assert alices.get(f"job/{job}/output")[0]["text"] == "mine\n"
            withheld = roots.get(f"job/{job}/output")[0]
            assert (withheld["text"], "owner" in withheld["note"]) == ("", True)


def test_a_dag_that_stays_in_the_queue_counts_only_its_nodes(pool, connect):
    pool.write("one.dag", "JOB a {\nexecutable = /bin/true\n}\n")
    pool.run("condor_submit_dag", "-batch-name", "kept", "-append", "leave_in_queue = true", "one.dag")
    pool.wait_for_status(1, 4)
    assert progress(SnapshotReader().read(connect(pool))) == {"kept": (1, {"done": 1})}
