import subprocess
import sys

import pytest

from roost.base.errors import UserError
from roost.classads import site
from roost.tools.condor.classad_eval import run


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(site, "_lookup", None)


def test_arguments_take_effect_in_order(capsys):
    assert run(["n = m", "n", "-n", "[m = 2; k = 1]", "n", "-quiet", "m = 5", "-n"]) == 0
    printed = ["[ n = m ]", "undefined", "undefined", "[ n = m; m = 2; k = 1 ]", "2", "-5"]
    assert capsys.readouterr().out.splitlines() == printed


@pytest.mark.parametrize(
    "text", ["[Want = 3]", "{\n[Want = 3]\n,\n[Want = 9]\n}\n", "Want = 3; B = 1", "B = 1\nWant = 3\n"]
)
def test_ads_from_files(text, tmp_path, capsys):
    (tmp_path / "job").write_text(text)
    (tmp_path / "slot").write_text('[{"Cpus": 8}]')
    assert run(["-quiet", "Gone = 1", "-file", "job", "-target-file", "slot", "Cpus - Want", "Gone"]) == 0
    assert capsys.readouterr().out == "5\nundefined\n"


def test_debug_shows_the_parts(capsys):
    run(["-quiet", "-debug", "a = 1", "a > 0 && b"])
    assert capsys.readouterr() == ("undefined\n", "a --> 1\nb --> undefined\na > 0 --> true\n")


def test_bad_arguments(capsys):
    with pytest.raises(UserError, match="no unit"):
        run(["2GB"])
    assert run(["-file"]) == 255
    assert run(["-help"]) == 0
    assert "-target-file" in capsys.readouterr().out


def test_matching_plain_ads_loads_no_more_than_it_needs():
    script = "import sys, roost.classads as c; c.parse('a > 1').evaluate(None, None, 0); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "roost.classads.compiler" in loaded.split()
    assert not {"pcre2", "json", "random", "roost.classads.functions"} & set(loaded.split())
