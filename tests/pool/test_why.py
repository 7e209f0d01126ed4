"""`roost why`, `roost check` and the advice of HTCondor's commands, on real pools."""

import json
import os
import pty
import re
import subprocess

import pytest

from roost.client import Client, JobId
from roost.client.explain.why import Explainer

NODES = {"small": "NUM_CPUS = 1", "big": 'MEMORY = 8192\nSTART = TARGET.Team =?= "optics"'}
TOO_BIG = "executable = /bin/true\nrequest_memory = 64 GB\nqueue\n"


@pytest.fixture(scope="module")
def lab(start_module_pool):
    return start_module_pool("MATLAB_LIMIT = 1", NODES)


def why(pool, *arguments):
    return json.loads(pool.out("roost", "why", "--json", *arguments))


def kinds(report):
    return [finding["kind"] for finding in report["findings"]]


def on_a_terminal(pool, *command):
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, env=pool.env, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        return shown.read(65536).decode()


def test_every_command_says_that_a_job_can_never_run(lab):
    lab.write("big.sub", TOO_BIG)
    cause = "It asks for 64 GB of memory, and the most on offer is 8 GB, on big"
    checked = lab.run("roost", "check", "big.sub", check=False)
    assert (checked.returncode, cause in checked.stdout) == (1, True)
    submitted = lab.run("condor_submit", "-terse", "big.sub")
    job = submitted.stdout.split()[0]
    assert cause in submitted.stderr
    assert cause in on_a_terminal(lab, "condor_q", job)
    assert cause not in lab.out("condor_q", job)
    analysis = lab.out("condor_q", "-better-analyze", job)
    assert "\n[5]           0  TARGET.Memory >= RequestMemory\n[8] " in analysis
    assert "      2 are rejected by your job's requirements" in analysis
    assert cause in analysis
    follower = lab.submit(f"executable = /bin/true\ndepends_on = afterok:{job}\nqueue")
    assert (kinds(report := why(lab, follower)), report["never"]) == (["dependency"], True)


def test_the_analysis_counts_slots_as_they_are_configured(start_pool):
    pool = start_pool(nodes={"whole": "NUM_CPUS = 2", "split": "NUM_CPUS = 3\nuse FEATURE : StaticSlots"})
    pool.submit("executable = /bin/sleep\narguments = 60\nqueue 5")
    pool.wait_for(lambda: pool.out("condor_status", "-af", "State").count("Claimed") == 5)
    for cpus, counts in ((1, "4 0 0 3 0 1"), (2, "4 3 0 0 0 1"), (3, "4 4 0 0 0 0")):
        job = pool.submit(f"executable = /bin/true\nrequest_cpus = {cpus}\nqueue")
        summary = pool.out("condor_q", "-analyze", job).partition("user priority.")[2]
        assert re.findall(r"\d+", summary)[:6] == counts.split()


@pytest.mark.parametrize("clause", ["TARGET.Cpus >= Wanted", 'eval("TARGET.Cpus >= MY.Wanted")'])
def test_only_jobs_that_match_alike_share_an_analysis(start_pool, clause):
    pool = start_pool(nodes={"small": "NUM_CPUS = 1\nSTART = false", "big": "NUM_CPUS = 3\nSTART = false"})
    description = f"executable = /bin/true\nrequirements = {clause}\n+Wanted = $(n)\nqueue n in "
    first, second = (pool.submit(description + rows) for rows in ("1 2 9 2", "9 1"))
    pool.run("condor_qedit", f"{second}.1", "Wanted", "ProcId + Spare")
    pool.run("condor_qedit", f"{second}.1", "Spare", "1")
    analysis = pool.out("condor_q", "-better-analyze")
    assert re.findall(r"(\d+) are rejected by your", analysis) == list("012121")
    assert re.findall(r"Job (\S+) waits as job (\S+) does", analysis) == (
        [] if "eval" in clause else [(f"{first}.3", f"{first}.1")]
    )


def test_the_reverse_analysis_names_the_machines_clause(lab):
    cluster = lab.submit("executable = /bin/true\nrequest_cpus = 2\nqueue")
    analysis = lab.out("condor_q", "-analyze", "-reverse", "-machine", "big", cluster)
    assert '[0]           0  TARGET.Team =?= "optics"' in analysis
    assert "    1 have job requirements that match this slot." in analysis


@pytest.mark.parametrize("style", ["-long", "-json"])
def test_saved_ads_and_a_folder_need_no_pool(lab, style):
    cluster = lab.submit("executable = /bin/true\nrequest_cpus = 2\nqueue")
    lab.write("job.ad", lab.out("condor_q", style, cluster))
    lab.write("slots.ad", lab.out("condor_status", style))
    no_pool = {"CONDOR_CONFIG": "ONLY_ENV"}
    for command in (
        ["why", "--job-ad", "job.ad", "--machines", "slots.ad"],
        ["check", "job.sub", "--machines", "slots.ad"],
        ["check", "job.sub", "--config", lab.folder],
    ):
        done = lab.run("roost", *command, env=no_pool, check=False)
        assert 'With +Team = "optics", 1 machine would take it.' in done.stdout
        assert done.returncode == (command[0] == "check")


def test_a_busy_machine_gives_a_place_in_line_and_no_warning(lab):
    lab.write("sleep.sub", "executable = /bin/sleep\narguments = 60\nqueue 3\n")
    submitted = lab.run("condor_submit", "-terse", "sleep.sub")
    cluster = submitted.stdout.split(".")[0]
    lab.wait_for_status(f"{cluster}.0", 2)
    report = why(lab, f"{cluster}.2")
    lab.run("condor_rm", cluster)
    assert submitted.stderr == ""
    assert (kinds(report), report["never"]) == (["busy", "in_line"], False)
    assert report["findings"][1]["text"] == "1 job is ahead of it in line."


def test_waiting_jobs_are_not_explained_by_one_that_has_since_started(lab):
    started, waiting = lab.submit("executable = /bin/true\nqueue"), lab.submit(TOO_BIG)
    with Client(lab.env["CONDOR_CONFIG"]) as client:
        client.wait(started, timeout=30)
        with client.borrow() as pool:
            (finding,) = Explainer(pool).group_findings([JobId(int(started), 0), JobId(int(waiting), 0)])
    assert finding.text.startswith(f"Job {waiting}.0 and 1 more like it (idle): It asks for 64 GB")


def test_a_job_that_needs_more_than_a_whole_limit_never_runs(lab):
    cluster = lab.submit("executable = /bin/true\nconcurrency_limits = matlab:2\nqueue")
    lab.wait_for(lambda: why(lab, cluster)["never"])
    assert "It needs 2 of the concurrency limit matlab, which is 1." in lab.out("roost", "why", cluster)


def test_a_dependency_that_waits_for_its_start_time(lab):
    first = lab.submit("executable = /bin/true\nstart_after = now + 2 hours\nqueue")
    follower = lab.submit(f"executable = /bin/true\ndepends_on = afterok:{first}\nqueue")
    (line,) = why(lab, follower)["findings"][0]["details"]
    assert line.startswith(f"Job {first}.0 ")
    assert "It may not start before" in line
    lab.run("condor_rm", follower, first)


def test_check_looks_for_the_jobs_that_a_file_depends_on(lab):
    lab.submit("executable = /bin/true\nqueue")
    ended = lab.submit("executable = /bin/true\nqueue")
    held = lab.submit("executable = /bin/true\nhold = true\nqueue 2")
    lab.wait_for(lambda: lab.query(ended, "JobStatus") == "")
    for named, missing in ((f"{ended}:{held}.1", ""), (f"{held}.2", f"{held}.2"), (f"{ended}:9999", "9999")):
        lab.write("late.sub", f"executable = /bin/true\ndepends_on = afterok:{named}\nqueue\n")
        checked = lab.run("roost", "check", "late.sub", check=False)
        assert checked.returncode == bool(missing)
        assert (f"afterok:{missing} names a job that is in neither" in checked.stdout) == bool(missing)


def test_a_node_that_is_down_is_not_never(start_pool):
    pool = start_pool(nodes={"small": "NUM_CPUS = 1", "big": ""})
    pool.run("roost", "node", "stop", "big")
    pool.wait_for(lambda: pool.out("condor_status", "-af", "Machine") == "small")
    pool.write("job.sub", "executable = /bin/true\nrequest_cpus = 2\nqueue\n")
    assert pool.run("condor_submit", "job.sub").stderr == ""
    assert why(pool, 1)["findings"][0]["fix"] == "roost node start big"


ENDINGS = {
    "signal": (
        "#!/bin/sh\necho starting >&2; kill -SEGV $$",
        "transfer_output_files = out",
        "So it never wrote out",
    ),
    "missing_output": ("#!/bin/sh\nmkdir d; echo > d/out", "transfer_output_files = out", "Name d/out in"),
    "no_shebang": ("echo hello", "", "has no #! line"),
    "no_path": ("#!/bin/sh\nsamtools", "", "samtools was not found, and the job has no PATH"),
    "left_behind": ("#!/bin/sh\nmkdir d; echo > d/out", "", "are gone: d/out"),
}


@pytest.mark.parametrize("kind", ENDINGS)
def test_the_cause_of_a_hold_or_a_failure(lab, kind):
    script, command, cause = ENDINGS[kind]
    lab.write(f"{kind}.sh", script).chmod(0o755)
    cluster = lab.submit(
        f"executable = {kind}.sh\nshould_transfer_files = YES\nerror = err\n{command}\nqueue"
    )
    lab.wait_for(lambda: lab.query(cluster, "JobStatus") in ("", "5"))
    assert kinds(why(lab, cluster)) == [kind]
    assert cause in lab.out("roost", "why", cluster)


@pytest.mark.parametrize("universe", ["local", "scheduler"])
def test_a_failure_on_the_access_point_shows_its_stderr(lab, universe):
    cluster = lab.submit(
        f"universe = {universe}\nexecutable = /bin/cat\narguments = absent\nerror = e\nqueue"
    )
    lab.wait_for(lambda: lab.query(cluster, "JobStatus") == "")
    assert "stderr: /bin/cat: absent: No such file" in lab.out("roost", "why", cluster)


def test_a_dag_node_waits_for_its_parents(lab):
    lab.write("big.sub", TOO_BIG)
    lab.write("a.dag", "JOB A big.sub\nJOB B big.sub\nJOB C big.sub\nPARENT A CHILD B\nPARENT B CHILD C\n")
    dag = re.search(r"cluster (\d+)", lab.out("condor_submit_dag", "a.dag"))[1]
    lab.wait_for(lambda: lab.query(dag + ".0", "DAG_NodesQueued") == "1")
    report = why(lab, dag, "C")
    assert kinds(report) == ["dag_parent", "too_large"]
    assert report["findings"][0]["text"] == "Node C waits for its parent B."
    assert "Node B waits for its parent A." in lab.out("roost", "why", dag)


def test_a_failed_dag_names_the_nodes_that_failed_it(lab):
    lab.write("yes.sub", "executable = /bin/true\nqueue\n")
    lab.write("no.sub", "executable = /bin/false\nqueue\n")
    scripts = "SCRIPT POST forgiven /bin/true\nSCRIPT PRE before /bin/false\nSCRIPT POST after /bin/false\n"
    lab.write(
        "b.dag", f"JOB forgiven no.sub\nJOB before yes.sub\nJOB after yes.sub\nJOB lost none.sub\n{scripts}"
    )
    dag = re.search(r"cluster (\d+)", lab.out("condor_submit_dag", "b.dag"))[1]
    lab.wait_for(lambda: lab.query(dag + ".0", "JobStatus") == "")
    assert sorted(finding["text"] for finding in why(lab, dag)["findings"]) == [
        "Node after: its POST script failed with status 1.",
        "Node before: its PRE script failed with status 1.",
        "Node lost could not be submitted.",
    ]
    assert [why(lab, dag, node)["status"] for node in ("before", "after")] == ["failed", "failed"]


def test_a_halted_dag_says_so(lab):
    gated = f"JOB A {{\nshell = until [ -e {lab.work}/h.go ]; do sleep 0.05; done\n}}\n"
    lab.write("h.dag", gated + "JOB B {\nshell = true\n}\nPARENT A CHILD B")
    dag = re.search(r"cluster (\d+)", lab.out("condor_submit_dag", "h.dag"))[1]
    lab.wait_for(lambda: lab.query(dag + ".0", "DAG_JobsRunning") == "1")
    lab.write("h.dag.halt", "")
    lab.wait_for(lambda: lab.query(dag + ".0", "DAG_Status") == "6")
    assert [(f["kind"], f["fix"]) for f in why(lab, dag)["findings"]] == [
        ("dag_halted", "Delete its .halt file.")
    ]
    lab.write("h.go", "")
    lab.wait_for(lambda: lab.query(dag + ".0", "JobStatus") == "")
    assert kinds(why(lab, dag)) == kinds(why(lab, dag, "B")) == ["dag_halted"]
    assert "Submit the DAG again" in lab.out("roost", "why", dag)


def test_an_aborted_dag_says_so(lab):
    nodes = "JOB A {\nshell = true\n}\nJOB B {\nshell = true\n}\nPARENT A CHILD B\n"
    lab.write("c.dag", nodes + "ABORT-DAG-ON A 0 RETURN 1\n")
    dag = re.search(r"cluster (\d+)", lab.out("condor_submit_dag", "c.dag"))[1]
    lab.wait_for(lambda: lab.query(dag + ".0", "JobStatus") == "")
    assert kinds(why(lab, dag)) == ["dag_aborted"]


RETRIED = "executable = solve.sh\nshould_transfer_files = YES\non_exit_remove = ExitCode =?= 0\n"
THREE = {"a": "", "b": "", "chem1": 'STARTER_JOB_ENVIRONMENT = "BROKEN=127"'}


def test_one_bad_node_among_three_wastes_few_starts(start_pool):
    pool = start_pool(nodes=THREE)
    pool.write("solve.sh", '#!/bin/sh\n[ -z "$BROKEN" ] && sleep 0.02\nexit ${BROKEN:-0}\n')
    # The held job keeps the cluster, and so the mark, in the queue.
    cluster = pool.submit(RETRIED + "queue 200\nhold = true\nqueue")
    pool.wait_for(lambda: pool.query(cluster, "JobStatus") == "5", "200 jobs", timeout=90)
    wasted = sum(map(int, pool.query(cluster, "NumJobStarts", tool="condor_history").split())) - 200
    assert 0 < wasted < 20
    explanation = pool.out("roost", "why", cluster)
    assert f"All {wasted} failures were on chem1, exit 127." in explanation
    assert "chem1 failed" in explanation
    assert "Avoided: chem1 failed" in pool.run("condor_status").stderr
    assert pool.run("condor_status", "-af", "Name").stderr == ""


def test_a_job_that_fails_everywhere_marks_no_node(start_pool):
    pool = start_pool(nodes=THREE)
    pool.write("solve.sh", "#!/bin/sh\nexit 1\n")
    cluster = pool.submit(RETRIED + "queue 20")
    pool.wait_for(
        lambda: all(n.isdigit() and int(n) > 2 for n in pool.query(cluster, "NumJobStarts").split())
    )
    assert "Every run failed, on all 3 machines, exit 1" in pool.out("roost", "why", cluster)
    assert pool.run("condor_status").stderr == ""


def test_a_submission_warns_once_for_each_cause(pool):
    def warned(text):
        pool.write("job.sub", f"executable = /bin/true\n{text}\n")
        printed = pool.run("condor_submit", "job.sub").stderr
        return [line.split()[2] for line in printed.splitlines() if line.startswith("WARNING: Job")]

    assert warned("requirements = TARGET.Absent\nqueue 3") == ["1.0"]
    assert warned("requirements = TARGET.$(name)\nqueue name in (Absent Missing)") == ["2.0", "2.1"]
