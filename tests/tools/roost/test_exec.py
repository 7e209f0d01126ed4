"""`roost exec`, and what the bindings do that HTCondor's own do not."""

import re
import sys
import textwrap
import venv

import pytest

from roost.client import htcondor2

WORKFLOW = """
    import importlib.util, subprocess, sys
    import classad, classad2, htcondor, htcondor2
    assert (htcondor.classad, htcondor2.classad) == (classad, classad2)
    from htcondor2 import dags, htchirp
    import htcondor.dags, htcondor.htchirp
    assert classad2.ExprTree('regexp("^a", "abc")').eval()
    assert not importlib.util.find_spec("pytest"), "Roost's other packages must stay out of sight"
    result = htcondor2.Schedd().submit(htcondor2.Submit(executable="/bin/true", hold="true"))
    subprocess.run([sys.executable, "-c", "from htcondor2 import Schedd"], check=True)
    subprocess.run(["condor_q", str(result.cluster()), "-af", "JobStatus"], check=True)
"""


def test_a_python_that_lacks_roost_and_has_other_bindings_gets_roosts(pool, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    (packages / "htcondor2.py").write_text("raise SystemExit('the real bindings')")
    roost, environment = pool.env["PATH"].partition(":")[0] + "/roost", {"PATH": str(tmp_path / "bin")}
    command = [roost, "exec", "--dir", pool.dir, "--", "python", "-c", textwrap.dedent(WORKFLOW)]
    assert pool.out(*command, env=environment | {"CONDOR_CONFIG": ""}) == "5"


def test_a_job_that_inherits_only_pythonpath_has_the_bindings(pool, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    (tmp_path / "job.py").write_text("import htcondor2; print(htcondor2.classad.ExprTree('6 * 7').eval())")
    (tmp_path / "job.sub").write_text(
        f"executable = {tmp_path}/bare/bin/python\ntransfer_executable = false\ngetenv = PYTHONPATH\n"
        f"arguments = {tmp_path}/job.py\ninitialdir = {tmp_path}\noutput = out\nlog = log\nqueue\n"
    )
    pool.run("roost", "exec", "--", "condor_submit", tmp_path / "job.sub")
    pool.run("condor_wait", "-wait", "60", tmp_path / "log")
    assert (tmp_path / "out").read_text() == "42\n"


@pytest.mark.parametrize("package", ["htcondor", "htcondor2"])
def test_htcondors_dag_builder_writes_one_queue_statement(start_pool, tmp_path, package):
    program = (
        f"import pathlib; from {package} import Submit, dags; dag = dags.DAG();"
        "dag.layer(name='a', submit_description=Submit({'executable': 'x'}));"
        f"dags.write_dag(dag, pathlib.Path('{tmp_path}'))"
    )
    start_pool(up=False).run("roost", "exec", sys.executable, "-c", program)
    assert (tmp_path / "a.sub").read_text().split() == ["executable", "=", "x", "queue"]


def test_the_htcondor_command_runs_on_roosts_bindings(pool, tmp_path):
    (tmp_path / "job.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    cluster = pool.run("htcondor", "job", "submit", tmp_path / "job.sub").stderr.split()[1]
    assert pool.out("condor_q", cluster, "-af", "JobSubmitMethod") == "3"
    assert "held" in pool.run("htcondor", "job", "status", cluster).stderr


@pytest.mark.parametrize("noun", ["ap", "cm", "server"])
def test_the_htcondor_command_reports_the_daemons_health(pool, noun):
    assert "Good" in pool.run("htcondor", noun, "status").stderr


def test_jobs_are_counted_in_groups_across_clusters(pool, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", pool.env["CONDOR_CONFIG"])
    for memory in (100, 200, 100):
        pool.submit(f"executable = /bin/true\nhold = true\n+Kind = 7\nrequest_memory = {memory}\nqueue 2")

    def counts(option):
        ads = htcondor2.Schedd().query("Kind == 7", ["Kind"], opts=option)
        return [(ad["Kind"], ad.get("RequestMemory"), ad["JobCount"]) for ad in ads]

    assert counts(htcondor2.QueryOpt.GroupBy) == [(7, None, 6)]
    assert counts(htcondor2.QueryOpt.AutoCluster) == [(7, 100, 4), (7, 200, 2)]


def test_the_credd_has_no_credentials():
    assert htcondor2.Credd().query_user_cred(htcondor2.CredType.Kerberos) is None


def test_htcondors_personal_pool_is_refused_with_advice(start_pool):
    program = "try: from htcondor2 import personal\nexcept ImportError as error: print(error)"
    said = start_pool(up=False).out("roost", "exec", sys.executable, "-c", program)
    assert "use roost.client.TemporaryPool" in said


def test_only_exec_shadows_the_real_bindings(start_pool):
    idle = start_pool(up=False)
    command = [sys.executable, "-c", "import classad2; print(classad2.__name__)"]
    assert idle.out(*command) == "classad2"
    assert idle.out("roost", "exec", *command) == "roost.client.classad2"


def test_the_exit_status_is_the_programs(start_pool):
    idle = start_pool(up=False)
    assert idle.run("roost", "exec", "--", "sh", "-c", "exit 7", check=False).returncode == 7
    assert (
        "no-such-program: command not found"
        in idle.run("roost", "exec", "no-such-program", check=False).stderr
    )


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: htcondor2.Credd().add_password("x"), "Roost stores no credentials"),
        (lambda: htcondor2.Schedd().export_jobs(1, "a", "b"), "Roost does not export jobs"),
        (lambda: htcondor2.Collector(security=htcondor2.SecurityContext("token")), "Roost has no tokens"),
        (lambda: htcondor2.Schedd().query(opts=htcondor2.QueryOpt.IncludeClusterAd), "IncludeClusterAd"),
        (lambda: htcondor2.Collector("elsewhere.invalid"), "elsewhere.invalid is not the selected pool"),
        (lambda: htcondor2.Schedd().query(), "No Roost pool is running"),
    ],
)
def test_what_is_missing_fails_by_name(use, name, tmp_path, monkeypatch):
    (config := tmp_path / "condor_config").write_text("")
    monkeypatch.setenv("CONDOR_CONFIG", str(config))
    with pytest.raises(htcondor2.HTCondorException, match=re.escape(name)):
        use()
