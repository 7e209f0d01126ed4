"""What a released format holds opens whole. A file in stores/ is never edited: a new format adds one."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from schedd_harness import ScheddHarness, job_id, queued

from roost.base.errors import UserError
from roost.daemons.schedd.storage import store
from roost.daemons.schedd.storage.records import ClusterRecord, Commit, HistoryTransfer, JobRecord
from roost.daemons.schedd.storage.store import FORMAT_VERSION, QueueStore
from roost.daemons.schedd.storage.usage_tables import UsageTables
from roost.protocol.messages import requests
from roost.protocol.messages.claims import StartRun
from roost.protocol.messages.common import JobId, RunId
from roost.protocol.messages.usage import QueryUsage


def stored(folder, name):
    with closing(sqlite3.connect(path := folder / "queue.sqlite")) as db:
        db.executescript(Path(__file__).with_name("stores").joinpath(f"{name}.sql").read_text())
    return path


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_queue_and_history_open_whole(tmp_path, version):
    harness = ScheddHarness("QUEUES = day", stored(tmp_path, f"format-{version}"))

    assert harness.events() == "012 022"
    finished = harness.ask(requests.Explain(job_id("1.0")))
    assert (finished.in_queue, finished.ad["Note"], finished.attempts[0].stderr_tail) == (
        False,
        "finished",
        "oops",
    )
    assert harness.ask(requests.QueryQueues()).queues[0].paused
    assert harness.ask(requests.NewClusters()).first == 4

    harness.connect("a", run := RunId(2, 0, 1))
    harness.exit(run)
    assert [harness.job("2.0")[name] for name in ("JobStatus", "NumJobStarts", "Note")] == [4, 1, "running"]

    epochs = harness.ask(requests.QueryHistory(requests.Selection(), epoch_types=["EPOCH"]))
    assert [ads.id for ads in epochs.clusters] == ([2] if version == 1 else [2, 1])

    ((user, totals),) = harness.ask(QueryUsage(["user"])).rows
    assert (user, totals.jobs, totals.failed) == (("ada",), 2, 1)

    assert harness.job("3.0")["JobStatus"] == 5
    harness.act("remove", "3.0")
    assert harness.job("3.1").evaluate("Twice", 0) == 2
    assert queued(harness) == ["3.1"]
    harness.restart()
    for job in ("3.1", "3.2"):
        harness.act("remove", job)
    assert "Materialized 3 jobs from 0 items.\tComplete" in harness.log[-1]


def test_a_stored_recipe_and_an_unfinished_request_go_on(tmp_path):
    """1 is a factory of five rows, with two jobs made. The hold of 2 has reached one of its three jobs."""
    harness = ScheddHarness(path=stored(tmp_path, "format-2-unfinished"))
    assert [harness.job(f"2.{proc}")["JobStatus"] for proc in range(3)] == [5, 5, 5]
    for proc, word in enumerate("abcde"):
        assert harness.job(f"1.{proc}")["Args"] == f"{word} red"
        harness.act("remove", f"1.{proc}")


@pytest.mark.parametrize("restarts", [0, 1])
@pytest.mark.parametrize("procs_at_node", [(), (1,), (1, 2), (1, 2, 3)])
def test_runs_that_were_sent_ahead_each_run_once(tmp_path, procs_at_node, restarts):
    """1.0 is done and 1.1 runs. 1.2, 1.3 and 1.4, since held, wait behind it. 1.5 was never sent."""
    harness = ScheddHarness(path=stored(tmp_path, "format-1-sent-ahead"))
    for _ in range(restarts):
        harness.restart()
    runs = [RunId(1, proc, 1) for proc in procs_at_node]
    harness.connect("a", *runs)
    for run in runs:
        harness.exit(run)
    harness.wait(1)
    started, runs = [], [harness.match("b")]
    while runs:
        started.append(runs[0].proc)
        harness.exit(runs[0], node="b")
        runs = [start.run for start in harness.take(StartRun)]

    assert [*procs_at_node, *started] == [1, 2, 3, 5]
    for job in map(harness.job, ("1.2", "1.3", "1.5")):
        assert [job[name] for name in ("JobStatus", "NumJobStarts", "JobRunCount")] == [4, 1, 1]
    assert [harness.job("1.4").get(name, 0) for name in ("JobStatus", "NumJobStarts")] == [5, 0]


def test_an_upgrade_that_is_interrupted_counts_each_old_job_once(tmp_path, monkeypatch):
    path, add, calls = stored(tmp_path, "format-1"), UsageTables.add, []
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("INSERT INTO history SELECT NULL, id, owner, succeeded, record FROM history;" * 2)

    def stop_at_the_third_call(tables, jobs):
        add(tables, jobs)
        calls.append(tables)
        if len(calls) == 3:
            tables._db.close()

    monkeypatch.setattr(store, "COUNTING_BATCH_SIZE", 1)
    monkeypatch.setattr(UsageTables, "add", stop_at_the_third_call)
    with pytest.raises(UserError):
        QueueStore(str(path), 10)
    assert QueueStore(str(path), 10).usage.page(QueryUsage([])).rows[0][1].jobs == 4


def test_trimming_a_full_history_takes_the_same_work_however_long_it_is():
    def departures(clusters):
        return Commit(departures=[HistoryTransfer(JobId(n, 0), "ada", True, JobRecord({})) for n in clusters])

    def steps_with(length):
        store, steps = QueueStore(":memory:", length), []
        store.commit(departures(range(length)))
        store._db.set_progress_handler(lambda: steps.append(1), 1)
        store.commit(departures([length]))
        return len(steps)

    assert steps_with(1000) == steps_with(10) > 0


@pytest.mark.parametrize("content", [b"some text\n" * 100, b"SQLite format 3\0" + bytes(1000)])
def test_a_damaged_store_is_named_and_left_as_it_is(tmp_path, content):
    (path := tmp_path / "queue.sqlite").write_bytes(content)
    with pytest.raises(UserError, match=r"queue\.sqlite cannot be used: .*not .* database"):
        QueueStore(str(path), 10)
    assert path.read_bytes() == content


def test_a_frozen_file_stands_still_while_commits_go_on(tmp_path):
    def commit(first):
        for number in range(first, first + 20):  # Together, far more than SQLite would leave in its log.
            store.commit(Commit(jobs=[(JobId(1, number), JobRecord({"Note": "x" * 400_000}))]))

    with closing(QueueStore(str(path := tmp_path / "queue"), 10)) as store:
        store.commit(Commit(clusters=[(1, ClusterRecord("ada", "host", 40, {}))]))
        commit(0)
        store.freeze_file(True)
        commit(20)
        shutil.copy(path, tmp_path / "copy")
        store.freeze_file(False)
        assert len(list(store.load().jobs)) == 40
    with closing(QueueStore(str(tmp_path / "copy"), 10)) as copy:
        assert len(list(copy.load().jobs)) == 20
