"""Each event is in its log exactly once: the schedd's core and its log writer, on real files."""

import errno
import os
import random
import shutil

import pytest
from schedd_harness import ADA, ScheddHarness, job_id

from roost.daemons.schedd import effects
from roost.daemons.schedd.effects import LogAppend, LogsWritten, WriteLogs
from roost.daemons.schedd.files import user_log_writer
from roost.daemons.schedd.storage import user_log_backlog
from roost.daemons.schedd.storage.records import Commit, LogPosition
from roost.protocol.core import Received
from roost.protocol.messages import claims, requests

FOREIGN = b"008 (000.000.000) 2027-01-15 08:00:00 another writer\n...\n"


class FileBench(ScheddHarness):
    """Its clock stands still unless a test waits, so each hold of a job has the same text."""

    def write_logs(self, action):
        return LogsWritten(action.owner, *user_log_writer.write_logs(None, [action.appends]))

    def tell(self, action, job="1.0"):
        self.step(Received(ADA, requests.Act(action, requests.Selection([job_id(job)]))))
        self.sent.clear()

    def last_write(self):
        return next(action for action in reversed(self.actions) if isinstance(action, WriteLogs))

    def commits(self):
        return sum(isinstance(action, Commit) for action in self.actions)


@pytest.fixture(autouse=True)
def no_sync(monkeypatch):
    monkeypatch.setattr(user_log_writer, "sync_paths", lambda paths: {})


def codes(log):
    *events, rest = log.read_bytes().replace(FOREIGN, b"").decode().split("\n...\n")
    assert not rest
    return [event[:3] for event in events]


def append(log, data):
    with log.open("ab") as file:
        file.write(data)


def replace_with_copy(log):
    os.replace(shutil.copy(log, f"{log}.new"), log)


def test_a_log_that_fails_costs_the_others_nothing(tmp_path):
    harness, log = FileBench(), tmp_path / "log"
    harness.submit(UserLog=str(log))
    (tmp_path / "gone").touch()
    harness.submit(UserLog=str(tmp_path / "gone" / "log"))
    harness.actions.clear()
    for action in ["hold", "release"] * 10:
        harness.tell(action)
    assert codes(log) == ["000", *["012", "013"] * 10]
    writes = [action.appends for action in harness.actions if isinstance(action, WriteLogs)]
    assert [(list(each), each[str(log)].uncertain) for each in writes] == [([str(log)], False)] * 20
    assert harness.commits() == 20
    (tmp_path / "gone").unlink()
    harness.wait(3)
    assert codes(tmp_path / "gone" / "log") == ["000", "012"]
    assert harness.store.load().batches == []


def test_another_writer_costs_no_commit(tmp_path):
    harness, log = FileBench(), tmp_path / "log"
    harness.submit(UserLog=str(log))
    append(log, FOREIGN)
    before = harness.commits()
    harness.tell("hold")
    assert (codes(log), harness.commits()) == (["000", "012"], before + 1)


CHANGES = {
    "nothing": lambda log: None,
    "another writer": lambda log: append(log, FOREIGN),
    "truncation": lambda log: log.write_bytes(b""),
    "deletion": lambda log: log.unlink(),
    "a copy": replace_with_copy,
}


@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize("after", CHANGES)
@pytest.mark.parametrize("before", CHANGES)
def test_a_crash_around_a_write_leaves_the_event_there_once(tmp_path, before, after, written):
    harness, log = FileBench(), tmp_path / "log"
    harness.submit(UserLog=str(log))
    for action in ("hold", "release"):
        harness.tell(action)
    CHANGES[before](log)
    harness.writes_logs = False
    harness.tell("hold")
    while written and (answer := harness.write_logs(harness.last_write())).results[str(log)].relocated:
        harness.step(answer)
    log.touch()
    CHANGES[after](log)
    harness.writes_logs = True
    harness.restart()
    is_emptied = {before, after} & {"truncation", "deletion"}
    assert codes(log) == (["012"] if is_emptied else ["000", "012", "013", "012"])


@pytest.mark.parametrize("seed", range(60))
def test_identical_events_survive_crashes_and_failures(tmp_path, monkeypatch, seed):
    dice, harness, log = random.Random(seed), FileBench(), tmp_path / "log"
    log.write_bytes(FOREIGN * dice.randrange(2))
    harness.submit(UserLog=str(log), JobStatus=5)
    expected, append_whole = codes(log), user_log_writer.append_whole

    def cut_short(descriptor, data):
        append_whole(descriptor, data[: dice.choice((0, len(data), dice.randrange(len(data))))])
        raise OSError(errno.EIO, "Input/output error")

    for _ in range(30):
        is_held = harness.job()["JobStatus"] == 5
        with monkeypatch.context() as patch:
            if fails := dice.random() < 0.4:
                patch.setattr(user_log_writer, "append_whole", cut_short)
            harness.tell("release" if is_held else "hold")
        expected.append("013" if is_held else "012")
        if is_held and fails and harness.job()["JobStatus"] == 5:  # The failure has held it again.
            expected.append("012")
        if log.read_bytes().endswith(b"\n...\n") and dice.random() < 0.3:
            append(log, FOREIGN)
        if dice.random() < 0.3:
            harness.restart()
    harness.wait(5)
    assert codes(log) == expected
    assert harness.store.load().batches == []


def test_a_write_whose_sync_fails_is_not_repeated(tmp_path, monkeypatch):
    harness, log = FileBench(), tmp_path / "log"
    harness.submit(UserLog=str(log))
    with monkeypatch.context() as patch:
        patch.setattr(
            user_log_writer, "sync_paths", lambda _: {str(log): OSError(errno.EIO, "Input/output error")}
        )
        harness.tell("hold")
    assert harness.store.load().batches
    harness.wait(5)
    assert (codes(log), harness.store.load().batches) == (["000", "012"], [])


def test_a_failing_log_keeps_its_latest_events_for_a_day(tmp_path, monkeypatch):
    monkeypatch.setattr(user_log_backlog, "MAX_FAILED_EVENTS", 3)
    harness = FileBench()
    harness.submit(UserLog=str(tmp_path))
    harness.tell("release")
    harness.tell("remove")
    harness.wait(1)
    stored = [
        text[:3] for batch in harness.store.load().batches for text in next(iter(batch.events.values()))
    ]
    assert stored == ["013", "012", "009"]
    harness.wait(1.2 * user_log_backlog.RETRY_TIMEOUT_S)
    assert harness.store.load().batches == []


HELD, RELEASED, OTHER = (
    "012 (001.000.000) a\n...\n",
    "013 (001.000.000) a\n...\n",
    "012 (002.000.000) a\n...\n",
)
FORMAT_1 = {
    "unwritten": ("", [HELD], HELD),
    "written": (HELD + OTHER, [HELD], HELD + OTHER),
    "written in part": (HELD + RELEASED[:9], [HELD, RELEASED], HELD + RELEASED),
    "the same as an earlier one": (HELD + RELEASED, [HELD], HELD + RELEASED + HELD),
}


@pytest.mark.parametrize(("before", "events", "after"), FORMAT_1.values(), ids=FORMAT_1)
def test_events_from_a_store_without_positions(tmp_path, before, events, after):
    (log := tmp_path / "log").write_text(before)
    user_log_writer.write_logs(None, [{str(log): LogAppend(events, None, uncertain=True)}])
    assert log.read_text() == after


def test_a_log_that_the_schedd_has_not_seen_is_not_searched(tmp_path):
    (log := tmp_path / "log").write_text(OTHER + HELD)
    (results,) = user_log_writer.write_logs(None, [{str(log): LogAppend([HELD], uncertain=True)}])
    result = results[str(log)]
    assert (result.relocated, result.position) == (True, LogPosition(log.stat().st_ino, len(OTHER + HELD)))


def test_events_that_a_crash_may_have_cut_off_are_written_again():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.writes_logs = False
    harness.exit(run)
    harness.writes_logs = True
    harness.restart()
    appends = [
        action.appends["/w/log"] for action in harness.actions if isinstance(action, effects.WriteLogs)
    ]
    assert [append.events[-1][:3] for append in appends if append.uncertain] == ["005"]
    harness.wait(1)
    harness.restart()
    assert harness.events() == "000 001 005"


@pytest.mark.parametrize("restarts", [False, True])
def test_events_that_a_full_disk_refused_come_later_and_in_order(restarts):
    harness = ScheddHarness()
    harness.submit()
    run = harness.match()
    harness.log_problem = "No space left on device"
    harness.say("a", claims.RunStarted(run, harness.now.pool))
    harness.wait(30)
    harness.exit(run)
    if restarts:
        harness.restart()
    harness.log_problem = ""
    harness.wait(30)
    assert harness.events() == "000 001 005"
    assert harness.store.load().batches == []
