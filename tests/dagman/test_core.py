from collections import Counter

import pytest
from dagman_harness import DagmanHarness, dag_of, jobs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roost.config import Config
from roost.dagman import effects as fx
from roost.dagman.nodes.states import NodeStatus
from roost.dagman.settings import within_pool_limits
from roost.dagman.shell import status_formats
from roost.jobs.dag.nodes_log import NodesLogState
from roost.jobs.dag.progress import waits
from roost.jobs.events import Code

CHAIN = jobs("A B") + "PARENT A CHILD B\n"
DIAMOND = jobs("A B C D") + "PARENT A CHILD B C\nPARENT B C CHILD D\n"
SCRIPTED = jobs("A") + "SCRIPT PRE A pre\nSCRIPT POST A post\n"
FINAL = "FINAL F n.sub\n"

STORIES = {
    "a diamond runs in order": (DIAMOND, {}, "submit A, submit B, submit C, submit D, exit 0"),
    "siblings go in order of declaration": (
        jobs("A B C D") + "PARENT A CHILD D C\nPARENT A CHILD B",
        {},
        "submit A, submit B, submit C, submit D, exit 0",
    ),
    "an empty DAG succeeds": ("", {}, "exit 0"),
    "a failure spares siblings": (DIAMOND, {"B": [1]}, "submit A, submit B, submit C, rescue A C, exit 1"),
    "a signal is a failure": (CHAIN, {"A": [-9]}, "submit A, rescue, exit 1"),
    "DONE and NOOP submit nothing": ("JOB A a DONE\nJOB B b NOOP\nPARENT A CHILD B", {}, "exit 0"),
    "a DONE child frees its own children": (
        jobs("A C") + "JOB B b DONE\nPARENT A CHILD B\nPARENT B CHILD C",
        {"A": [1]},
        "submit A, submit C, rescue C B, exit 1",
    ),
    "POST forgives": (SCRIPTED, {"A": [3]}, "PRE A, submit A, POST A, exit 0"),
    "POST condemns": (SCRIPTED, {"POST A": [1]}, "PRE A, submit A, POST A, rescue, exit 1"),
    "PRE fails the node": (SCRIPTED, {"PRE A": [1]}, "PRE A, rescue, exit 1"),
    "PRE_SKIP": (SCRIPTED + "PRE_SKIP A 4", {"PRE A": [4]}, "PRE A, exit 0"),
    "a retry starts from PRE": (
        SCRIPTED + "RETRY A 1",
        {"POST A": [1]},
        "PRE A, submit A, POST A, PRE A, submit A, POST A, exit 0",
    ),
    "retries run out": (CHAIN + "RETRY A 1", {"A": [1, 1]}, "submit A, submit A, rescue, exit 1"),
    "UNLESS-EXIT": (CHAIN + "RETRY A 9 UNLESS-EXIT 7", {"A": [1, 7]}, "submit A, submit A, rescue, exit 1"),
    "an abort wins over retries": (
        DIAMOND + "RETRY B 5\nABORT-DAG-ON B 3 RETURN 2",
        {"B": [3]},
        "submit A, submit B, submit C, rescue A, remove C, exit 2",
    ),
    "an abort on success": (CHAIN + "ABORT-DAG-ON A 0", {}, "submit A, exit 0"),
    "an abort on PRE's success": (SCRIPTED + "ABORT-DAG-ON A 0 RETURN 1", {}, "PRE A, rescue, exit 1"),
    "a job's abort status is POST's to judge": (
        SCRIPTED + "ABORT-DAG-ON A 3",
        {"A": [3]},
        "PRE A, submit A, POST A, exit 0",
    ),
    "an abort kills scripts": (
        jobs("A B") + "SCRIPT PRE ALL_NODES pre\nABORT-DAG-ON A 3",
        {"PRE A": [3]},
        "PRE A, PRE B, rescue, kill scripts, exit 3",
    ),
    "FINAL forgives": (CHAIN + FINAL, {"A": [1]}, "submit A, rescue, submit F, exit 0"),
    "FINAL condemns": (CHAIN + FINAL, {"F": [1]}, "submit A, submit B, submit F, rescue A B, exit 1"),
    "FINAL follows an abort": (
        CHAIN + FINAL + "ABORT-DAG-ON A 3",
        {"A": [3]},
        "submit A, rescue, submit F, exit 0",
    ),
    "a service goes first, and goes with the DAG": (
        jobs("A") + "SERVICE service n.sub",
        {},
        "submit service, submit A, remove service, exit 0",
    ),
    "no service for nothing": ("JOB A a NOOP\nSERVICE service n.sub", {}, "exit 0"),
    "a weak parent only has to end": (
        jobs("A B") + "WEAK PARENT A CHILD B",
        {"A": [1]},
        "submit A, submit B, rescue A B, exit 1",
    ),
    "a weak parent that never ran has not": (
        CHAIN + jobs("C") + "WEAK PARENT B CHILD C",
        {"A": [1]},
        "submit A, rescue, exit 1",
    ),
    "a save point": (
        CHAIN + "SAVE_POINT_FILE B b.save",
        {},
        "submit A, b.save A, submit B, exit 0",
    ),
    "priorities": (jobs("A B C") + "PRIORITY C 2\nPRIORITY A -1", {}, "submit C, submit B, submit A, exit 0"),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("text", "statuses", "trace"), STORIES.values(), ids=STORIES)
def test_story(text, statuses, trace):
    assert DagmanHarness(dag_of(text)).run(statuses) == trace


def test_attempts_beyond_the_retries_leave_none_for_the_rescue():
    harness = DagmanHarness(dag_of(jobs("A") + "RETRY A 1"), hold_failed=True, reset_retries=False)
    for _ in range(2):
        harness.end("A", 1)
    assert harness.core.nodes.snapshot(reset_retries=False).retries == {"A": (0, None)}


def test_post_may_run_after_a_failed_pre():
    text = jobs("A") + "SCRIPT PRE A pre\nSCRIPT POST A post $RETURN $PRE_SCRIPT_RETURN $JOBID"
    harness = DagmanHarness(dag_of(text), always_run_post=True)
    harness.end_script("PRE", "A", 5)
    assert harness.scripts["POST", "A"] == ["post", "-1004", "5", "-1.-1"]
    assert harness.run() == "PRE A, POST A, exit 0"


def test_script_macros_are_whole_words():
    macros = (
        "$job $RETURN x=$RETURN $JOBID $EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST"
        " $JOB_ABORT_COUNT $SUCCESS"
    )
    harness = DagmanHarness(dag_of(jobs("A") + f"SCRIPT POST A post {macros}"), sizes={"A": 4})
    harness.end("A", 0, proc=3)
    harness.end("A", 7, proc=1)
    assert harness.trace == ["submit A", "remove A"]
    harness.end("A", 0, proc=0)
    harness.event("A", Code.JOB_ABORTED, proc=2)
    assert " ".join(harness.scripts["POST", "A"]) == "post A 7 x=$RETURN 2.3 0,7 0:2,7:1 0,7,,0 1 False"


@pytest.mark.parametrize(
    ("tolerance", "trace"),
    [("2", "exit 0"), ("50%", "exit 0"), ("1 WAIT", "rescue, exit 1"), ("1", "remove A, rescue, exit 1")],
)
def test_tolerance(tolerance, trace):
    harness = DagmanHarness(dag_of(jobs("A") + f"TOLERANCE A {tolerance}"), sizes={"A": 4})
    assert harness.run({"A": [1, 1]}) == f"submit A, {trace}"


def test_a_deferred_script_frees_its_place_under_the_throttle():
    harness = DagmanHarness(dag_of(jobs("A B") + "SCRIPT DEFER 4 30 PRE ALL_NODES pre"), max_pre=1)
    harness.end_script("PRE", "A", 4)
    harness.end_script("PRE", "B")
    harness.wait(29)
    assert (harness.scripts, harness.core.wake_at) == ({}, 30)
    harness.wait(1)
    assert harness.run() == "PRE A, PRE B, submit B, PRE A, submit A, exit 0"


def test_holds_run_a_script_and_end_in_removal():
    harness = DagmanHarness(dag_of(jobs("A") + "SCRIPT HOLD A tell"), max_job_holds=2)
    harness.event("A", Code.JOB_HELD)
    harness.end_script("HOLD", "A", 1)
    harness.event("A", Code.JOB_RELEASED)
    harness.event("A", Code.JOB_HELD)
    assert harness.trace == ["submit A", "HOLD A", "remove A", "HOLD A"]


def test_jobs_that_never_materialized_end_with_their_cluster():
    harness = DagmanHarness(dag_of(jobs("A")), sizes={"A": 3})
    harness.event("A", Code.JOB_ABORTED)
    harness.event("A", Code.CLUSTER_REMOVE, proc=-1)
    assert harness.core.exit_code == 1


def test_max_jobs_and_categories():
    text = jobs("A B C D E") + "CATEGORY A big\nCATEGORY B big\nMAXJOBS big 1"
    harness = DagmanHarness(dag_of(text), max_jobs=3)
    assert list(harness.queue) == ["A", "C", "D"]
    harness.end("C")
    assert list(harness.queue) == ["A", "D", "E"]
    harness.end("A")
    assert list(harness.queue) == ["D", "E", "B"]


def test_max_idle_counts_jobs_that_do_not_run():
    harness = DagmanHarness(dag_of(jobs("A B C D")), max_idle=2)
    harness.event("A", Code.EXECUTE)
    assert list(harness.queue) == ["A", "B", "C"]
    harness.event("A", Code.JOB_EVICTED)
    harness.event("B", Code.EXECUTE)
    assert list(harness.queue) == ["A", "B", "C"]
    harness.tell(fx.Throttle({"max_idle": 3}))
    assert list(harness.queue) == ["A", "B", "C", "D"]


def test_an_idle_service_does_not_stall_the_dag():
    assert DagmanHarness(dag_of(CHAIN + "SERVICE service n.sub"), max_idle=1).run().endswith("exit 0")


def test_a_refusal_is_tried_again_later_and_a_bad_description_is_not():
    harness = DagmanHarness(
        dag_of(jobs("A B") + "RETRY B 3"), refuse={"A": True, "B": False}, max_submit_attempts=3
    )
    for wake_at in (1, 3):
        assert harness.core.wake_at == wake_at
        harness.wait(wake_at - harness.now)
    assert Counter(order.node.name for order in harness.orders) == {"A": 3, "B": 1}
    assert harness.trace == ["rescue", "exit 1"]


def test_a_node_that_cannot_be_submitted_is_not_retried_after_its_post_script():
    harness = DagmanHarness(dag_of(jobs("A") + "RETRY A 3\nSCRIPT POST A post"), refuse={"A": False})
    assert harness.run({"POST A": [1]}) == "POST A, rescue, exit 1"


def test_a_halt_lets_post_scripts_run_and_then_ends_the_dag():
    harness = DagmanHarness(dag_of(CHAIN + "SCRIPT POST A post"))
    harness.tell(fx.Halt(True))
    assert harness.run() == "submit A, POST A, rescue A, exit 1"


def test_a_halt_can_be_lifted():
    harness = DagmanHarness(dag_of(DIAMOND + jobs("E") + "PARENT B CHILD E"))
    harness.end("A")
    harness.tell(fx.Halt(True))
    harness.end("B")
    assert list(harness.queue) == ["C"]
    harness.tell(fx.Halt(False))
    assert list(harness.queue) == ["C", "E"]


def test_final_is_told_of_a_removal():
    harness = DagmanHarness(dag_of(CHAIN + FINAL))
    harness.tell(fx.Removed())
    assert harness.trace == ["submit A", "rescue", "remove A", "submit F"]
    assert (harness.orders[-1].dag_status, harness.orders[-1].failed_count) == (4, 0)


@pytest.mark.parametrize(("reset", "left"), [(True, 3), (False, 2)])
def test_a_rescue_file_has_the_retries(reset, left):
    harness = DagmanHarness(dag_of(CHAIN + "RETRY A 3"), reset_retries=reset)
    harness.end("A", 1)
    harness.tell(fx.Removed())
    assert harness.saves[0].retries == {"A": (left, None)}


def test_counts_and_waits():
    harness = DagmanHarness(dag_of(DIAMOND))
    harness.end("A")
    harness.event("C", Code.EXECUTE)
    assert waits(harness.dag, NodesLogState(harness.log)) == {"D": ["B", "C"]}
    harness.end("B", 1)
    counts = {name: count for name, count in status_formats.job_attributes(harness.core).items() if count}
    nodes = {f"DAG_Nodes{name}": 1 for name in ("Done", "Queued", "Failed", "Futile")} | {"DAG_NodesTotal": 4}
    assert (
        counts
        == {"DAG_Status": 2, "DAG_JobsSubmitted": 3, "DAG_JobsRunning": 1, "DAG_JobsCompleted": 1} | nodes
    )


@pytest.mark.parametrize(
    ("first", "state"), [("JOB n0 n NOOP", NodeStatus.DONE), ("JOB n0 n", NodeStatus.FUTILE)]
)
def test_a_long_chain_does_not_recurse(first, state):
    rest = "".join(f"JOB n{n} n NOOP\nPARENT n{n - 1} CHILD n{n}\n" for n in range(1, 5000))
    harness = DagmanHarness(dag_of(f"{first}\n{rest}"))
    harness.run({"n0": [1]})
    assert harness.core.nodes[harness.dag.nodes["n4999"]].state is state


@st.composite
def dag_texts(draw):
    names = [f"n{n}" for n in range(draw(st.integers(1, 6)))]
    lines = [f"JOB {name} n.sub" for name in names] + draw(st.sampled_from([[], ["FINAL F n.sub"]]))
    for index, name in enumerate(names):
        parents = " ".join(sorted(draw(st.sets(st.sampled_from(names[:index]))))) if index else ""
        extras = [f"RETRY {name} 2", f"SCRIPT PRE {name} s", f"SCRIPT POST {name} s", f"CATEGORY {name} c"]
        lines += [line for line in extras if draw(st.booleans())]
        lines += [f"{draw(st.sampled_from(['', 'WEAK']))} PARENT {parents} CHILD {name}"] * bool(parents)
    return "\n".join([*lines, "MAXJOBS c 1"])


def play_out(dag, failing, choose, crash):
    """What fails depends only on the node, the stage and the try, so every order gives one result."""
    harness = DagmanHarness(dag, max_jobs=2)
    while not harness.core or harness.core.exit_code is None:
        if not harness.core and (not harness.queue or choose([True, False])):
            harness.restart(crash=crash(["before", "after"]))
            continue
        scripts = list(harness.scripts) if harness.core else []
        stage, name = choose([*scripts, *(("job", name) for name in harness.queue)])
        tries = [order.try_number for order in harness.orders if order.node.name == name]
        try_number = tries[-1] if stage == "job" else harness.core.nodes[dag.nodes[name]].try_number
        status = int((stage, name, try_number) in failing)
        if crash(["now"]):
            harness.core = None
        if stage == "job":
            harness.end(name, status, crash=crash(["before", "after"]))
        else:
            harness.end_script(stage, name, status, crash=crash(["before", "after"]))
        assert len(harness.queue) <= 2
        assert sum(dag.nodes[name].category == "c" for name in harness.queue) <= 1
    states = {task.node.name: task.state for task in harness.core.nodes}
    return (
        harness.core.exit_code,
        states,
        Counter(step for step in harness.trace if step.startswith("submit")),
    )


FAILURES = st.tuples(
    st.sampled_from(["PRE", "job", "POST"]), st.sampled_from(["n0", "n1", "n2", "n3", "F"]), st.integers(0, 2)
)


@settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(text=dag_texts(), failing=st.sets(FAILURES, max_size=12), random=st.randoms(use_true_random=True))
def test_crashes_change_neither_the_result_nor_what_is_submitted(text, failing, random):
    dag = dag_of(text)
    undisturbed = play_out(dag, failing, lambda choices: choices[0], lambda _: None)
    crashing = play_out(dag, failing, random.choice, lambda ways: random.choice([None, None, None, *ways]))
    assert crashing == undisturbed


PROVISIONED = "PROVISIONER P n.sub\nSERVICE service n.sub\n" + jobs("A")


def test_nodes_wait_for_the_provisioner_which_takes_no_place_under_maxjobs(tmp_path):
    harness = DagmanHarness(dag_of(PROVISIONED, tmp_path), max_jobs=1)
    harness.restart()
    assert harness.trace == ["submit P"]
    harness.tell(fx.Provisioned())
    harness.restart()
    harness.end("A")
    assert (harness.trace, harness.core.exit_code) == (["submit P", "submit service", "submit A"], None)
    assert harness.run().endswith("remove service, exit 0")


def test_a_provisioner_that_ends_without_its_word_fails_the_dag(tmp_path):
    assert DagmanHarness(dag_of(PROVISIONED, tmp_path)).run() == "submit P, rescue, exit 1"


def test_a_paused_dag_starts_nothing_and_stays(tmp_path):
    harness = DagmanHarness(dag_of(CHAIN + "SCRIPT POST A post", tmp_path))
    harness.tell(fx.Pause(True))
    harness.end("A")
    assert (harness.trace, harness.core.exit_code) == (["submit A"], None)
    harness.tell(fx.Pause(False))
    assert harness.run() == "submit A, POST A, submit B, exit 0"


@pytest.mark.parametrize(
    ("limits", "first"), [({"max_submits": 2, "submit_interval_s": 5}, "AB"), ({"submit_delay_s": 5}, "A")]
)
def test_paced_submissions_wait_for_the_interval(tmp_path, limits, first):
    harness = DagmanHarness(dag_of(jobs("A B C D E"), tmp_path), **limits)
    for name in first:
        harness.end(name)
    harness.wait(4)
    assert (len(harness.trace), harness.core.exit_code) == (len(first), None)
    harness.wait(1)
    assert len(harness.trace) == 2 * len(first)


@pytest.mark.parametrize(
    ("config", "asked", "granted"),
    [
        ("", {"max_jobs": 5000, "max_idle": 5000, "max_pre": 3}, [5000, 1000, 3]),
        ("", {"max_jobs": -1, "max_idle": 0}, [0, 1000]),
        ("DAGMAN_DISABLE_ADMIN_THROTTLE_LIMITING = true", {"max_idle": 0, "max_pre": 50}, [0, 50]),
    ],
)
def test_the_pools_throttles_are_the_most_that_a_dag_gets(config, asked, granted):
    assert list(within_pool_limits(asked, Config.from_text(config)).values()) == granted
