import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from roost.classads.formats import read_ads
from roost.client import htcondor2
from roost.client.pool import Pool
from roost.config import load
from roost.jobs.dag import nodes_log
from roost.jobs.dag.progress import waiting_nodes
from roost.jobs.events import LogReader, format_event
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection
from tests.support import nodes_logs as logs

CHAIN = """
    JOB first  step.sub
    JOB gated  step.sub
    JOB last   step.sub
    PARENT first CHILD gated
    PARENT gated CHILD last
"""


@pytest.fixture(scope="module")
def shared_pool(start_module_pool):
    return start_module_pool()


@pytest.fixture
def pool(shared_pool, tmp_path):
    """step.sub traces its node, waits for the file go if that is "gated", and fails if NODE.broken exists."""
    pool = shared_pool
    pool.work = tmp_path
    pool.write("step.sh", f"""
        #!/bin/sh
        echo "$*" >>{tmp_path}/trace
        [ "$1" != gated ] || until [ -e {tmp_path}/go ]; do sleep 0.02; done
        [ ! -e "$1.broken" ]
    """)  # fmt: skip
    pool.write(
        "step.sub", "executable = step.sh\narguments = $(JOB) $(more)\nshould_transfer_files = NO\nqueue"
    )
    yield pool
    with client(pool) as schedd:
        schedd.act("remove", Selection())
        pool.wait_for(lambda: not list(schedd.jobs()), "an empty queue")


def start(pool, text, *flags):
    pool.write("w.dag", text)
    return int(re.search(r"submitted to cluster (\d+)", pool.out("condor_submit_dag", *flags, "w.dag"))[1])


def final(pool, cluster, *attributes):
    """Wait for a job to reach the history, and give these attributes as -af would."""
    with client(pool) as schedd:
        selection = Selection([JobId(cluster, 0)])
        ad = pool.wait_for(lambda: list(schedd.history(selection)), f"the end of job {cluster}")[0]
    return " ".join(str(ad.get(name)) for name in attributes)


def outcome(pool, dag, *attributes):
    return final(pool, dag, "ExitCode", *attributes)


def trace(pool):
    return "|".join(pool.read("trace").splitlines())


def await_gate(pool):
    pool.wait_for(lambda: "gated" in trace(pool), "the gated node")


def client(pool):
    return Pool(load(pool.env["CONDOR_CONFIG"]))


def test_the_example(pool):
    shutil.copytree(Path(__file__).parents[2] / "examples/diamond", pool.work, dirs_exist_ok=True)
    pool.run("condor_submit_dag", "diamond.dag")
    pool.run("condor_wait", "diamond.dag.dagman.log")
    assert pool.read("total.txt") == "5050\n"
    assert pool.read("diamond.dag.dagman.out").endswith("EXITING WITH STATUS 0\n")
    assert pool.read("diamond.dag.lib.err") == ""


def test_what_a_node_is_given(pool):
    pool.write(
        "sub/own.sub", 'executable = /bin/true\nx = file\ny = file\n+Got = "$(x) $(y) $(RETRY)"\nqueue'
    )
    text = """
        JOB A step.sub
        JOB B own.sub DIR sub
        VARS B PREPEND x="dag"
        VARS B APPEND y=" dag " +Tag="\\"$(JOB)\\""
        PRIORITY B 5
        PARENT A CHILD B
    """
    dag = start(pool, text, "-Batch-Name", "my run", "-priority", "2", "-append", "accounting_group = lab")
    assert outcome(pool, dag, "DAG_NodesDone", "DAG_JobsCompleted") == "0 2 2"
    names = ["Got", "Tag", "JobPrio", "DAGManJobId", "DAGParentNodeNames", "JobBatchName", "AcctGroup", "Iwd"]
    expected = f"file  dag  0 B 7 {dag} A my run lab {pool.work}/sub"
    assert final(pool, dag + 2, *names) == expected


def test_scripts_get_the_variables_that_are_named(pool, monkeypatch):
    pool.write("show.sh", '#!/bin/sh\necho "$A,$B,$C,$D,$E" >trace')
    for name in "ABC":
        monkeypatch.setitem(pool.env, name, name.lower())
    text = "JOB N n NOOP\nSCRIPT PRE N show.sh\nENV GET A\nENV SET D=d"
    assert outcome(pool, start(pool, text, "-include_env", "B", "-insert_env", "E=e")) == "0"
    assert trace(pool) == "a,b,,d,e"


def test_vars_win_over_an_inline_description(pool):
    text = 'JOB A {\nexecutable = step.sh\nmore = own\narguments = $(more)\n}\nVARS A more="dag"'
    assert (outcome(pool, start(pool, text)), trace(pool)) == ("0", "dag")


def test_a_bad_dag_is_refused_and_leaves_nothing(pool):
    pool.write("w.dag", CHAIN + "PARENT last CHILD first")
    done = pool.run("condor_submit_dag", "w.dag", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "w.dag:6: this line closes a cycle: first -> gated -> last -> first" in done.stderr
    assert list(pool.work.glob("w.dag.*")) == []


def test_failure_reports_and_rescue(pool):
    pool.write("go", "")
    broken = pool.write("gated.broken", "")
    dag = start(pool, CHAIN + "RETRY gated 1\nNODE_STATUS_FILE status\nJOBSTATE_LOG states\nDOT g.dot UPDATE")
    assert outcome(pool, dag, "DAG_Status", "DAG_NodesFutile") == "1 2 1"
    assert [ad.get("NodeStatus") for ad in read_ads(pool.read("status"))] == [None, 5, 6, 7, None]
    assert '"gated" [shape=box label="gated (E)"]' in pool.read("g.dot")
    states = [line.split()[2] for line in pool.read("states").splitlines() if " first " in line]
    assert states == ["SUBMIT", "EXECUTE", "JOB_TERMINATED", "JOB_SUCCESS"]
    metrics = json.loads(pool.read("w.dag.metrics"))
    assert [metrics[key] for key in ("exitcode", "nodes", "nodes_failed", "jobs_submitted")] == [1, 3, 1, 3]
    assert re.findall(r"DAG Node: (\S+)", pool.read("w.dag.nodes.log")) == ["first", "gated", "gated"]
    assert "Retrying node gated (retry #1 of 1)..." in pool.read("w.dag.dagman.out")
    broken.unlink()
    assert outcome(pool, start(pool, CHAIN)) == "0"
    assert trace(pool) == "first|gated|gated|gated|last"


def test_a_link_or_a_pipe_that_the_dag_names_is_not_replaced(pool):
    (pool.work / "status").symlink_to("target")
    os.mkfifo(pool.work / "pipe")
    assert outcome(pool, start(pool, "JOB first step.sub\nNODE_STATUS_FILE status\nDOT pipe")) == "0"
    assert ((pool.work / "status").is_symlink(), (pool.work / "pipe").is_fifo()) == (True, True)
    assert [ad.get("NodeStatus") for ad in read_ads(pool.read("target"))] == [None, 5, None]


def test_scripts_and_a_node_that_cannot_be_submitted(pool):
    pool.write("write.sh", "#!/bin/sh\necho rewriting\nsed -i 's/(more)/(RETRY)/' step.sub")
    text = """
        JOB A step.sub
        JOB B step.sub
        JOB C absent.sub
        JOB D step.sub
        SCRIPT DEBUG pre.txt STDOUT PRE B write.sh
        SCRIPT POST C step.sh $NODE $RETURN
        SCRIPT PRE D absent.sh
        PARENT A CHILD B
        PARENT B CHILD C
    """
    assert outcome(pool, start(pool, text)) == "1"
    assert trace(pool) == "A|B 0|C -1001"
    assert re.fullmatch(r"\*\*\* Node=B Type=PRE .*\nrewriting\n", pool.read("pre.txt"))
    assert all(
        f"{name}: No such file" in pool.read("w.dag.dagman.out") for name in ("absent.sub", "absent.sh")
    )


def test_the_schedds_refusal_of_one_node_spares_the_others(pool):
    pool.write("own.conf", "DAGMAN_MAX_SUBMIT_ATTEMPTS = 1")
    text = 'JOB A step.sub\nJOB B step.sub\nVARS A +RemoteHost="1"\nCONFIG own.conf'
    assert outcome(pool, start(pool, text)) == "1"
    assert trace(pool) == "B"


def test_a_sub_dag_is_rescued_on_its_own(pool):
    pool.write("in/inner.dag", "JOB X ../step.sub DIR .\nJOB Y ../step.sub\nPARENT X CHILD Y")
    shutil.copy(pool.work / "step.sh", pool.work / "in")
    broken = pool.write("in/Y.broken", "")
    text = "SUBDAG EXTERNAL S inner.dag DIR in\nJOB Z step.sub\nPARENT S CHILD Z"
    assert outcome(pool, start(pool, text)) == "1"
    broken.unlink()
    assert outcome(pool, start(pool, text)) == "0"
    assert trace(pool) == "X|Y|Y|Z"


def test_a_running_dag_shows_as_a_batch_and_says_what_waits(pool):
    dag = start(pool, CHAIN)
    await_gate(pool)
    pool.wait_for(
        lambda: re.search(rf"w\.dag\+{dag} .* 1 +1 +_ +3 ", pool.out("condor_q")), "the batch's row"
    )
    with client(pool) as schedd:
        assert waiting_nodes(next(schedd.jobs()), schedd.now) == {"last": ["gated"]}
    assert "running already" in pool.run("condor_submit_dag", "-force", "w.dag", check=False).stderr


def test_removal_takes_the_nodes_and_runs_final(pool):
    pool.write("inner.dag", "JOB gated step.sub")
    text = 'SUBDAG EXTERNAL S inner.dag\nFINAL tidy step.sub\nVARS tidy more="$(DAG_STATUS)"'
    dag = start(pool, text)
    await_gate(pool)
    pool.run("condor_rm", dag)
    pool.wait_until_empty()
    assert trace(pool) == "gated|tidy 4"
    assert sorted(path.name for path in pool.work.glob("*.rescue*")) == [
        "inner.dag.rescue001",
        "w.dag.rescue001",
    ]


WITH_FINAL = CHAIN + 'FINAL tidy step.sub\nVARS tidy more="$(DAG_STATUS)"\n'


def remove_while_held(pool, dag):
    hold(pool, dag)
    pool.run("condor_rm", dag)


def remove_while_idle(pool, dag):
    hold(pool, dag)
    pool.run("condor_qedit", dag, "Requirements", "false")
    pool.run("condor_release", dag)
    pool.run("condor_rm", dag)


def remove_by_policy_while_held(pool, dag):
    pool.run("condor_qedit", dag, "PeriodicRemove", "JobStatus == 5")
    pool.run("condor_hold", dag)


def remove_by_policy_while_running(pool, dag):
    pool.run("condor_qedit", dag, "PeriodicRemove", "true")


def remove_while_starting(pool, dag):
    hold(pool, dag)
    with client(pool) as schedd:
        for action in ("release", "remove"):
            schedd.act(action, Selection([JobId(dag, 0)]))


def remove_after_a_restart(pool, dag):
    pool.run("condor_qedit", dag, "Requirements", "false")
    pool.kill("schedd")
    pool.wait_for(lambda: pool.run("condor_rm", dag, check=False).returncode == 0, "the schedd")


@pytest.mark.parametrize(
    "remove",
    [
        remove_while_held,
        remove_while_idle,
        remove_by_policy_while_held,
        remove_by_policy_while_running,
        remove_while_starting,
        remove_after_a_restart,
    ],
)
def test_every_removal_leaves_a_rescue_file_and_runs_final(pool, remove):
    dag = start(pool, WITH_FINAL)
    await_gate(pool)
    remove(pool, dag)
    pool.wait_until_empty()
    assert trace(pool) == "first|gated|tidy 4"
    assert pool.read("w.dag.rescue001").endswith("\n\nDONE first\n")
    assert not (pool.work / "w.dag.lock").exists()


def test_the_halt_file(pool):
    dag = start(pool, CHAIN)
    await_gate(pool)
    pool.write("w.dag.halt", "")
    pool.write("go", "")
    assert outcome(pool, dag, "DAG_Status") == "1 6"
    assert pool.read("w.dag.rescue001").endswith("DONE first\nDONE gated\n")


def hold(pool, dag):
    pool.run("condor_hold", dag)
    pool.wait_for(lambda: "Stopping" in pool.read("w.dag.dagman.out"), "DAGMan to stop")


@pytest.mark.parametrize("victim", ["dagman", "schedd"])
def test_a_killed_process_costs_no_node_a_second_run(pool, victim):
    dag = start(pool, CHAIN)
    await_gate(pool)
    if victim == "dagman":
        os.kill(int(pool.read("w.dag.lock")), signal.SIGKILL)
    else:
        pool.kill("schedd")
    pool.write("go", "")
    assert outcome(pool, dag, "JobRunCount") == "0 2"
    assert trace(pool) == "first|gated|last"


def test_what_the_log_lacks_is_found_in_the_history(pool):
    dag = start(pool, CHAIN)
    await_gate(pool)
    hold(pool, dag)
    log = pool.read("w.dag.nodes.log")
    pool.write("go", "")
    outcome(pool, dag + 2)
    pool.write("w.dag.nodes.log", log[: log.rindex("\n000 (") + 1])
    pool.run("condor_release", dag)
    assert outcome(pool, dag) == "0"
    assert trace(pool) == "first|gated|last"


def test_a_submission_that_was_cut_off_is_made_under_its_id(pool):
    with client(pool) as schedd:
        cluster = schedd.new_clusters().first
    pool.write("w.dag.journal", format_event(nodes_log.submitted("A", 0, cluster, 1, 0)))
    assert outcome(pool, start(pool, "JOB A step.sub", "-DoRecovery")) == "0"
    assert (trace(pool), final(pool, cluster, "DAGNodeName")) == ("A", "A")


def test_a_held_sub_dag_is_cleaned_up_with_its_parent(pool):
    pool.write("inner.dag", WITH_FINAL)
    dag = start(pool, "SUBDAG EXTERNAL S inner.dag")
    await_gate(pool)
    pool.run("condor_hold", dag + 1)
    pool.wait_for(lambda: "Stopping" in pool.read("inner.dag.dagman.out"), "the inner DAGMan to stop")
    remove_while_held(pool, dag)
    pool.wait_until_empty()
    pool.write("go", "")
    assert outcome(pool, start(pool, "SUBDAG EXTERNAL S inner.dag")) == "0"
    assert trace(pool) == "first|gated|tidy 4|gated|last|tidy 0"


@pytest.mark.parametrize("flag", ["-update_submit", "-DoRecovery"])
def test_the_work_that_forcex_cut_short_is_done_by_the_next_run(pool, flag):
    dag = start(pool, WITH_FINAL)
    await_gate(pool)
    os.kill(int(pool.read("w.dag.lock")), signal.SIGSTOP)
    pool.run("condor_hold", dag)
    with client(pool) as schedd:
        for action in ("remove", "force_remove"):
            schedd.act(action, Selection([JobId(dag, 0)]))
    pool.wait_until_empty()
    pool.write("go", "")
    assert outcome(pool, start(pool, WITH_FINAL, flag)) == "0"
    assert trace(pool).endswith("gated|last|tidy 0")
    assert trace(pool).count("first") == 1


def test_a_final_node_that_forcex_cut_short_waits_for_the_others_again(pool):
    text = CHAIN + 'FINAL tidy step.sub\nVARS tidy APPEND arguments="gated final"'
    dag = start(pool, text)
    await_gate(pool)
    pool.run("condor_rm", dag)
    pool.wait_for(lambda: "final" in trace(pool), "the FINAL node")
    pool.run("condor_rm", "-forcex", dag)
    pool.wait_until_empty()
    pool.write("go", "")
    assert outcome(pool, start(pool, text)) == "0"
    assert trace(pool) == "first|gated|gated final|gated|last|gated final"


def test_a_removed_job_leaves_the_files_of_a_later_run_alone(pool):
    dag = start(pool, WITH_FINAL)
    await_gate(pool)
    hold(pool, dag)
    pool.write("go", "")
    assert outcome(pool, start(pool, WITH_FINAL, "-update_submit")) == "0"
    pool.run("condor_rm", dag)
    pool.wait_until_empty()
    assert trace(pool) == "first|gated|last|tidy 0"
    assert [*pool.work.glob("*.rescue*"), *pool.work.glob("*.lock")] == []


def test_the_nodes_log_has_the_events_that_htcondor_writes(pool):
    pool.write("moved.sub", "executable = /bin/true\nshould_transfer_files = YES\nlog = own.log\nqueue")
    text = """
        JOB A moved.sub
        JOB B moved.sub
        JOB C moved.sub NOOP
        SCRIPT POST B /bin/true
        VARS A job_ad_information_attrs="Owner"
        PARENT A CHILD B
        PARENT B CHILD C
    """
    assert outcome(pool, start(pool, text)) == "0"
    assert [event.code for event in LogReader(pool.work / "w.dag.nodes.log").read()] == [
        0,
        1,
        5,
        0,
        1,
        5,
        16,
        0,
        5,
    ]
    assert {event.code for event in LogReader(pool.work / "own.log").read()} >= {0, 1, 5, 28, 40}


@pytest.mark.parametrize("has_stale_journal", [False, True])
def test_recovery_from_htcondors_log_whose_ids_this_schedd_gives_out_again(pool, has_stale_journal):
    pool.write("go", "")
    text = CHAIN + "SCRIPT POST first step.sh post"
    if has_stale_journal:
        outcome(pool, start(pool, text))
        pool.write("trace", "")
    with client(pool) as schedd:
        dag = schedd.new_clusters().first + 1
    log = logs.submitted(dag + 1, "first") + logs.terminated(dag + 1) + logs.submitted(dag + 2, "gated")
    pool.write("w.dag.nodes.log", log)
    assert outcome(pool, start(pool, text, "-DoRecovery")) == "0"
    assert outcome(pool, start(pool, text, "-DoRecovery")) == "0"
    assert trace(pool) == "post|gated|last"


def test_a_lost_journal_costs_no_queued_node_a_second_run(pool):
    dag = start(pool, CHAIN)
    await_gate(pool)
    hold(pool, dag)
    (pool.work / "w.dag.journal").unlink()
    pool.run("condor_release", dag)
    pool.wait_for(lambda: "Adopting" in pool.read("w.dag.dagman.out"), "the recovery")
    pool.write("go", "")
    assert (outcome(pool, dag), trace(pool)) == ("0", "first|gated|last")


def test_a_dag_that_was_running_under_version_0_1_is_recovered(pool):
    dag = start(pool, CHAIN + "RETRY gated 1\nSCRIPT POST first step.sh post")
    await_gate(pool)
    hold(pool, dag)
    first, gated = dag + 1, dag + 2
    pool.write("w.dag.nodes.log", logs.of_version_0_1(pool.query(dag, "GlobalJobId"), first, gated))
    (pool.work / "w.dag.journal").unlink()
    pool.write("gated.broken", "")
    pool.run("condor_release", dag)
    pool.write("go", "")
    assert outcome(pool, dag) == "1"
    assert trace(pool) == "first|post|gated"  # By the log, that was its last try.


def test_a_named_rescue_file_wins_over_a_run_that_was_cut_short(pool):
    pool.write("go", "")
    assert outcome(pool, start(pool, CHAIN)) == "0"
    pool.write("w.dag.lock", "1\n")
    pool.write("w.dag.rescue001", "DONE first\n")
    assert outcome(pool, start(pool, CHAIN, "-DoRescueFrom", "1")) == "0"
    assert trace(pool) == "first|gated|last|gated|last"


def test_a_cleanup_goes_on_after_a_restart_of_the_schedd(pool):
    dag = start(pool, CHAIN + 'FINAL tidy step.sub\nVARS tidy APPEND arguments="gated final"')
    await_gate(pool)
    pool.run("condor_rm", dag)
    pool.wait_for(lambda: "final" in trace(pool), "the FINAL node")
    pool.kill("schedd")
    pool.wait_for(lambda: "RECOVERY" in pool.read("w.dag.dagman.out"), "the next DAGMan")
    pool.write("go", "")
    assert final(pool, dag, "JobStatus", "DAG_CleanupRuns") == "3 1"
    assert trace(pool) == "first|gated|gated final"
    assert "Node tidy succeeded" in pool.read("w.dag.dagman.out")


@pytest.fixture
def bindings(pool, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", pool.env["CONDOR_CONFIG"])
    monkeypatch.chdir(pool.work)
    return htcondor2


def test_a_halt_outlasts_a_restart(pool, bindings):
    dag = start(pool, CHAIN)
    await_gate(pool)
    assert bindings.DAGMan(dag).halt("disk full") == (True, f"Halted DAG {dag}")
    hold(pool, dag)
    assert bindings.DAGMan(dag).resume() == (False, f"Job {dag} is not a running DAG.")
    pool.write("go", "")
    pool.run("condor_release", dag)
    assert (outcome(pool, dag, "DAG_Status"), trace(pool)) == ("1 6", "first|gated")
    assert "Halt reason: disk full" in pool.read("w.dag.dagman.out")


def test_a_dag_is_throttled_within_the_pools_limits_and_resumed(pool, bindings):
    dag = bindings.DAGMan(start(pool, CHAIN))
    await_gate(pool)
    assert dag.halt()[0]
    throttles = dag.throttle(max_nodes=3, max_pre=500)
    assert (throttles["DAGMan_MaxJobs"], throttles["DAGMan_MaxPreScripts"]) == (3, 20)
    assert dag.resume()[0]
    pool.write("go", "")
    assert (outcome(pool, dag.dag_id), trace(pool)) == ("0", "first|gated|last")


def test_from_dag_warns_of_a_bad_dag_which_then_fails(pool, bindings):
    pool.write("w.dag", "JOB A step.sub\nRETRY B 1")
    with pytest.warns(UserWarning, match="w.dag:2: unknown node"):
        description = bindings.Submit.from_dag("w.dag")
    assert outcome(pool, bindings.Schedd().submit(description).cluster()) == "1"
    assert "Failed to parse w.dag" in pool.read("w.dag.dagman.out")


def test_nodes_start_on_the_provisioners_word(pool):
    pool.write("p.sub", "executable = step.sh\narguments = gated\nuniverse = local")
    dag = start(pool, "PROVISIONER P p.sub\nJOB last step.sub")
    await_gate(pool)
    pool.run("condor_qedit", dag + 1, "ProvisionerState", "2")
    pool.wait_for(lambda: trace(pool) == "gated|last", "the node")
    pool.write("go", "")
    assert outcome(pool, dag, "DAG_NodesDone") == "0 2"


def test_what_a_monitor_reads(pool):
    pool.write(
        "w.conf", "DAGMAN_DEFAULT_NODE_LOG = @(DAG_FILE)-@(CLUSTER).log\nDAGMAN_REPORT_GRAPH_METRICS = true"
    )
    pool.write("n.sub", 'executable = /bin/true\n+pegasus_site = "east"\nqueue 2')
    text = "CONFIG w.conf\nJOBSTATE_LOG states\nJOB A n.sub\nSCRIPT PRE A /bin/true"
    dag = start(pool, text, "-insert_env", "_CONDOR_DAGMAN_LOG=debug")
    assert outcome(pool, dag) == "0"
    events = re.findall(rf"Event: ULOG_(\w+) for HTCondor Node A \({dag + 1}\.1\.0\) {{", pool.read("debug"))
    assert events == ["SUBMIT", "EXECUTE", "JOB_TERMINATED"]
    assert {line.split()[4] for line in pool.read("states").splitlines()[1:-1]} == {"east"}
    assert pool.read(f"w.dag-{dag}.log").count("Job terminated.") == 2
    metrics = json.loads(pool.read("w.dag.metrics"))
    assert [metrics[key] for key in ("nodes_succeeded", "jobs_succeeded", "graph_height")] == [1, 2, 1]


def test_failed_jobs_come_back_held_until_they_are_released(pool):
    pool.write("A.broken", "")
    dag = start(pool, "JOB A step.sub", "-insert_env", "_CONDOR_DAGMAN_PUT_FAILED_JOBS_ON_HOLD=true")
    pool.wait_for(lambda: pool.out("condor_q", dag + 2, "-af", "JobStatus").strip() == "5", "the held job")
    (pool.work / "A.broken").unlink()
    pool.run("condor_release", dag + 2)
    assert (outcome(pool, dag), trace(pool)) == ("0", "A|A")


def test_a_subdags_own_description_may_be_kept(pool):
    pool.write("inner.dag", "JOB A step.sub")
    flags = "-no_submit", "-append", "+Kept = 7", "-maxpre", "50"
    assert "-maxpre 50 is above the pool's limit" in pool.run("condor_submit_dag", *flags, "inner.dag").stderr
    dag = start(
        pool, "SUBDAG EXTERNAL S inner.dag", "-insert_env", "_CONDOR_DAGMAN_GENERATE_SUBDAG_SUBMITS=false"
    )
    assert (outcome(pool, dag), final(pool, dag + 1, "Kept", "DAGMan_MaxPreScripts")) == ("0", "7 20")


@pytest.mark.parametrize(("is_chosen", "code"), [(False, 0), (True, 9)])
def test_a_dag_from_another_installation_runs_with_the_pools_dagman(pool, is_chosen, code):
    other = pool.write("old/condor_dagman", "#!/bin/sh\nexit 9\n")
    other.chmod(0o755)
    flags = ("-dagman", str(other)) if is_chosen else ("-append", f"executable = {other}")
    assert final(pool, start(pool, "JOB first step.sub", *flags), "ExitCode") == str(code)
