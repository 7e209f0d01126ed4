"""The query commands' output, byte for byte, on ads and logs in files."""

import json
import re
import time

import pytest

from roost.base.errors import UserError
from roost.classads import ClassAd, parse
from roost.classads.formats import format_ads
from roost.jobs.events import build, format_event
from roost.tools.condor import (
    condor_history,
    condor_q,
    condor_status,
    condor_userprio,
    condor_wait,
    condor_watch_q,
)

THEN = int(time.mktime((2027, 1, 2, 9, 21, 0, 0, 0, -1)))


def job(cluster, proc, status, **more):
    usual = {
        "Owner": "ann",
        "QDate": THEN,
        "Cmd": "/bin/sleep",
        "Args": "30",
        "JobPrio": 0,
        "ImageSize": 2048,
    }
    return ClassAd({"ClusterId": cluster, "ProcId": proc, "JobStatus": status} | usual | more)


def slot(name, state, activity, cpus, **more):
    usual = {
        "Machine": name.split("@")[1],
        "OpSys": "LINUX",
        "Arch": "X86_64",
        "LoadAvg": 0.0,
        "Memory": 1024,
    }
    return ClassAd({"Name": name, "State": state, "Activity": activity, "Cpus": cpus} | usual | more)


JOBS = [
    job(1, 3, 1, TotalSubmitProcs=5, Weight=1.5, Double=parse("Weight * 2")),
    job(1, 4, 5, TotalSubmitProcs=5, HoldReason="two\tparts", EnteredCurrentStatus=THEN, HoldReasonCode=1),
    job(2, 0, 2, JobBatchName="d.dag+2", DAG_NodesTotal=5, DAG_NodesDone=2),
    job(3, 0, 1, JobBatchName="trees", TotalSubmitProcs=1),
    job(4, 0, 1, JobBatchName="trees", TotalSubmitProcs=1),
    job(5, 0, 2, DAGManJobId=2, DAGNodeName="inner", DAG_NodesTotal=1, DAG_NodesDone=0),
    job(6, 0, 1, DAGManJobId=2, DAGNodeName="B"),
    job(7, 0, 2, DAGManJobId=5, DAGNodeName="leaf", RemoteHost="slot1_1@a"),
]
SLOTS = [
    slot("slot1_10@a.example.org", "Claimed", "Busy", 1, DynamicSlot=True),
    slot("slot1@b", "Drained", "Idle", 8, OpSys="WINDOWS"),
    slot("slot1_2@a.example.org", "Claimed", "Busy", 1, DynamicSlot=True),
    slot("slot1@a.example.org", "Unclaimed", "Idle", 2, PartitionableSlot=True),
]


@pytest.fixture
def tool(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "jobs").write_text("".join(format_ads(JOBS)))
    (tmp_path / "slots").write_text("".join(format_ads(SLOTS, "json")))
    one, two = job(1, 0, 1, ExitCode=3), job(1, 1, 1)
    events = [build.submitted(each, THEN, "<h>") for each in (one, two)]
    events += [build.executing(one, THEN + 1, "<n>"), build.terminated(one, THEN + 62), build.held(two, THEN)]
    (tmp_path / "log").write_text("".join(map(format_event, events)))

    def run(module, *arguments, status=0):
        assert module.run(list(arguments)) == status
        return capsys.readouterr().out

    return run


@pytest.fixture
def q(tool):
    return lambda *arguments: tool(condor_q, "-jobads", "jobs", *arguments)


def table(text):
    """The lines between condor_q's title and its totals."""
    return text.split("\n\nTotal")[0].splitlines()[3:]


FIELDS = {
    "1.3 -af Owner Double Absent ProcId+10 true": "ann 3.0 undefined 13 true\n",
    "1.3 -af:r Owner Double": '"ann" Weight * 2\n',
    "1.3 -af:V Owner Double": '"ann" 3.0\n',
    "1.3 -af:l, Owner ProcId": "Owner = ann, ProcId = 3\n",
    "1.3 -af:jt Owner": "1.3\tann\n",
    "1.3 -af:n Owner ProcId": "ann\n 3\n",
    "1.3 -af:jlng Owner": "\nID = 1.3\nOwner = ann\n",
    "1.3 -af:jh Cmd ProcId": " ID      Cmd        ProcId\n   1.3   /bin/sleep 3     \n",
    "99 -af:h Cmd": "Cmd\n",
    r"1.3 -f %s| Owner -f a%db Absent -f %.2f| Weight -f %03d%%\n ClusterId": "ann|1.50|001%\n",
    "1.3 -f %s| Double -f %d| Weight -f %d| Owner -f %v| Absent -f %-6V| Owner -f . Absent": (
        'Weight * 2|1|undefined|"ann" |.'
    ),
    "1.3 -f %T| 100 -f %Y| QDate -f %x 255": "  0+00:01:40| 1/2  09:21|ff",
    "1.3 -f %x| -3 -f %#o| 8 -f %4d| Absent -f %3c| 65": "fffffffd|010|      A|",
    "1.3 -long -af Weight": "ClusterId = 1\nProcId = 3\nWeight = 1.5\n\n",
    "-s ANN -al -limit 1 -af ProcId": "3\n",
    "1.3 -long -attributes Double,Owner,Absent": 'Double = Weight * 2\nOwner = "ann"\n\n',
    "99 -json": "",
    "3 1.4 nobody -af:j Owner": "1.4 ann\n3.0 ann\n",
    "1 -const ProcId>3 -af ProcId": "4\n",
    "-hold -af ProcId": "4\n",
    "-limit 1 -af ProcId": "3\n",
    "2 -dag -af ClusterId": "2\n5\n6\n7\n",
}


@pytest.mark.parametrize(("line", "expected"), FIELDS.items(), ids=FIELDS)
def test_output_for_scripts(q, line, expected):
    assert q(*line.split()) == expected


def test_json(q):
    assert json.loads(q("1.3", "-json", "-attributes", "Double")) == [{"Double": "/Expr(Weight * 2)/"}]


def test_batch_view(q):
    text = q()
    assert table(text) == [
        "OWNER BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS",
        "ann   ID: 1        1/2  09:21      3      _      1      1      5 1.3-4",
        "ann   d.dag+2      1/2  09:21      2      1      1      _      6 6.0 ... 7.0",
        "ann   trees        1/2  09:21      _      _      2      _      2 3.0 ... 4.0",
    ]
    assert "Total for query: 8 jobs; 0 completed, 0 removed, 4 idle, 3 running, 1 held, 0 suspended" in text


def test_part_of_a_cluster_says_nothing_of_what_is_done(q):
    assert table(q("1.3")) == [
        "OWNER BATCH_NAME    SUBMITTED   DONE   RUN    IDLE  TOTAL JOB_IDS",
        "ann   ID: 1        1/2  09:21      _      _      1      5 1.3",
    ]


def test_jobs_yet_to_be_made_are_not_done(q, tmp_path):
    made = [job(1, proc, 1, TotalSubmitProcs=100, JobMaterializeLimit=2) for proc in (3, 4)]
    (tmp_path / "jobs").write_text("".join(format_ads(made)))
    assert table(q())[1].split()[-5:] == ["3", "_", "2", "100", "1.3-4"]


def test_a_saved_factory_may_lack_any_attribute(q, tmp_path):
    (tmp_path / "jobs").write_text("JobMaterializeNextProcId = 2\n")
    assert "2" in table(q("-factory"))[1].split()


def test_a_row_for_each_job(q):
    assert table(q("1", "-nobatch")) == [
        " ID      OWNER            SUBMITTED     RUN_TIME ST PRI SIZE CMD",
        "   1.3   ann             1/2  09:21   0+00:00:00 I  0    2.0 sleep 30",
        "   1.4   ann             1/2  09:21   0+00:00:00 H  0    2.0 sleep 30",
    ]
    assert table(q("-hold"))[1:] == ["   1.4   ann             1/2  09:21 two parts"]
    assert table(q("7", "-run"))[1].endswith(" slot1_1@a")
    assert max(map(len, table(q("-nobatch", "-wide:30")))) == 30


def test_nodes_are_listed_under_their_dag(q):
    rows = [row[:20].rstrip() for row in table(q("2", "-nobatch", "-dag"))[1:]]
    assert rows == ["   2.0   ann", "   5.0    |-inner", "   7.0     |-leaf", "   6.0    |-B"]


def test_print_format(q, tmp_path):
    (tmp_path / "f.cpf").write_text(
        "# held and idle\nSELECT NOTITLE NOSUMMARY\n"
        "  ClusterId AS ' ID' NOSUFFIX WIDTH 4\n  ProcId AS ' ' NOPREFIX PRINTF '.%-2d'\n"
        "  Cmd AS CMD WIDTH -6 TRUNCATE\n  Weight * 2 AS W WIDTH 3 OR ??\n"
        "  JobStatus AS ST PRINTAS JOB_STATUS\n"
        "WHERE ClusterId == 1\nGROUP BY ProcId DESCENDING\n"
    )
    assert q("-pr", "f.cpf") == "  ID    CMD      W ST\n   1.4  /bin/s ??? H \n   1.3  /bin/s 3.0 I \n"


FORMATS = {
    "SELECT NOTITLE NOSUMMARY\nCmd\nProcId": "Cmd        ProcId\n/bin/sleep 3     \n",
    "SELECT BARE\nCmd \\\n  WIDTH 11": " /bin/sleep\n",
    "SELECT NOHEADER NOTITLE\nSUMMARY STANDARD": (
        "\nTotal for query: 1 jobs; 0 completed, 0 removed, 1 idle, 0 running, 0 held, 0 suspended\n\n"
    ),
}


@pytest.mark.parametrize(("layout", "expected"), FORMATS.items(), ids=FORMATS)
def test_print_formats(q, tmp_path, layout, expected):
    (tmp_path / "f.cpf").write_text(layout)
    assert q("1.3", "-pr", "f.cpf") == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-constraint", "a =="], "Parse error in constraint"),
        (["-af"], "needs at least one"),
        (["-af:z", "Owner"], "no option 'z'"),
        (["-format", "%99999999d", "ProcId"], "wider than the limit"),
        (["-limit", "many"], "whole number"),
        (["-pr", "bad.cpf"], "bad.cpf:2: Roost has no PRINTAS function NOPE"),
        (["-analyze"], "explains the jobs of a pool, not those of -jobads"),
    ],
)
def test_mistakes(q, tmp_path, arguments, message):
    (tmp_path / "bad.cpf").write_text("SELECT\nOwner PRINTAS NOPE\n")
    with pytest.raises(UserError, match=message):
        q(*arguments)


HISTORY = {
    "-limit 2": "7.0 6.0",
    "-forwards -match 2": "1.3 1.4",
    "-since 5": "7.0 6.0",
    "-since JobStatus==5 -const JobStatus==1": "6.0 4.0 3.0",
    "-scanlimit 3 -const JobStatus==2": "7.0 5.0",
    "1 3.0": "3.0 1.4 1.3",
    "-since 3 4.0 6 1": "6.0 4.0",
}


@pytest.mark.parametrize(("line", "expected"), HISTORY.items(), ids=HISTORY)
def test_history_selection(tool, line, expected):
    assert tool(condor_history, "-file", "jobs", *line.split(), "-af:j").split() == expected.split()


def test_jobs_from_a_log(tool):
    arguments = ["-userlog", "log", "-af:j", "JobStatus", "ExitCode", "RemoteWallClockTime"]
    assert tool(condor_q, *arguments) == "1.0 4 3 61.0\n1.1 5 undefined 0.0\n"
    heading, row = tool(condor_history, "-userlog", "log", "1.0").splitlines()
    assert heading == " ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD            "
    assert re.match(r"1\.0 +\w+ +1/2  09:21   0\+00:01:01 C   1/2  09:22 \?\?\?", row)


def test_status_totals(tool):
    assert tool(condor_status, "-ads", "slots", "-total").splitlines() == [
        "",
        "               Total Owner Claimed Unclaimed Matched Preempting  Drain Backfill BkIdle",
        "",
        "  X86_64/LINUX     3     0       2         1       0          0      0        0      0",
        "X86_64/WINDOWS     1     0       0         0       0          0      1        0      0",
        "",
        "         Total     4     0       2         1       0          0      1        0      0",
    ]


STATUS = {
    "": "slot1@a slot1_2@a slot1_10@a slot1@b",
    "-avail": "slot1@a",
    "-claimed -limit 1": "slot1_2@a",
    "a -sort Cpus": "slot1_2@a slot1_10@a slot1@a",
    "slot1@a b": "slot1@a slot1@b",
    "-compact": "slot1@a slot1@b",
    "A.example.org -limit 1": "slot1@a",
    "-total -avail": "slot1@a",
}


@pytest.mark.parametrize(("line", "expected"), STATUS.items(), ids=STATUS)
def test_status_selection(tool, line, expected):
    names = tool(condor_status, "-ads", "slots", *line.split(), "-af", "Name")
    assert names.replace(".example.org", "").split() == expected.split()


def test_a_slot_has_no_job_id(tool):
    assert tool(condor_status, "-ads", "slots", "b", "-af:j", "Name") == "slot1@b\n"


def test_ads_that_are_no_priorities_are_refused(tool):
    with pytest.raises(UserError, match="An ad in jobs has no Name"):
        tool(condor_userprio, "-inputfile", "jobs")


def test_compact_sums_a_machines_slots(tool):
    row = tool(condor_status, "-ads", "slots", "-compact").splitlines()[2]
    assert " ".join(row.split()) == "a.example.org x64/LINUX 2 4 3.00 2 1.00 0.00 ** ? 1.00"


def test_users_are_listed_under_their_groups(tool, tmp_path):
    usual = {"Priority": 50.0, "PriorityFactor": 100.0, "ResourcesUsed": 1, "AccountingGroup": "optics"}
    ads = [
        ClassAd(usual | {"Name": "optics.ann@x", "WeightedResourcesUsed": 2.0}),
        ClassAd(usual | {"Name": "optics.old@x", "ResourcesUsed": 0, "LastUsageTime": 1}),
        ClassAd(usual | {"Name": "optics", "IsAccountingGroup": True, "ConfigQuota": 4.0}),
    ]
    (tmp_path / "users").write_text("".join(format_ads(ads)))
    group, user, _, footer = tool(condor_userprio, "-inputfile", "users").splitlines()[4:]
    assert group.split()[:2] == ["optics", "4.00"]
    assert user.startswith("  optics.ann@x ")
    assert footer.split()[:5] == ["Number", "of", "users:", "1", "2"]
    flat = tool(condor_userprio, "-inputfile", "users", "-flat", "-allusers", "-priority").splitlines()
    assert flat[5].split() == ["optics.old@x", "50.00", "0.50", "100.00"]


WAITS = {
    "log 1.0": (0, "All jobs done.\n"),
    "-num 1 log": (0, "Specifed number of jobs (1) done.\n"),
    "-wait 1 log 1": (1, "Time expired.\n"),
    "-event-id 12 log": (0, "Got 1 events of id 12\n"),
    "-status log 1.0": (0, "1.0.0 submitted\n1.0.0 executing on host <n>\n1.0.0 completed\nAll jobs done.\n"),
    "absent": (1, ""),
}


@pytest.mark.parametrize(("line", "expected"), WAITS.items(), ids=WAITS)
def test_wait(tool, line, expected):
    assert tool(condor_wait, *line.split(), status=expected[0]) == expected[1]


def test_wait_echoes_the_log(tool, tmp_path):
    assert tool(condor_wait, "-echo", "-allevents", "log") == (tmp_path / "log").read_text()


def test_watch(tool):
    text = tool(condor_watch_q, "-files", "log", "-exit", "all,done", "-exit", "any,held,3", status=3)
    assert text.splitlines()[1].split()[:8] == ["ID:", "1", "1", "-", "-", "1", "2", "1.1"]
    assert "Total: 2 jobs; 1 completed, 1 held" in text
