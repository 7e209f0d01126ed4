"""`roost check` against a folder, which needs no pool."""

import json
from pathlib import Path

import pytest

from roost.base.errors import UserError
from roost.tools.roost.commands import check

SUB = "executable = job.sh\nrequest_memory = $(mem:100)\ntransfer_input_files = $(in)\nqueue\n"
FILES = {
    "pool/nodes/a.conf": "MEMORY = 1024",
    "pool/pool.conf": "MATLAB_LIMIT = 1",
    "beside/pool.conf": "",
    "central/pool.conf": "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD",
    "cron/pool.conf": "STARTD_CRON_JOBLIST = p\nSTARTD_CRON_p_EXECUTABLE = /bin/true\n"
    "STARTD_CRON_p_PERIOD = 60",
    "job.sh": "#!/bin/sh\n",
    "bare.sh": "echo\n",
    "n.sub": SUB,
    "bad.sub": "executable = job.sh\nrequirements = a = b\nqueue\n",
    "built.sub": "executable = built\nqueue\n",
    "items.sub": "executable = job.sh\narguments = $(x)\nqueue x from items.txt\n",
    "inner.dag": 'JOB X n.sub\nVARS X mem="2GB"\n',
}


@pytest.fixture
def checked(tmp_path, monkeypatch, capsys):
    """The exit status, the headline, and each finding's kind."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
        Path(name).chmod(0o755 if name.endswith(".sh") else 0o644)

    def run(name, text, config="pool"):
        Path(name).write_text(text)
        before = set(tmp_path.rglob("*"))
        status = check.run([name, "--json", "--config", config])
        assert set(tmp_path.rglob("*")) == before
        report = json.loads(capsys.readouterr().out)
        return status, report["headline"], [finding["kind"] for finding in report["findings"]]

    return run


def test_the_largest_success_exit_code_is_checked_like_any(checked):
    assert checked("a.sub", f"executable = job.sh\nsuccess_exit_code = {2**63 - 1}\nqueue")[::2] == (0, [])


def test_the_content_says_whether_a_file_is_a_dag(checked):
    assert checked("flow.txt", "JOB A none.sub")[::2] == (1, ["missing_file"])
    assert checked("job.dag", "executable = job.sh\nrequest_memory = 2GB\nqueue")[::2] == (1, ["too_large"])


LATE = "JOB A n.sub\nPARENT A CHILD B\n"
DAGS = {
    "sound": (LATE + "JOB B n.sub", 0, []),
    "a request from VARS": ('JOB A n.sub\nVARS A mem="2GB"', 1, ["too_large"]),
    "no submit file": ("JOB A none.sub", 1, ["missing_file"]),
    "no submit file for a node that is skipped": ("JOB A none.sub NOOP\nJOB B none.sub DONE", 0, []),
    "a parent may write the submit file": (LATE + "JOB B none.sub", 0, ["not_yet"]),
    "a parent may write the program": (LATE + "JOB B built.sub", 0, ["not_yet"]),
    "a parent may write the items": (LATE + "JOB B items.sub", 0, ["not_yet"]),
    "a parent may make the output's folder": (
        LATE + "JOB B {\nexecutable = job.sh\noutput = /no/such/folder/out\n}",
        0,
        ["not_yet"],
    ),
    "a parent may write an input": (LATE + 'JOB B n.sub\nVARS B in="made"', 0, []),
    "a PRE script may write an input": ('JOB A n.sub\nVARS A in="made"\nSCRIPT PRE A job.sh', 0, []),
    "nothing writes an input": ('JOB A n.sub\nVARS A in="made"', 1, ["missing_input"]),
    "no parent mends a description": (LATE + "JOB B bad.sub", 1, ["invalid"]),
    "inline": ("JOB A {\nexecutable = bare.sh\n}", 1, ["no_shebang"]),
    "no PRE script": ("JOB A n.sub\nSCRIPT PRE A none.sh", 1, ["missing_file"]),
    "a POST script that cannot run": ("JOB A n.sub\nSCRIPT POST A bare.sh", 1, ["no_shebang"]),
    "within a SUBDAG": ("SUBDAG EXTERNAL S inner.dag", 1, ["too_large"]),
    "a SUBDAG that is the DAG": ("SUBDAG EXTERNAL S x.dag", 0, []),
}


@pytest.mark.parametrize(("text", "status", "kinds"), DAGS.values(), ids=DAGS)
def test_a_dag(checked, text, status, kinds):
    assert checked("x.dag", text + "\n")[::2] == (status, kinds)


def test_a_dag_counts_its_nodes_and_resumes_from_its_rescue_file(checked):
    text = 'JOB A n.sub\nJOB B n.sub\nJOB C n.sub\nVARS A mem="2GB"\nVARS B mem="2GB"\n'
    assert checked("x.dag", text) == (1, "x.dag: 2 of 3 nodes would never run.", ["too_large"])
    Path("x.dag.rescue001").write_text("DONE A\nDONE B\n")
    assert checked("x.dag", text) == (0, "x.dag: all 3 nodes can run.", ["rescue"])


@pytest.mark.parametrize(
    ("command", "in_a_sandbox", "in_place"),
    [
        ("transfer_input_files = none", "missing_input", "warning"),
        ("input = none", "missing_input", "missing_input"),
        ("input = none\nhold = true", "held", "held"),
        ("output = logs/out", "warning", "missing_folder"),
        ("log = job.sh/logs/log", "missing_folder", "missing_folder"),
    ],
)
def test_a_missing_file_that_would_hold_the_job(checked, command, in_a_sandbox, in_place):
    for config, kind in (("pool", in_a_sandbox), ("beside", in_place)):
        status, _, kinds = checked("x.sub", f"executable = job.sh\n{command}\nqueue\n", config)
        assert (status, kinds[0]) == (kind.startswith("missing"), kind)


def test_each_program_of_a_sweep_is_looked_at(checked):
    found = checked("x.sub", "executable = $(p)\nqueue p in job.sh bare.sh\n")
    assert found == (1, "x.sub: 1 of 2 jobs would never run.", ["no_shebang"])


def test_a_request_over_a_concurrency_limit(checked):
    found = checked("x.sub", "executable = job.sh\nconcurrency_limits = matlab:$(n)\nqueue n in 1 2\n")
    assert found == (1, "x.sub: 1 of 2 jobs would never run.", ["over_limit"])


@pytest.mark.parametrize(("config", "status"), [("pool", 1), ("cron", 0)])
def test_startd_cron_may_publish_what_a_job_needs(checked, config, status):
    text = "executable = job.sh\nrequirements = IsHealthy\nqueue\n"
    assert checked("x.sub", text, config)[::2] == (status, ["undefined"])


def test_a_pool_with_no_startd_is_not_given_this_machine_as_a_node(checked):
    found = checked("x.sub", "executable = job.sh\nrequest_cpus = 9999\nqueue\n", "central")
    assert found == (0, "x.sub: the job can be submitted.", ["no_machines"])


def test_a_misspelt_request_is_named(checked):
    with pytest.raises(UserError, match="Did you mean request_memory"):
        checked("x.sub", "executable = job.sh\nrequest_memroy = 1GB\nqueue\n")
    assert "warning" in checked("x.sub", "executable = job.sh\nrequest_dsik = 100\nqueue\n")[2]
    assert "warning" not in checked("x.sub", "executable = job.sh\nrequest_tpus = 1\nqueue\n")[2]
