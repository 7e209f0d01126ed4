"""`roost simulate`, from files to figures."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from roost.base.errors import UserError

HOUR, DAY = 3600, 86_400
OFFICE_HOURS = "(ClockDay >= 1 && ClockDay <= 5 && ClockMin >= 540 && ClockMin < 1020)"
EXAMPLE = Path(__file__).parents[3] / "examples" / "next-week"


NIGHTS = f"START = !{OFFICE_HOURS}\nPREEMPT = {OFFICE_HOURS}"
WORKLOADS = {
    "jobs wait their turn": ("", "queue 5", {"completed": 5, "makespan_s": 3 * HOUR, "use": 0.8333}),
    "a runtime is an expression": ("", "+SimulatedRuntime = 60 * (ProcId + 1)\nqueue 2", {"makespan_s": 120}),
    "a runtime reads the machine": (
        "",
        "+SimulatedRuntime = TARGET.TotalMemory\nqueue",
        {"makespan_s": 4096},
    ),
    "a job takes no time": ("", "+SimulatedRuntime = 0\nqueue 50", {"completed": 50, "makespan_s": 0}),
    "a job outlasts a week": ("", f"+SimulatedRuntime = {30 * DAY}\nqueue", {"makespan_s": 30 * DAY}),
    "a failure completes": ("", "+SimulatedExitCode = 3\nqueue", {"completed": 1, "failed": 1}),
    "retries are wasted starts": (
        "",
        "max_retries = 5\n+SimulatedExitCode = int(NumJobStarts < 2)\nqueue",
        {"failed": 0, "starts": 3, "wasted_starts": 2, "wasted_core_s": 2 * HOUR},
    ),
    "an eviction loses the work": (
        NIGHTS,
        f"+SimulatedRuntime = {10 * HOUR}\nqueue",
        {"wasted_core_s": 9 * HOUR, "makespan_s": 27 * HOUR},
    ),
    "a checkpoint keeps it": (
        NIGHTS + "\nCHECK_REACTIVATE_AFTER_CHECKPOINT = false",
        f"+SimulatedRuntime = {10 * HOUR}\n+SimulatedCheckpointInterval = {4 * HOUR}\nqueue",
        {"wasted_starts": 0, "wasted_core_s": HOUR, "makespan_s": 19 * HOUR},
    ),
    "a run window suspends": (
        "QUEUES = night\nQUEUE_night_RUN_WINDOW = 00:00-01:00",
        f"+SimulatedRuntime = {11.5 * HOUR}\nqueue",
        {"starts": 1, "makespan_s": 11 * DAY + HOUR / 2},
    ),
    "closed dates are waited out": (
        "QUEUES = q\nQUEUE_q_CLOSED_DATES = 2027-03-01..2027-03-20",
        "queue",
        {"makespan_s": 20 * DAY + HOUR},
    ),
    "so is start_after": ("", "start_after = 2027-03-31 00:00\nqueue", {"makespan_s": 30 * DAY + HOUR}),
    "jobs arrive later": ("", f"+SimulatedArrival = {20 * DAY}\nqueue", {"makespan_s": 20 * DAY + HOUR}),
    "a limit holds": ("DB_LIMIT = 1", "concurrency_limits = db\nqueue 3", {"makespan_s": 3 * HOUR}),
    "a job left in the queue has completed": ("", "leave_in_queue = true\nqueue", {"completed": 1}),
    "memory is outgrown": (
        "",
        "request_memory = 128\nretry_request_memory = 2048\n+SimulatedMemory = 1000\nqueue",
        {"completed": 1, "starts": 2},
    ),
}


@pytest.mark.parametrize(("settings", "job", "expected"), WORKLOADS.values(), ids=WORKLOADS)
def test_figures(workspace, settings, job, expected):
    workspace.pool(settings)
    figures = workspace.figures(workspace.job("should_transfer_files = YES\n" + job))
    assert {key: figures[key] for key in expected} == pytest.approx(
        expected, abs=0.5 if settings else 0.05, rel=1e-4
    )


LEFT = {
    "too large": ("", "request_memory = 64 GB\nqueue 3", "never_ran", 3, "64 GB"),
    "no such machine": ("", 'requirements = OpSys == "WINDOWS"\nqueue', "never_ran", 1, "WINDOWS"),
    "START refuses": ('START = Owner == "eve"', "queue", "never_ran", 1, "START"),
    "held": ("", "hold = true\nqueue", "never_ran", 1, "It is held: submitted on hold"),
    "refused": ("", "batch_queue = night\nqueue 2", "never_ran", 2, "There is no queue named"),
    "a limit of nothing": ("DB_LIMIT = 0", "concurrency_limits = db\nqueue", "never_ran", 1, "db"),
    "a runtime that is none": ("", "+SimulatedRuntime = Absent\nqueue", "never_ran", 1, "is undefined"),
    "removed as it waits": (
        "START = false",
        "periodic_remove = time() > QDate + 60\nqueue",
        "never_ran",
        1,
        "removed",
    ),
    "behind one that is held": (
        "",
        "hold = true\nmax_materialize = 1\nqueue 3",
        "never_ran",
        3,
        "max_materialize",
    ),
    "an exit code in words": ("", '+SimulatedExitCode = "x"\nqueue', "never_ran", 1, "SimulatedExitCode is"),
    "a cron job with no licence": (
        "DB_LIMIT = 0",
        "concurrency_limits = db\ncron_hour = 3\ncron_minute = 0\nqueue",
        "never_ran",
        1,
        "concurrency limit",
    ),
    "over its time": ("", "allowed_execute_duration = 600\nqueue", "unfinished", 1, "It is held"),
    "for ever repeated": ("", "on_exit_remove = false\nqueue", "unfinished", 1, "started 500 times"),
}


@pytest.mark.parametrize(("settings", "job", "kind", "jobs", "words"), LEFT.values(), ids=LEFT)
def test_a_job_that_does_not_complete_has_a_reason(workspace, settings, job, kind, jobs, words):
    workspace.pool(settings)
    figures = workspace.figures(workspace.job(job))
    assert figures[kind] == jobs
    assert words in json.dumps(figures[f"{kind}_reasons"])


def test_users_share_the_pool(workspace):
    files = [workspace.job(f'+SimulatedOwner = "{name}"\nqueue 4', f"{name}.sub") for name in ("ada", "bob")]
    users = workspace.figures(*files)["users"]
    assert [(user["name"], user["share"]) for user in users] == [("ada", 0.5), ("bob", 0.5)]
    assert {start["user"] for start in workspace.starts[:2]} == {"ada", "bob"}


def test_a_span_cuts_the_run_off(workspace):
    figures = workspace.figures(workspace.job("queue 10"), "--for", "90m")
    assert [figures[key] for key in ("completed", "unfinished", "never_ran", "cut_off")] == [2, 2, 6, True]


def test_the_seed_decides_and_both_policies_draw_the_same(workspace):
    workspace.pool(folder="larger", cores=5)
    arguments = (workspace.job("+SimulatedRuntime = 1 + random(1000)\nqueue 20"), "--compare", "larger")
    figures = workspace.figures(*arguments)
    assert (
        figures == workspace.figures(*arguments) != workspace.figures(*arguments, "--seed", "1") | {"seed": 0}
    )
    assert figures["users"][0]["core_s"] == figures["compare"]["users"][0]["core_s"]
    assert figures["makespan_s"] > figures["compare"]["makespan_s"]
    assert re.search(r"Pool +1 node, 2 cores +1 node, 5 cores", workspace.printed(*arguments))


def test_ids_that_differ_between_policies_change_no_runtime(workspace):
    workspace.pool(folder="larger", cores=5)
    workspace.job("+SimulatedRuntime = 1000 + random(1000)\nqueue")
    workspace.write("inner.dag", "JOB x job.sub\nJOB y job.sub\nPARENT x CHILD y")
    workspace.write("outer.dag", "".join(f"SUBDAG EXTERNAL s{n} inner.dag\n" for n in range(4)))
    late = workspace.job("+SimulatedRuntime = random(1000)\n+SimulatedArrival = 2001\nqueue", "late.sub")
    workspace.figures("outer.dag", late, "--compare", "larger")
    runtimes = {"pool": set(), "larger": set()}
    for start in workspace.starts:
        runtimes[start["config"]].add(round(float(start["ended_s"]) - float(start["began_s"])))
    assert runtimes["pool"] == runtimes["larger"]
    assert len(runtimes["pool"]) == 9


def test_a_sub_dag_takes_its_group_and_priority_from_above(workspace):
    workspace.job("+SimulatedRuntime = JobPrio\nqueue")
    workspace.write("inner.dag", "JOB x job.sub\nPRIORITY x 2")
    text = 'SUBDAG EXTERNAL s inner.dag\nPRIORITY s 40\nSET_JOB_ATTR AcctGroup = "lab"'
    figures = workspace.figures(workspace.write("outer.dag", text + '\nSET_JOB_ATTR AcctGroupUser = "ada"'))
    assert (figures["makespan_s"], figures["users"][0]["name"]) == (42, "lab.ada")


def test_only_nodes_that_had_jobs_to_submit_count_as_never_run(workspace):
    workspace.job("+SimulatedExitCode = 1\n+SimulatedRuntime = $(seconds:60)\nqueue")
    text = """
        SERVICE stopped job.sub
        VARS stopped seconds="999"
        JOB fails job.sub
        JOB done absent.sub DONE
        JOB noop absent.sub NOOP
        PARENT fails CHILD noop
        """
    figures = workspace.figures(workspace.write("x.dag", text))
    assert [figures[key] for key in ("completed", "unfinished", "never_ran")] == [1, 1, 0]


def test_a_dag_runs_in_order_and_writes_nothing(workspace):
    workspace.job("+SimulatedExitCode = $(code:0)\nqueue")
    workspace.write("inner.dag", "JOB x job.sub\nJOB y job.sub\nPARENT x CHILD y")
    dag = """
        JOB a job.sub
        SUBDAG EXTERNAL b inner.dag
        JOB c job.sub
        VARS c code="1"
        RETRY c 1
        JOB d job.sub
        PARENT a CHILD b
        PARENT b CHILD c
        PARENT c CHILD d
        """
    figures = workspace.figures(workspace.write("outer.dag", dag))
    assert [start["job"] for start in workspace.starts] == list("axycc")
    assert (figures["makespan_s"], figures["failed"]) == (5 * HOUR, 2)
    assert [(r["examples"], r["reason"]) for r in figures["never_ran_reasons"]] == [
        (["d"], "A node that it depends on failed.")
    ]
    assert {path.name for path in Path().iterdir()} == {
        "pool",
        "job.sub",
        "inner.dag",
        "outer.dag",
        "trace.csv",
    }


def past_job(cluster, proc, owner, queued, ran_s, **more):
    ad = {"ClusterId": cluster, "ProcId": proc, "Owner": f'"{owner}"', "QDate": 1_700_000_000 + queued}
    ad |= {"JobStatus": 4, "JobUniverse": 5, "RequestCpus": 1, "Requirements": "TARGET.Cpus >= RequestCpus"}
    if ran_s:
        ad |= {"NumJobStarts": 1, "RemoteWallClockTime": float(ran_s), "LastRemoteHost": '"slot1@far"'}
    return "".join(f"{name} = {value}\n" for name, value in (ad | more).items())


def test_a_spreadsheet_takes_no_name_in_the_trace_for_a_formula(workspace):
    workspace.figures(workspace.write("history", past_job(7, 0, "ada", 0, 5, AccountingGroup='"=1+1"')))
    assert [start["user"] for start in workspace.starts] == ["'=1+1"]


def test_a_history_is_played_again(workspace):
    ads = [
        past_job(9, 0, "bob", 50, 100, ExitCode=2),
        past_job(8, 0, "bob", 40, 0, JobStatus=3),
        past_job(7, 1, "ada", 0, 200),
        past_job(7, 0, "ada", 0, 300, JobFinishedHookDone=1, JobCurrentStartDate=5),
    ]
    figures = workspace.figures(workspace.write("history", "\n".join(ads)))
    assert [
        (start["job"], start["user"], start["began_s"], start["ending"]) for start in workspace.starts
    ] == [
        ("7.0", "ada", "0.00", "exit 0"),
        ("7.1", "ada", "0.00", "exit 0"),
        ("9.0", "bob", "200.00", "exit 2"),
    ]
    assert figures["wait_s"]["max"] == 150
    assert "never ran there are left out: 1" in workspace.warnings


def test_machines_come_from_a_dump(workspace):
    workspace.write(
        "slots", 'Machine = "far"\nCpus = 1\nTotalSlotCpus = 6\nMemory = 9000\nPartitionableSlot = true'
    )
    figures = workspace.figures(workspace.job("queue 8"), "--machines", "slots")
    assert [(node["name"], node["starts"]) for node in figures["nodes"]] == [("far", 6), ("a", 2)]


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *(name for name, _ in attrs)}

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("job", ["queue 3", "hold = true\nqueue"], ids=["busy", "nothing runs"])
def test_the_page_stands_alone_and_users_text_is_text(workspace, job):
    markup = "<img src=x onerror=alert(1)>"
    workspace.pool(folder=markup)
    files = [
        workspace.job(f'+AccountingGroup = "{markup}"\n{job}'),
        workspace.job("request_cpus = 9\nqueue", markup + ".sub"),
    ]
    workspace.printed(*files, "--compare", markup, "--report", "out.html")
    page = Tags(Path("out.html").read_text())
    assert "svg" in page.names
    assert not page.names & {"img", "script", "link", "src", "href"}
    assert f"1 job of {markup}.sub" in page.text


MISTAKES = {
    "no runtime": ({"x.sub": "executable = a\nqueue"}, ["x.sub"], "does not say how long"),
    "a runtime in words": (
        {"x.sub": 'executable = a\n+SimulatedRuntime = "1h"\nqueue'},
        ["x.sub"],
        "not a number",
    ),
    "a negative runtime": (
        {"x.sub": "executable = a\n+SimulatedRuntime = -1\nqueue"},
        ["x.sub"],
        "not a number",
    ),
    "a node with no runtime": (
        {"x.sub": "executable = a\nqueue", "x.dag": "JOB n x.sub"},
        ["x.dag"],
        "node n does",
    ),
    "a DAG within itself": ({"x.dag": "SUBDAG EXTERNAL n x.dag"}, ["x.dag"], "sub-DAG of itself"),
    "a DAG's bad attribute": ({"x.dag": "SET_JOB_ATTR A = ("}, ["x.dag"], "SET_JOB_ATTR"),
    "a DAG with no configuration": ({"x.dag": "CONFIG absent.conf"}, ["x.dag"], "absent.conf"),
    "a device or a pipe": ({}, ["/dev/null"], "not a regular file"),
    "no time": ({}, ["job.sub", "--for", "0"], "--for 0"),
    "no file": ({}, ["absent.sub"], "Cannot read absent.sub"),
    "an empty file": ({"x.sub": ""}, ["x.sub"], "no jobs queued"),
    "machines for jobs": ({"x": 'MyType = "Machine"'}, ["x"], "after --machines"),
    "a date in milliseconds": ({"x": past_job(7, 1, "ada", 0, 5, QDate=17 * 10**11)}, ["x"], "job 7.1 has"),
    "a date that is text": ({"x": past_job(7, 1, "ada", 0, 5, QDate='"May"')}, ["x"], 'the QDate "May"'),
    "a start at the end of dates": ({}, ["job.sub", "--start", "9999-06-01"], "before the year 9000"),
    "no folder": ({}, ["job.sub", "--compare", "absent"], "absent is not a folder"),
    "a bad setting": ({"pool/pool.conf": "START = (1"}, ["job.sub"], "pool.conf:1"),
    "a bad time": ({}, ["job.sub", "--start", "whenever"], "--start"),
    "nowhere to write": ({}, ["job.sub", "--report", "absent/out.html"], "Cannot write"),
}


@pytest.mark.parametrize(("files", "arguments", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(workspace, files, arguments, words):
    workspace.job("queue")
    for name, text in files.items():
        workspace.write(name, text)
    with pytest.raises(UserError, match=re.escape(words)):
        workspace.printed(*arguments)


def test_runtime_is_for_jobs_that_give_none(workspace):
    files = [workspace.write("bare.sub", "executable = a\nqueue"), workspace.job("queue")]
    workspace.figures(*files, "--runtime", "5m")
    assert [start["ended_s"] for start in workspace.starts] == ["300.00", "3600.00"]


def test_the_example(workspace):
    files = map(str, sorted(EXAMPLE.glob("*.sub")))
    figures = workspace.figures(*files, "--config", str(EXAMPLE / "nights"), "--for", "1d")
    assert [node["wasted_starts"] > 0 for node in figures["nodes"]] == [True, True, True, False]
