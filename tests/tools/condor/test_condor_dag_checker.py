import json
from pathlib import Path

import pytest

from roost.tools.condor import condor_dag_checker

TRUE = "executable = /bin/true\n"


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config").touch()
    monkeypatch.setenv("CONDOR_CONFIG", str(tmp_path / "config"))

    def run(text, *flags, **files):
        for name, content in {"w.dag": text, **files}.items():
            Path(name).write_text(content)
        return condor_dag_checker.run([*flags, "w.dag"]), capsys.readouterr().out

    return run


MISTAKES = {
    "all are listed": (
        "JOB\nJOB x a\nJOB x a\nRETRY y 1\nPARENT x CHILD z",
        {},
        [
            (1, "Missing node name"),
            (3, "Node x is already defined in the DAG"),
            (4, "References undefined node y"),
            (5, "References to undefined nodes: Children [z]"),
        ],
    ),
    "a + in a name": ("JOB a+b n", {}, [(1, "Node name contains illegal charater")]),
    "unless the DAG allows it": (
        "JOB a+b n\nCONFIG c",
        {"c": "DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS = true"},
        [],
    ),
    "a script is sought in its node's folder": (
        "JOB x n DIR d\nJOB y n DIR d\nSCRIPT PRE ALL_NODES s",
        {"s": ""},
        [(3, "Script file does not exist")],
    ),
    "VARS count": ('JOB x n\nVARS x program="/bin/true" spare="1"', {"n": "executable = $(program)"}, []),
    "a sub-DAG's lines": (
        "SUBDAG EXTERNAL x s",
        {"s": "\nSUBDAG EXTERNAL y w.dag"},
        [(1, "s:2>Recursive sub-DAG detected")],
    ),
    "common files differ": (
        "JOB x n\nJOB y m",
        {"n": TRUE + '+CommonInputFiles = "1"', "m": TRUE + '+CommonInputFiles = "2"'},
        [(2, "Submit:-1:Multiple differing common input transfer lists declared in DAG")],
    ),
}


@pytest.mark.parametrize(("text", "files", "expected"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes(check, text, files, expected):
    status, output = check(text, "-json", "-CheckExternalFiles", **files)
    errors = json.loads(output)[0].get("Errors", [])
    assert [(error["SourceLine"], error["Reason"]) for error in errors] == expected
    assert status == bool(expected)


@pytest.mark.parametrize(
    ("flag", "arcs", "widths"), [("-JoinNodes", 5, [2, 1, 3]), ("-NoJoinNodes", 6, [2, 3])]
)
def test_statistics(check, flag, arcs, widths):
    text = "".join(f"JOB {name} n\n" for name in "abcde") + "PARENT a b CHILD c d e\nFINAL f n"
    (report,) = json.loads(check(text, "-json", flag)[1])
    assert [report[key] for key in ("NumNodes", "NumArcs", "WidthByDepth", "FinalNode")] == [
        5,
        arcs,
        widths,
        "f",
    ]


def test_a_cycle_and_a_missing_file_as_text(check):
    status, output = check("JOB a n\nJOB b w\nPARENT a b CHILD b", "-CheckJDL", "-Strict", n=TRUE)
    assert status == 1
    assert output.strip().split("\n\t* ") == [
        "Detected 2 issues in w.dag:",
        "w.dag:2 Submit JDL does not exist",
        "w.dag Cycle detected: a -> b -> b",
    ]


def test_a_bad_command_line_has_its_own_status(check):
    assert check("", "-json", "-statistics") == (2, "")
