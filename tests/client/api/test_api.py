"""The blocking API, on real pools."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from pools import is_alive

import roost.client
from roost.classads import parse
from roost.client import (
    Client,
    Code,
    EventsMissed,
    JobHeld,
    JobId,
    NoPool,
    Status,
    TemporaryPool,
    UserError,
    WaitTimeout,
)
from roost.client.admin.personal_pool import PersonalPool

NODES = {"alder": {"NUM_CPUS": 4, "MEMORY": 2048, "+Site": "north"}, "birch": "NUM_CPUS = 4\nMEMORY = 1024"}
TRUE = {"executable": "/bin/true"}
SLEEP = {"executable": "/bin/sleep", "arguments": "600"}
TIMEOUT_S = 30


def shell(script, **commands):
    return {"executable": "/bin/sh", "arguments": ["-c", script], **commands}


@pytest.fixture(scope="module")
def shared_pool():
    with TemporaryPool(NODES, {"TIMEZONE": "Asia/Tokyo"}) as pool:
        yield pool


@pytest.fixture
def pool(shared_pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield shared_pool
    shared_pool.remove(where="true")
    shared_pool.wait(timeout=TIMEOUT_S, allow_holds=True)


def test_the_package_loads_nothing_until_a_name_is_used():
    script = "import sys, roost.client; print(*(m for m in sys.modules if m.startswith('roost.')))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["roost.client"]
    assert all(getattr(roost.client, name).__name__ == name for name in roost.client.__all__)


def test_lists_and_dicts_reach_the_job_word_for_word(pool):
    words = ['printf "%s|" "$0" "$GREETING"', 'it\'s "two" words']
    description = {"executable": "/bin/sh", "arguments": ["-c", *words], "output": Path("out"), "error": None}
    (job,) = pool.wait(pool.submit(description | {"environment": {"GREETING": "a 'b'"}}))
    assert (job.succeeded, Path("out").read_text()) == (True, "it's \"two\" words|a 'b'|")


def test_a_text_a_file_and_items_are_submitted(pool, tmp_path):
    text = "executable = /bin/echo\narguments = $(Item)\noutput = $(Item).$(Step)\nqueue in (a b)"
    (folder := tmp_path / "elsewhere").mkdir()
    (folder / "job.sub").write_text(text)
    clusters = [
        pool.submit(text),
        pool.submit("job.sub", folder=folder),
        pool.submit(text, items=iter(["c", 4]), count=2),
        pool.submit(folder / "job.sub", items=[{"Item": "e"}]),
    ]
    assert [job.id for job in pool.wait(clusters)] == [job for cluster in clusters for job in cluster]
    assert sorted(os.listdir()) == ["4.0", "4.1", "a.0", "b.0", "c.0", "c.1", "e.0", "elsewhere"]
    assert (folder / "b.0").read_text() == "b\n"


def test_no_items_and_no_ids_mean_no_jobs(pool):
    other = pool.submit(SLEEP)
    assert pool.wait(pool.submit(TRUE, items=[])) == pool.wait([]) == pool.query([]) == pool.remove([]) == []
    assert len(pool.query(other)) == 1


def test_a_dag_runs_in_order(pool):
    step = f"executable = /bin/sh\narguments = \"-c 'echo $(JOB) >> {os.getcwd()}/steps'\"\nqueue\n"
    Path("step.sub").write_text(step)
    Path("two.dag").write_text("JOB B step.sub\nJOB A step.sub\nPARENT A CHILD B\n")
    (dagman,) = pool.wait(pool.submit_dag("two.dag", maxjobs=1), timeout=TIMEOUT_S)
    assert (dagman.succeeded, Path("steps").read_text()) == (True, "A\nB\n")


def test_spooled_outputs_come_on_request(pool):
    Path("in").write_text("hello")
    cluster = pool.submit(shell("cat in > copy", transfer_input_files=["in"]), spool=True)
    pool.wait(cluster, timeout=TIMEOUT_S)
    assert not Path("copy").exists()
    assert (pool.retrieve(cluster), Path("copy").read_text()) == ([cluster[0]], "hello")


def test_each_kind_of_ending_is_told_apart(pool):
    removed = pool.submit(SLEEP)
    ended = [pool.submit(shell("exit 3")), pool.submit(shell("kill -9 $(DOLLAR)$(DOLLAR)"))]
    pool.wait(removed, until=Status.RUNNING)
    pool.remove(removed)
    jobs = pool.wait([removed, *ended], attributes=())
    assert [job.state for job in jobs] == ["removed", "completed: exit code 3", "completed: signal 9"]
    assert [(job.exit_code, job.exit_signal) for job in jobs] == [(None, None), (3, None), (None, 9)]
    assert [job.id for job in pool.history(ended, where="ExitCode == 3")] == [ended[0][0]]


def test_a_wait_covers_jobs_that_a_factory_has_yet_to_make(pool):
    jobs = pool.wait(pool.submit(TRUE | {"max_materialize": 1}, count=5), timeout=TIMEOUT_S)
    assert [job.succeeded for job in jobs] == [True] * 5


def test_a_wait_for_everything_gives_what_it_saw(pool):
    cluster = pool.submit(TRUE | {"hold": True}, count=2)
    assert [job.id for job in pool.wait(until=Status.HELD)] == list(cluster)


def test_a_timeout_says_why_the_jobs_wait(pool):
    cluster = pool.submit(TRUE | {"request_memory": "1 TB"}, count=3)
    with pytest.raises(WaitTimeout, match=r"(?is)3 jobs.*\(3 jobs\)  true  idle.*memory") as caught:
        pool.wait(cluster, timeout=0.05)
    assert isinstance(caught.value, TimeoutError)


def test_why_explains_a_job_that_has_failed(pool):
    (job,) = pool.wait(pool.submit({"executable": "/bin/cat", "arguments": "data.csv", "error": "err"}))
    assert "it did not find data.csv" in pool.why(job)


def test_a_path_may_have_an_equals_sign(pool, tmp_path):
    (tmp_path / "rate=0.1.sub").write_text("executable = /bin/true\nqueue 2\n")
    assert len(pool.wait(pool.submit("rate=0.1.sub"))) == 2


def test_a_hold_ends_a_wait_unless_it_is_expected(pool):
    cluster = pool.submit(shell("exit 1", on_exit_hold=True, on_exit_hold_reason='"bad luck"'))
    with pytest.raises(JobHeld, match="bad luck"):
        pool.wait(cluster)
    assert pool.wait(cluster, until=Status.HELD)[0].hold_reason == "bad luck"
    with pytest.raises(WaitTimeout, match="bad luck"):
        pool.wait(cluster, allow_holds=True, timeout=0)


def test_jobs_are_edited_and_acted_on(pool):
    cluster = pool.submit(SLEEP | {"hold": True}, count=3)
    assert pool.edit(cluster, {"Label": "1 + 1", "Double": parse("2 * ProcId")}, where="ProcId > 0") == [
        cluster[1],
        cluster[-1],
    ]
    (job,) = pool.query(f"{cluster}.2", attributes=["Label", "Double"])
    assert (job["label"], job["Double"], job.get("Missing")) == ("1 + 1", 4, None)
    assert pool.release(job) == [job.id]
    assert pool.hold(cluster.id, where="JobStatus != 5", reason="enough") == [job.id]
    assert pool.hold(job) == []
    assert pool.query(where=parse('regexp("enough", HoldReason)'), limit=5)[0].id == job.id


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pool: pool.remove(), "No jobs were named"),
        (lambda pool: pool.remove("Owner == 1"), "goes in the argument `where`"),
        (lambda pool: pool.query(where="1 +"), "Parse error"),
        (lambda pool: pool.wait(JobId(9999, 1)), "9999.1 is neither in the queue"),
        (lambda pool: pool.submit(TRUE | {"queue": 2}), "count="),
        (lambda pool: pool.submit("missing.sub"), "missing.sub"),
        (lambda pool: pool.act("delete", 1), "delete"),
        (lambda pool: pool.set_clock("teatime"), "teatime"),
        (lambda pool: pool.stop_node("cedar"), "alder, birch"),
    ],
)
def test_a_mistake_is_named(pool, call, message):
    with pytest.raises(UserError, match=message):
        call(pool)


def test_events_come_in_order_until_the_stream_is_closed(pool):
    with pool.events(where="Watched", timeout=TIMEOUT_S) as events:
        pool.submit(TRUE)
        cluster = pool.submit(shell("exit 2") | {"+Watched": True})
        seen = []
        for event in events:
            seen.append((event.cluster, event.code))
            if event.code is Code.JOB_TERMINATED:
                assert event.details["ReturnValue"] == 2
                events.close()
    steps = [(cluster.id, code) for code in (Code.SUBMIT, Code.EXECUTE, Code.JOB_TERMINATED)]
    assert [step for step in seen if step[1] not in (Code.IMAGE_SIZE, Code.FILE_TRANSFER)] == steps


def test_a_stream_reports_a_restart_and_continues(pool):
    with pool.events(timeout=TIMEOUT_S) as events:
        pool.restart("schedd")
        with pytest.raises(EventsMissed):
            next(events)
        cluster = pool.submit(TRUE)
        assert next(events)[:2] == (Code.SUBMIT, cluster.id)


def test_a_wait_sees_what_ended_while_the_schedd_was_dead(pool):
    os.mkfifo("gate")
    cluster = pool.submit(shell(f"cat {os.path.abspath('gate')}; exit 7"))
    (schedd,) = (process for process in PersonalPool(pool.dir).processes() if process.name == "schedd")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(pool.wait, cluster, timeout=TIMEOUT_S)
        with open("gate", "w"):
            os.kill(schedd.pid, signal.SIGKILL)
        assert waiting.result()[0].exit_code == 7


def test_threads_share_a_client(pool):
    together = threading.Barrier(12)

    def run(code):
        together.wait()
        return pool.wait(pool.submit(shell(f"exit {code}")), timeout=TIMEOUT_S)[0].exit_code

    with ThreadPoolExecutor(12) as threads:
        assert list(threads.map(run, range(12))) == list(range(12))


def test_the_clock_moves_in_the_pools_zone(pool):
    assert f"{pool.set_clock(datetime(2040, 3, 1, 9)):%F %H %Z}" == "2040-03-01 09 JST"
    cluster = pool.submit(TRUE | {"start_after": "16:00"})
    assert "16:00" in pool.why(cluster)
    assert pool.advance_clock("3h").hour == 12
    assert pool.advance_clock(timedelta(hours=5)).hour == pool.now().hour == 17
    assert pool.wait(cluster, timeout=TIMEOUT_S)[0].succeeded
    assert pool.set_clock(None).year == datetime.now().year


def test_a_job_moves_on_when_its_node_stops(pool):
    assert [slot["Machine"] for slot in pool.slots(where='Site == "north" && PartitionableSlot')] == ["alder"]
    cluster = pool.submit(SLEEP | {"requirements": "Site isnt undefined", "hold": True})
    with pool.events(cluster, timeout=TIMEOUT_S) as events:
        pool.release(cluster)
        # A job is Running a moment before its program starts, and only a started one is evicted.
        assert next(e for e in events if e.code == Code.EXECUTE).details["SlotName"].endswith("@alder")
        pool.stop_node("alder")
        assert Code.JOB_EVICTED in (event.code for event in events)
    pool.add_node("dogwood", {"NUM_CPUS": 1, "+Site": "south"})
    assert pool.wait(cluster, until=Status.RUNNING, timeout=TIMEOUT_S)[0]["RemoteHost"].endswith("@dogwood")
    pool.start_node("alder")


def test_a_temporary_pool_leaves_nothing(tmp_path):
    (tmp_path / "pool.conf").write_text("NUM_CPUS = 3\n")
    with TemporaryPool(config=tmp_path) as pool, Client(pool.dir) as second:
        assert second.slots()[0]["TotalCpus"] == 3
        second.wait(pool.submit(SLEEP, folder=tmp_path), until=Status.RUNNING)
        pids = [process.pid for process in PersonalPool(pool.dir).processes()]
    assert len(pids) == 6
    assert not any(map(is_alive, pids))
    assert not Path(pool.dir).parent.exists()
    with pytest.raises(NoPool):
        second.query()


def test_a_bad_setting_is_named_and_leaves_nothing():
    pool = TemporaryPool({"alder": {"NUM_CPUS": "many"}})
    with pytest.raises(UserError, match=r"alder\.conf.*NUM_CPUS"):
        pool.start()
    assert not Path(pool.dir).parent.exists()
