from pathlib import Path

import pytest
from dagman_harness import dag_of, jobs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roost.base.errors import UserError
from roost.config import Config
from roost.config.macros import Location
from roost.jobs.dag import parser
from roost.jobs.dag.graph import Abort, DotFile, Script, StatusFile, Variable
from roost.jobs.dag.line import SYNTAX
from roost.jobs.dag.parser import read_dag

CONFIG = Config.from_text("")
PAIR = jobs("A B") + "PARENT A CHILD B\n"
FUZZING = settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parents(dag):
    return {name: " ".join(up.name for up in node.parents()) for name, node in dag.nodes.items()}


NODE_LINES = {
    "Retry A 3 unless-exit -9": {"retries": 3, "unless_exit": -9},
    "ABORT-DAG-ON A 10": {"abort": Abort(10, 10)},
    "abort_dag_on A 10 return 1": {"abort": Abort(10, 1)},
    "PRE_SKIP all_nodes 2\nPRIORITY A -4\nCATEGORY A big": {"pre_skip": 2, "priority": -4, "category": "big"},
    "RETRY A 10\nRETRY ALL_NODES 3": {"retries": 3},
    "DONE A": {"done": True},
    "SAVE_POINT_FILE A": {"save_file": "A-main.dag.save"},
    "SAVE_POINT_FILE A ./here": {"save_file": "./here"},
    "SCRIPT DEFER 4 60 DEBUG o.txt all POST A p.sh $JOB  x": {
        "scripts": {"POST": Script(["p.sh", "$JOB", "x"], 4, 60, "o.txt", "ALL", Location("main.dag", 1))}
    },
    r'VARS A x="a \"b\" \\ \n"  y = ""': {
        "variables": {"x": Variable("x", r'a "b" \ \n', None), "y": Variable("y", "", None)}
    },
    'VARS A My.T="1"\nVARS A APPEND \\\n  +t="2"': {"variables": {"my.t": Variable("My.t", "2", True)}},
}


@pytest.mark.parametrize(("text", "expected"), NODE_LINES.items())
def test_a_command_may_come_before_its_node(text, expected):
    node = dag_of(f"{text}\nJOB A a.sub").nodes["A"]
    assert {name: getattr(node, name) for name in expected} == expected


def test_all_nodes_leaves_out_final_services_and_splices():
    dag = dag_of("JOB A a\nFINAL F f\nSERVICE S s\nSPLICE X x.dag\nSCRIPT PRE ALL_NODES p", x=jobs("B"))
    assert [name for name, node in dag.nodes.items() if node.scripts] == ["A"]


def test_inline_descriptions_keep_their_lines():
    nodes = dag_of("""
        JOB A {
            executable = a
            # note
            +List = { 1 }
        } DIR d NOOP
        JOB B shared
        SUBMIT-DESCRIPTION shared @=end
            queue 2
        @end
    """).nodes
    assert (nodes["A"].inline.text, nodes["A"].folder) == ("executable = a\n\n+List = { 1 }\nqueue", "d")
    assert nodes["B"].inline.text == "queue 2"


def test_splices_nest_and_connect_by_their_ends():
    Path("in").mkdir()
    Path("in/pair.dag").write_text(
        "JOB A a\nJOB B b DIR deep\nPARENT A CHILD B\nCATEGORY A c\nCATEGORY B +all"
    )
    dag = dag_of(
        "JOB X x\nSPLICE S two.dag\nINCLUDE more.dag\nPARENT X CHILD S\nMAXJOBS S+P+c 7",
        two="SPLICE P pair.dag DIR in\nJOB lone l\nMAXJOBS P+c 1\nMAXJOBS +all 2",
        more="PARENT S CHILD Y\nJOB Y y",
    )
    assert parents(dag) == {"X": "", "S+P+A": "X", "S+P+B": "S+P+A", "S+lone": "X", "Y": "S+P+B S+lone"}
    assert [(node.folder, node.category) for node in dag.nodes.values()][1:3] == [
        ("in", "S+P+c"),
        ("in/deep", "+all"),
    ]
    assert dag.category_limits == {"S+P+c": 7, "+all": 2}


def test_several_files_are_numbered_and_may_keep_their_folders():
    Path("d").mkdir()
    for path in ("one.dag", "d/two.dag"):
        Path(path).write_text(jobs("A"))
    dag = read_dag(["one.dag", "d/two.dag"], use_dag_dir=True)
    assert {name: node.folder for name, node in dag.nodes.items()} == {"0.A": "", "1.A": "d"}


def test_a_path_may_be_quoted():
    text = (
        """JOB A "my a.sub" DIR 'my folder' NOOP\nJOB B it's.sub\nINCLUDE "an other.dag"\nDOT "a g" UPDATE"""
    )
    dag = dag_of(text, **{"an other": 'SUBDAG EXTERNAL S "s.dag"'})
    assert [(node.folder, node.source) for node in dag.nodes.values()] == [
        ("my folder", "my a.sub"),
        ("", "it's.sub"),
        ("", "s.dag"),
    ]
    assert dag.dot_file.path == "a g"


def test_a_dags_own_folder_has_its_configuration_but_not_its_reports():
    Path("in").mkdir()
    Path("in/w.dag").write_text("CONFIG c\nDOT g\nNODE_STATUS_FILE s\nJOBSTATE_LOG j")
    dag = read_dag(["in/w.dag"], use_dag_dir=True)
    assert dag.config_file == str(Path("in/c").absolute())
    assert (dag.dot_file.path, dag.status_file.path, dag.jobstate_log) == ("g", "s", "j")


def test_commands_about_the_whole_dag():
    text = "DOT g UPDATE DONT-OVERWRITE INCLUDE h\nNODE_STATUS_FILE s 5 ALWAYS-UPDATE\nSPLICE X x.dag"
    dag = dag_of(text, x="JOBSTATE_LOG j\nJOB A a")
    assert (dag.dot_file, dag.status_file) == (DotFile("g", True, False, "h"), StatusFile("s", 5, True))
    assert (dag.jobstate_log, dag.warnings) == ("", ["x.dag:1: JOBSTATE_LOG has no effect in a splice."])


MISTAKES = {
    "PARENT A CHILD b": "main.dag:4: unknown node 'b'.\n  The nearest name is B.",
    "RETRY C 1": "main.dag:4: unknown node 'C'",
    "PARENT B CHILD A": "main.dag:4: this line closes a cycle: A -> B -> A.",
    "PARENT B CHILD B": "main.dag:4: this line closes a cycle: B -> B.",
    "JOB C c\nPARENT C CHILD A\nPARENT B CHILD C": "main.dag:6: this line closes a cycle: C -> A -> B -> C.",
    "PARENT A B": "at least one child",
    "JOB A again": "already the name of the node at main.dag:1",
    "JOB child c": "cannot be a name",
    "JOB C": "the file is missing.\n  Expected: JOB NAME SUBMIT_FILE",
    "JOB C c # note": "A comment needs a line of its own.",
    "JOB C {\nexecutable = x": "main.dag:4: this description has no closing }",
    "RETRY A many": "must be a whole number, not 'many'",
    "PRE_SKIP A 0": "must be from 1 to 255",
    "VARS A x=1": "with its value in double quotes",
    'VARS A Queue_size="1"': "cannot begin with queue",
    "VARS A x=\u201c1\u201d": "typographic",
    "FINAL F f\nPARENT A CHILD F": "PARENT cannot name F, which is a FINAL node",
    "FINAL F f\nFINAL G g": "one FINAL node",
    "SUBDAG S s.dag": "EXTERNAL is missing",
    "SPLICE S other.dag\nRETRY S 1": "cannot apply to the splice",
    "INCLUDE main.dag": "includes or splices itself",
    "INCLUDE absent.dag": "main.dag:4: cannot read the DAG file absent.dag",
    "CONFIG a\nCONFIG b": "one configuration file",
    "PROVISIONER P p\nPROVISIONER Q q": "one PROVISIONER node",
    "PIN_IN A 1": "does not support PIN_IN",
    "DONE ALL_NODES": "Name each node.",
    "REJECT": "must not run",
    "PARNET A CHILD B": "The nearest is PARENT.",
    "executable = x": "condor_submit",
}


@pytest.mark.parametrize(("text", "message"), MISTAKES.items())
def test_mistake(text, message):
    with pytest.raises(UserError) as caught:
        dag_of(PAIR + text, other=jobs("Z"))
    assert message in str(caught.value)


def test_an_empty_file_is_warned_of():
    assert dag_of("").warnings == ["main.dag has no nodes."]


def test_a_file_from_another_system_reads_alike():
    Path("w.dag").write_bytes(b"\xef\xbb\xbf" + PAIR.replace("\n", "\r\n\r\n").replace(" ", "\xa0").encode())
    assert parents(read_dag(["w.dag"])) == {"A": "", "B": "A"}


def test_a_dense_line_is_one_edge():
    ups, downs = (" ".join(f"{side}{n}" for n in range(1000)) for side in "ud")
    dag = dag_of(jobs(ups) + jobs(downs) + f"PARENT {ups} CHILD {downs}")
    assert sum(len(node.edges_in) + len(node.edges_out) for node in dag.nodes.values()) == 2000


def test_includes_go_to_any_depth_but_not_in_any_number(monkeypatch):
    deep = {f"d{n}": f"INCLUDE d{n + 1}.dag" for n in range(1500)}
    assert list(dag_of("INCLUDE d0.dag", **deep, d1500=jobs("A")).nodes) == ["A"]
    monkeypatch.setattr(parser, "MAX_FILES", 500)
    doubling = {f"d{n}": f"INCLUDE d{n + 1}.dag\n" * 2 for n in range(60)}
    with pytest.raises(UserError, match="over 500 files"):
        dag_of("INCLUDE d0.dag", **doubling, d60="")


WORDS = 'A B ALL_NODES CHILD PRE DIR DEFER EXTERNAL SET RETURN 1 -1 50% x="y" " \\ { } @= = # main.dag \u00b2'


@FUZZING
@given(
    st.lists(st.tuples(st.sampled_from(list(SYNTAX)), st.lists(st.sampled_from(WORDS.split()), max_size=4)))
)
def test_any_words_give_a_dag_or_an_error_with_a_line(lines):
    try:
        dag, problem = dag_of(jobs("A B") + "\n".join(" ".join([head, *rest]) for head, rest in lines)), ""
    except UserError as error:
        dag, problem = None, error.problem
    assert {"A", "B"} <= dag.nodes.keys() if dag else problem.startswith("main.dag:")


@FUZZING
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=8))
def test_a_cycle_is_refused_exactly_when_there_is_one(edges):
    reachable = set(edges)
    for _ in range(6):
        reachable |= {(a, d) for a, b in reachable for c, d in reachable if b == c}
    try:
        dag_of(jobs("0 1 2 3 4 5") + "".join(f"PARENT {a} CHILD {b}\n" for a, b in edges))
        cycle = []
    except UserError as error:
        cycle = [int(name) for name in error.problem.rpartition(": ")[2].strip(".").split(" -> ")]
    assert bool(cycle) == any(a == b for a, b in reachable)
    assert all((cycle[n], cycle[n + 1]) in edges for n in range(len(cycle) - 1))


def test_a_description_reaches_into_splices_and_the_outermost_first_one_wins():
    shared = "SUBMIT-DESCRIPTION d {{\nx = {}\n}}\n".format
    dag = dag_of(shared(1) + shared(2) + "SPLICE S s.dag", s=shared(3) + "JOB A d")
    assert (dag.nodes["S+A"].inline.text, len(dag.warnings)) == ("x = 1\nqueue", 2)
