"""`roost exec`, and what the bindings do that HTCondor's own do not."""

import re
import sys
import textwrap
import venv

import pytest

from roost.client import classad2, htcondor2

WORKFLOW = """
    import importlib.util, subprocess, sys
    import classad, classad2, htcondor, htcondor2
    assert (htcondor, classad, htcondor2.classad) == (htcondor2, classad2, classad2)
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
        (lambda: htcondor2.Credd, "htcondor2.Credd"),
        (lambda: classad2.lastError, "classad2.lastError"),
        (lambda: classad2.ClassAd().flatten, "ClassAd.flatten"),
        (lambda: htcondor2.Schedd().export_jobs, "Schedd.export_jobs"),
        (lambda: htcondor2.Schedd().query(opts=htcondor2.QueryOpt.GroupBy), "QueryOpt.GroupBy"),
        (lambda: htcondor2.Collector().query(htcondor2.AdType.Grid), "AdType.Grid"),
        (lambda: htcondor2.Collector("elsewhere.invalid"), "elsewhere.invalid is not the selected pool"),
        (lambda: htcondor2.Schedd().query(), "No Roost pool is running"),
    ],
)
def test_what_is_missing_fails_by_name(use, name, tmp_path, monkeypatch):
    (config := tmp_path / "condor_config").write_text("")
    monkeypatch.setenv("CONDOR_CONFIG", str(config))
    with pytest.raises((AttributeError, htcondor2.HTCondorException), match=re.escape(name)):
        use()
