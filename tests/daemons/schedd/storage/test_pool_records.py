"""The pool's event log and the history files: rotation, and what a shared pool keeps out of them."""

from roost.classads import ClassAd
from roost.config import Config
from roost.config.log_format import LogFormat
from roost.daemons.schedd.effects import LogAppend, LogRotation
from roost.daemons.schedd.files.user_log_writer import write_logs
from roost.daemons.schedd.storage.history_files import write_history_files
from roost.daemons.schedd.storage.log_settings import LogSettings
from roost.daemons.schedd.storage.records import (
    ClusterRecord,
    Commit,
    HistoryTransfer,
    JobRecord,
    LogPosition,
)
from roost.jobs.events import Code, JobEvent, format_event
from roost.protocol.messages.common import JobId

JOB = {"Cmd": "/bin/true", "Environment": "TOKEN=secret"}
FIRST, SECOND = (format_event(JobEvent(Code.JOB_UNSUSPENDED, n, 0, 0, {}), LogFormat("json")) for n in (1, 2))


def test_a_crash_around_a_rotation_repeats_no_event(tmp_path):
    path = tmp_path / "events"

    def write(event, position, **flags):
        append = LogAppend([event], position, rotation=LogRotation(10, [".old"]), **flags)
        return write_logs(None, [{str(path): append}])[0][str(path)]

    moved = write(SECOND, write(FIRST, LogPosition()).position)
    assert moved.relocated
    assert path.read_text() == FIRST
    write(SECOND, moved.position, relocated=True)
    write(SECOND, moved.position, uncertain=True)
    assert (path.read_text(), (tmp_path / "events.old").read_text()) == (SECOND, FIRST)


def test_a_shared_pool_records_no_environment(tmp_path):
    config = Config.from_text(f"SHARED_POOL = true\nPER_JOB_HISTORY_DIR = {tmp_path}")
    commit = Commit(departures=[HistoryTransfer(JobId(3, 1), "ada", True, JobRecord({"ProcId": 1}))])
    write_history_files(config, commit, lambda _: ClusterRecord("ada", "host", 2, JOB))
    assert (tmp_path / "history.3.1").read_text() == 'Cmd = "/bin/true"\nProcId = 1\n'
    assert "Environment" not in LogSettings.from_config(config).for_pool_log(ClassAd(JOB))
