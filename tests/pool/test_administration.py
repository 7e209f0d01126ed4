"""What administrators' scripts read and set, through the real commands."""

import json
import os
import stat
import sys

import htcondor2

from roost.classads.formats import read_ads
from roost.jobs.events import Code, LogReader

TRUE = "executable = /bin/true\n"


def codes(path):
    return [event.code for event in LogReader(path).read()]


def refusal(pool, *command):
    done = pool.run(*command, check=False)
    assert done.returncode == 1
    return done.stderr


def test_the_pool_log_has_every_event_once_across_rotations(start_pool):
    pool = start_pool("""
        EVENT_LOG = $(LOG)/events
        EVENT_LOG_FORMAT_OPTIONS = JSON, UTC
        EVENT_LOG_JOB_AD_INFORMATION_ATTRS = Project
        EVENT_LOG_MAX_SIZE = 2000
        EVENT_LOG_MAX_ROTATIONS = 100
        PER_JOB_HISTORY_DIR = $(LOG)
        HISTORY = $(LOG)/all-jobs
    """)
    pool.submit(TRUE + '+Project = "lichen"\nqueue 8')
    pool.wait_until_empty()
    pool.down()
    logs = list(pool.dir.glob("log/events*"))
    events = [event for path in logs for event in LogReader(path).read()]
    assert len(logs) > 1
    for code in (Code.SUBMIT, Code.EXECUTE, Code.JOB_TERMINATED):
        assert sorted(event.proc for event in events if event.code == code) == list(range(8))
    assert {e.details["Project"] for e in events if e.code == Code.JOB_AD_INFORMATION} == {"lichen"}
    (ad,) = read_ads((path := pool.dir / "log/history.1.7").read_text())
    assert (ad["ProcId"], ad["JobStatus"], ad["Project"]) == (7, 4, "lichen")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    copied = pool.out("condor_history", "-file", pool.dir / "log/all-jobs", "-af", "ProcId")
    assert sorted(map(int, copied.split())) == list(range(8))


def test_daemons_advertise_settings_and_clusters_start_at_the_initial_value(start_pool):
    pool = start_pool("""
        Site = "north"
        SCHEDD_ATTRS = Site
        COLLECTOR_ATTRS = Site
        NEGOTIATOR_ATTRS = Site
        STARTD_EXPRS = Site
        PREEMPT_VANILLA = Site == "south"
        SCHEDD_CLUSTER_INITIAL_VALUE = 5000
        CONDOR_Q_DASH_BATCH_IS_DEFAULT = false
    """)
    command = ["condor_status", "-any", "-constraint", 'Site == "north"', "-af", "MyType"]
    pool.wait_for(lambda: len(set(pool.out(*command).split())) == 4, "four kinds of ad")
    assert pool.out("condor_status", "-af:r", "PREEMPT") == 'Site == "south"'
    assert int(pool.submit(TRUE + "hold = true\nqueue")) == 5000
    assert pool.out("condor_q").count("RUN_TIME") == 1
    assert "BATCH_NAME" in pool.out("condor_q", "-batch")


def test_advertised_settings_follow_a_reconfiguration(start_pool):
    lists = "SCHEDD_ATTRS = Site\nCOLLECTOR_ATTRS = Site\nNEGOTIATOR_ATTRS = Site\n"
    pool = start_pool(lists + 'Site = "north"')
    pool.configure(lists + 'Site = "south"')
    pool.run("condor_reconfig")
    command = ["condor_status", "-any", "-constraint", 'Site == "south"', "-af", "MyType"]
    pool.wait_for(lambda: sorted(pool.out(*command).split()) == ["Collector", "Negotiator", "Scheduler"])


def test_infinite_settings_stop_no_daemon(start_pool):
    names = "GROUP_QUOTA_g DEFAULT_PRIO_FACTOR PRIORITY_HALFLIFE MATCH_TIMEOUT SHUTDOWN_FAST_TIMEOUT"
    pool = start_pool("GROUP_NAMES = g\n" + "".join(f'{name} = real("INF")\n' for name in names.split()))
    job = pool.submit(TRUE + "accounting_group = g\nqueue")
    pool.wait_until_empty()
    assert pool.query(job, "ExitCode", tool="condor_history") == "0"
    pool.down()
    assert (pool.dir / "log/master.log").read_text().rstrip().endswith("event=stopped")


def test_a_job_log_in_xml_or_json(start_pool):
    pool = start_pool("DEFAULT_USERLOG_FORMAT_OPTIONS = JSON")
    xml = TRUE + 'log = x\nlog_xml = true\njob_ad_information_attrs = Tag\n+Tag = "t"\nqueue'
    assert pool.run("condor_submit", pool.write("xml.sub", xml)).stderr == ""
    pool.submit(TRUE + "log = j\ndagman_log = nodes\nqueue 2")
    for log, start in (("x", "<c>\n"), ("j", "{\n"), ("nodes", "000 (")):
        assert pool.out("condor_wait", "-wait", "30", log) == "All jobs done."
        assert pool.read(log).startswith(start)
    assert [e.type for e in htcondor2.JobEventLog(str(pool.work / "j")).events(0)].count(5) == 2
    attributes = ["ExitCode", "Tag", "RequestCpus", "CpusProvisioned", "NumJobStarts"]
    assert pool.out("condor_q", "-userlog", "x", "-af", *attributes) == "0 t 1 1 1"


def test_limits_on_submitting_editing_and_releasing(start_pool):
    pool = start_pool("""
        MAX_JOBS_PER_SUBMISSION = 2
        IMMUTABLE_JOB_ATTRS = Project
        PROTECTED_JOB_ATTRS = JobPrio
        SYSTEM_MAX_RELEASES = 1
        PERSONAL_CONDOR_IS_SUPER_USER = false
    """)
    waiting = TRUE + "requirements = false\n"
    job = pool.submit(waiting + "hold = true\nqueue")
    pool.write("many.sub", waiting + "queue 3\n")
    assert "MAX_JOBS_PER_SUBMISSION" in refusal(pool, "condor_submit", "many.sub")
    pool.run("condor_submit", "many.sub", "max_idle=1")
    assert "may not be changed" in refusal(pool, "condor_qedit", job, "project", '"other"')
    assert "super users" in refusal(pool, "condor_prio", "+1", job)
    assert "super users" in refusal(pool, "condor_qedit", job, "NumHolds", "0")
    pool.run("condor_release", f"{job}.0")
    pool.run("condor_hold", f"{job}.0")
    assert "SYSTEM_MAX_RELEASES" in refusal(pool, "condor_release", f"{job}.0")
    assert pool.query(job, "JobStatus") == "5"


def test_a_job_is_skipped_while_its_outputs_are_newer_than_its_inputs(pool):
    script = pool.write("copy.sh", "#!/bin/sh\ncat in > out\n")
    for path in (script, pool.write("in", "first")):
        os.utime(path, (1000, 1000))
    text = (
        "executable = copy.sh\ntransfer_input_files = in\ntransfer_output_files = out\nlog = log\n"
        'transfer_output_remaps = "out = result"\nshould_transfer_files = yes\nskip_if_dataflow = true\nqueue'
    )

    def outcome():
        job = pool.submit(text)
        pool.wait_until_empty()
        return pool.query(job, "DataflowJobSkipped", "NumJobStarts", "ExitCode", tool="condor_history")

    assert pool.run("condor_submit", "-dry-run", "-", pool.write("dry.sub", text)).stderr == ""
    assert outcome() == "false 1 0"
    assert outcome() == "true 0 0"
    assert codes(pool.work / "log")[-2:] == [Code.DATAFLOW_JOB_SKIPPED, Code.JOB_TERMINATED]
    pool.write("in", "second")
    assert (outcome(), pool.read("result")) == ("false 1 0", "second")


def test_condor_run_passes_on_output_and_status(pool):
    done = pool.run("condor_run", "-a", "request_memory=64", "echo out; echo err >&2; exit 3", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (3, "out\n", "err\n")
    assert list(pool.work.iterdir()) == []


def test_condor_run_finds_its_files_whatever_is_appended(pool):
    (pool.work / "below").mkdir()
    more = ["-a", "initialdir=below", "-a", "should_transfer_files=NO"]
    assert pool.out("condor_run", *more, "pwd") == str(pool.work / "below")
    done = pool.run("condor_run", "-a", "log=own.log", "true", check=False)
    assert (done.returncode, "cannot set `log`" in done.stderr) == (1, True)


def test_tools_describe_the_machine_its_job_sets_and_its_submit_commands(start_pool):
    pool = start_pool("USE_JOBSETS = true\nEXTENDED_SUBMIT_COMMANDS = LongJob = true")
    pool.wait_for_status(job := pool.submit("executable = /bin/sleep\narguments = 300\njobset = s\nqueue"), 2)
    pool.wait_for(lambda: pool.out("condor_who", "-af", "JobId") == f"{job}.0", "the slot's ad")
    assert 'SCHEDD = "Alive"' in pool.out("condor_who", "-wait:30", 'IsReady && STARTD_State == "Ready"')
    assert pool.run("condor_who", "-wait", "NumDead > 0", check=False).returncode == 1
    assert pool.out("condor_q", "-jobset", "-af", "JobSetName", "NumRunning") == "s 1"
    assert "LongJob value is boolean" in pool.out("condor_submit", "-capabilities")
    program = "import htcondor2 as h; print(h.Collector().locate(h.DaemonType.Master)['MyType'])"
    assert pool.out("roost", "exec", sys.executable, "-c", program) == "DaemonMaster"


def test_condor_transform_ads(start_pool):
    pool = start_pool('JOB_TRANSFORM_Lane @=end\nREQUIREMENTS Cores > 1\nSET Lane "wide"\n@end')
    pool.write("rules", "RENAME Cpus Cores\nEVALSET Memory Cores * $(each)\n")
    pool.write("ads", "Cpus = 1\n\nCpus = 2\n")
    command = ["condor_transform_ads", "-rules", "rules", "-jobtransforms", "Lane", "each=10", "-json", "ads"]
    assert json.loads(pool.out(*command)) == [
        {"Cores": 1, "Memory": 10},
        {"Cores": 2, "Memory": 20, "Lane": "wide"},
    ]
    assert "JOB_TRANSFORM_No is not" in refusal(pool, "condor_transform_ads", "-jobtransforms", "No", "ads")


def test_a_draining_machine_runs_backfill_until_its_earlier_jobs_end(start_pool):
    pool = start_pool("MAXJOBRETIREMENTTIME = 3600")
    sleeper = "executable = /bin/sleep\narguments = 300\n"
    pool.wait_for_status(earlier := pool.submit(sleeper + "queue"), 2)
    machine = pool.out("condor_status", "-af", "Machine").split()[0]
    pool.run("condor_drain", "-start", "TARGET.IsBackfill =?= true", machine)
    pool.wait_for(lambda: "true" in pool.out("condor_status", "-af", "Draining"), "draining")
    other = pool.submit(sleeper + "queue")
    pool.wait_for_status(backfill := pool.submit(sleeper + "+IsBackfill = true\nqueue"), 2)
    assert pool.out("condor_status", "-af", "AcceptedWhileDraining").count("true") == 1
    pool.run("condor_rm", earlier)
    pool.wait_for(lambda: pool.out("condor_status", "-af", "State", "Activity") == "Drained Idle", "the end")
    pool.wait_for_status(backfill, 1)
    pool.wait_for(lambda: pool.query(other, "LastRejMatchReason") == "no match found", "the reason")
    assert pool.query(other, "NumJobStarts") == "0"


def test_a_lease_survives_a_restart_and_ends_on_the_pool_clock(pool):
    def ceiling():
        return pool.out("condor_userprio", "ada@lab", "-af", "Ceiling", check=False)

    pool.run("condor_userprio", "-setceiling", "ada@lab", "10")
    lease = ["condor_userprio", "-setceiling", "ada@lab", "42", "-duration", "3600"]
    pool.run(*lease)
    assert "already in effect" in refusal(pool, *lease)
    pool.run("condor_userprio", "-cancelceilinglease", "ada@lab")
    assert ceiling() == "10"
    pool.run(*lease)
    pool.kill("negotiator")
    assert pool.wait_for(ceiling, "the negotiator") == "42"
    pool.run("roost", "clock", "advance", "2h")
    pool.wait_for(lambda: ceiling() == "10", "the lease's end")
