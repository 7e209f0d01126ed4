"""The advice of `roost check` for a job that works only where machines see the submitter's files."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.tools.roost.checking.scripts import Word, script_mentions
from roost.tools.roost.commands import check

FILES = (
    *("in.txt", "in0.txt", "in1.txt", "old.txt", "out.txt", "data/a.csv", "data/b.csv", "test/t", "7"),
    *("lib.sh", "helper.py", "pkg/__init__.py", "tools.tar.gz", "bin/near.sh", "../ref.fa"),
    *("../venv/pyvenv.cfg", "../venv/bin/python", "../venv/bin/activate"),
    *("../conda/conda-meta/history", "../conda/etc/conda.sh"),
)
SH, PY = "#!/bin/sh\n", "#!/usr/bin/env python3\n"
CAT = "executable = /bin/cat\n"
SEND = "transfer_input_files = "
PRESERVE = "preserve_relative_paths = true"
IMAGE = "Put the packages in an image, run its own interpreter, and write: container_image = IMAGE.sif"


@pytest.fixture
def fixes(tmp_path, monkeypatch, capsys):
    """The fixes for a file, with the user's home written as HOME. There is no pool."""
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CONDOR_CONFIG", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)

    def run(files):
        for name, text in (dict.fromkeys(FILES, SH) | {"helper.py": ""} | files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text.replace("HOME/", f"{tmp_path}/"))
            Path(name).chmod(0o755)
        assert check.run([next(iter(files)), "--json"]) == 0
        findings = json.loads(capsys.readouterr().out)["findings"]
        return [f["fix"].replace(str(tmp_path), "HOME") for f in findings if f["kind"] == "shared_files"]

    return run


DESCRIPTIONS = {
    "an argument": (CAT + "arguments = in.txt", SEND + "in.txt"),
    "the list grows": (CAT + "arguments = --in=in.txt\n" + SEND + "old.txt", SEND + "old.txt, in.txt"),
    "a sweep": (CAT + "arguments = in$(Process).txt\nqueue", SEND + "in$(Process).txt"),
    "in a folder": (CAT + "arguments = data/a.csv", f"{SEND}data/a.csv and {PRESERVE}"),
    "sent without its folder": (CAT + f"arguments = data/a.csv\n{SEND}data/a.csv", PRESERVE),
    "another input must stay flat": (
        CAT + f"arguments = data/a.csv b.csv\n{SEND}data/b.csv",
        SEND + "data/b.csv, data",
    ),
    "in the home": (CAT + "arguments = HOME/ref.fa", f"Write ref.fa there, and: {SEND}HOME/ref.fa"),
    "above the folder": (
        CAT + f"arguments = ../ref.fa\n{SEND}../ref.fa",
        "Write ref.fa there, which is its name in the sandbox.",
    ),
    "a venv's python": ("executable = HOME/venv/bin/python", IMAGE),
    "a program left behind": (
        "executable = lib.sh\ntransfer_executable = false",
        "transfer_executable = true",
    ),
    "no transfer": (CAT + "should_transfer_files = NO", "should_transfer_files = YES"),
    "a shell command": ("shell = sort in.txt > old.txt", SEND + "in.txt"),
    "transferred": (CAT + f"arguments = ./in.txt data/a.csv b.csv\n{SEND}in.txt, data, data/", None),
    "preserved": (CAT + f"arguments = data/a.csv\n{SEND}data/a.csv\n{PRESERVE}", None),
    "standard input": (CAT + "arguments = in.txt\ninput = in.txt", None),
    "outputs of an earlier run": (
        CAT + "arguments = out.txt -o old.txt in.txt\ntransfer_output_files = in.txt",
        None,
    ),
    "names by chance": (CAT + "arguments = test 7 . none.txt /etc/passwd", None),
    "only printed": ("executable = /bin/echo\narguments = in.txt", None),
    "the local universe": (CAT + "arguments = in.txt\nuniverse = local", None),
}


@pytest.mark.parametrize(("text", "fix"), DESCRIPTIONS.values(), ids=DESCRIPTIONS)
def test_a_description(fixes, text, fix):
    assert fixes({"x.sub": text + "\nqueue\n"}) == [fix] * bool(fix)


SCRIPTS = {
    "sourced": (SH + ". ./lib.sh", SEND + "lib.sh"),
    "beside the script": (SH + 'D=$(cd "$(dirname "$0")" && pwd)\n. "$D/near.sh"', SEND + "bin/near.sh"),
    "redirected": (SH + "wc -l <in.txt >old.txt 2>&1", SEND + "in.txt"),
    "built from an argument": (SH + 'N=$1\ncat "in${N}.txt"', SEND + "in$(Process).txt"),
    "a script that it runs": (SH + "python3 main.py", SEND + "helper.py, main.py"),
    "an activated venv": (SH + ". HOME/venv/bin/activate", IMAGE),
    "a venv's interpreter": ("#!HOME/venv/bin/python\n", IMAGE),
    "an output folder": (
        SH + "date > data/now",
        "Run `mkdir -p data` in the job, and add data to transfer_output_files.",
    ),
    "an output in the home": (
        SH + "date > HOME/now",
        'Write now there, and: transfer_output_remaps = "now = HOME/now"',
    ),
    "opened": (PY + "NAME = 'in.txt'\nopen(NAME)\nopen('old.txt', 'w')", SEND + "in.txt"),
    "opened beside the script": (
        PY + "HERE = Path(__file__).resolve().parent\nFILE = HERE / 'near.sh'\nFILE.read_text()",
        SEND + "bin/near.sh",
    ),
    "joined": (PY + "open(os.path.join(os.path.dirname(__file__), 'near.sh'))", SEND + "bin/near.sh"),
    "under ~": (SH + "cat ~/ref.fa", f"Write ref.fa there, and: {SEND}HOME/ref.fa"),
    "installed in the home": (SH + "tar xf /opt/tools.tar.gz -C ~\ncat ~/ref.fa", None),
    "a home of its own": (SH + "export HOME=$PWD\ncat ~/ref.fa", None),
    "conda": (SH + ". ~/conda/etc/conda.sh", IMAGE),
    "a venv on the PATH": (SH + "export PATH=HOME/venv/bin:$PATH", IMAGE),
    "R": ("#!/usr/bin/env Rscript\nx <- read.csv('in.txt')\n# source('lib.sh')", SEND + "in.txt"),
    "comments and messages": (SH + "# cat in.txt\necho in.txt\ncat <<END\ncat in.txt\nEND\n", None),
    "written first": (SH + "date > old.txt\ncat old.txt\nmkdir -p data\ndate > data/now", None),
    "optional": (SH + "[ -f lib.sh ] && . ./lib.sh", None),
    "unpacked": (SH + "tar xf /opt/tools.tar.gz\ncat data/a.csv", None),
    "another folder": (SH + "cd /etc\ncat in.txt", None),
    "an optional file": (PY + "try:\n    open('in.txt')\nexcept OSError:\n    pass", None),
    "not beside the script": (PY + "import helper, os", None),
}


@pytest.mark.parametrize(("text", "fix"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script(fixes, text, fix):
    files = {"x.sub": "executable = bin/job\narguments = $(Process)\nqueue 2", "bin/job": text + "\n"}
    assert fixes(files | {"main.py": "import helper"}) == [fix] * bool(fix)


@pytest.mark.parametrize("script", [SH + 'sort "$1" > "$2"', PY + "open(sys.argv[2], 'w')"])
def test_an_argument_that_the_script_writes_is_no_input(fixes, script):
    files = {"x.sub": "executable = job\narguments = in.txt old.txt\nqueue", "job": script}
    assert fixes(files) == [SEND + "in.txt"]


def test_modules_and_packages(fixes):
    files = {"x.sub": "executable = job\nqueue", "job": PY + "import helper\nfrom pkg.a import b"}
    assert fixes(files) == [SEND + "helper.py, pkg"]


def test_a_node_needs_what_its_parent_will_write(fixes):
    files = {
        "x.dag": "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B",
        "a.sub": "executable = /bin/date\noutput = made\nqueue",
        "b.sub": CAT + "arguments = made\nqueue",
    }
    assert fixes(files) == [SEND + "made"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from([SH, PY]), st.text("ab1=/.$(){}<>|&;#'\"\\` \n-", max_size=40))
def test_any_script_can_be_read(start, text):
    mentions = script_mentions("job", start + text, [Word("a", "$(a)")])
    assert all(0 < mention.line <= text.count("\n") + 2 for mention in mentions)
