"""Slots, machine policy and jobs' surroundings, on real pools."""

import os
import re

import psutil
import pytest
from pools import is_alive

TRANSFER = "should_transfer_files = YES\n"
EITHER_WAY = pytest.mark.parametrize(
    "transfer", [TRANSFER, "should_transfer_files = NO\n"], ids=["sent", "shared"]
)
WAIT_FOR_GO = 'until [ -e "$1/go" ]; do sleep 0.05; done\n'


@pytest.fixture(scope="module")
def node(start_module_pool):
    return start_module_pool(
        """
        POLLING_INTERVAL = 0.2
        MACHINE_RESOURCE_GPUs = GPU-a, GPU-b
        STARTER_JOB_ENVIRONMENT = "SITE=north MODE=site"
        JOB_RENICE_INCREMENT = TARGET.Niceness ?: 0
        DISK_OVERRUN_MB = 5
        WANT_SUSPEND = TARGET.Kind =?= "pausable"
        SUSPEND = EnteredCurrentActivity == JobStart && time() > JobStart
        CONTINUE = time() > EnteredCurrentActivity
        PREEMPT = TARGET.Kind =?= "greedy" && time() > JobStart + 1
        use POLICY: Hold_If_Memory_Exceeded
        """
    )


def submit(pool, name, script, more=TRANSFER):
    pool.write(f"{name}.sh", "#!/bin/sh\n" + script)
    return pool.submit(
        f"executable = {name}.sh\narguments = {pool.work}\noutput = {name}.out\nerror = {name}.err\n"
        f"log = {name}.log\n{more}\nqueue"
    )


def finish(pool, name):
    pool.run("condor_wait", f"{name}.log")
    return pool.read(f"{name}.out")


def events(pool, name):
    return re.findall(r"^(001|004|005|010|011|012) ", pool.read(f"{name}.log"), re.MULTILINE)


def noted_pid(pool, name):
    return int(pool.wait_for(lambda: pool.read(name), name))


@EITHER_WAY
def test_a_jobs_surroundings(node, transfer):
    script = 'env; echo NICE=$(nice); grep -hE "^(Memory|RequestCpus) " $_CONDOR_MACHINE_AD $_CONDOR_JOB_AD'
    more = (
        'request_cpus = 2\nrequest_memory = 200\nrequest_gpus = 2\nenvironment = "MODE=own"\n+Niceness = 19\n'
    )
    submit(node, "env", script, transfer + more)
    seen = dict(line.replace(" = ", "=").split("=", 1) for line in finish(node, "env").splitlines())
    expected = {
        "OMP_NUM_THREADS": "2",
        "CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b",
        "SITE": "north",
        "MODE": "own",
        "NICE": "19",
        "Memory": "256",
        "RequestCpus": "2",
        "TMPDIR": seen["_CONDOR_SCRATCH_DIR"],
        "PWD": seen["_CONDOR_SCRATCH_DIR"] if transfer == TRANSFER else str(node.work),
    }
    assert {name: seen.get(name) for name in expected} == expected
    assert "XDG_STATE_HOME" not in seen
    node.wait_for(lambda: not os.path.exists(seen["TMPDIR"]), "the sandbox to go")


@EITHER_WAY
def test_a_missing_interpreter_holds_the_job(node, transfer):
    node.write("odd.sh", "#!/no/such/shell\n")
    job = node.submit(f"executable = odd.sh\n{transfer}queue")
    node.wait_for_status(job, 5)
    held = node.query(job, "HoldReasonCode", "HoldReasonSubCode", "HoldReason")
    assert re.match(r"6 2 Error from slot1_\d@.*invalid interpreter \(/no/such/shell\)", held)


def test_a_removed_job_is_warned_and_takes_its_detached_child_along(node):
    script = "trap 'echo warned; exit' USR1; setsid sleep 300 & echo $! >$1/child; wait"
    job = submit(node, "tree", script, TRANSFER + "kill_sig = SIGUSR1")
    child = noted_pid(node, "child")
    node.run("condor_rm", job)
    node.wait_for(lambda: node.read("tree.out") == "warned\n", "its last words")
    assert not is_alive(child)


def test_machine_policy_suspends_preempts_and_holds(node):
    submit(node, "pausable", WAIT_FOR_GO, TRANSFER + '+Kind = "pausable"')
    greedy = "[ -e $1/warned ] && exit; trap 'touch $1/warned; exit' TERM; sleep 300 & wait"
    submit(node, "greedy", greedy, TRANSFER + '+Kind = "greedy"')
    hungry = submit(node, "hungry", "head -c 150M /dev/zero | tail -c 150M | sleep 300")
    node.wait_for(lambda: "011" in events(node, "pausable"), "the job to continue")
    node.write("go", "")
    finish(node, "pausable"), finish(node, "greedy")
    assert events(node, "pausable") == ["001", "010", "011", "005"]
    assert events(node, "greedy") == ["001", "004", "001", "005"]
    node.wait_for_status(hungry, 5)
    assert node.query(hungry, "HoldReasonCode", "HoldReasonSubCode", "MemoryUsage > 128") == "21 102 true"


def test_a_job_that_prints_too_much_is_held_with_the_reason(node):
    job = submit(node, "loud", "head -c 8M /dev/zero; sleep 300")
    node.wait_for_status(job, 5)
    assert re.match(r"34 .*grew to 8 MB.*request_disk", node.query(job, "HoldReasonCode", "HoldReason"))
    assert 2**21 < len(node.wait_for(lambda: node.read("loud.out"), "its output")) < 2**21 + 100


def test_a_job_that_fills_the_disk_is_held_and_its_neighbour_finishes(small_disk, start_pool):
    pool = start_pool(f"EXECUTE = {small_disk}")
    submit(pool, "calm", "echo $$ >$1/calm\n" + WAIT_FOR_GO + "echo fine")
    noted_pid(pool, "calm")
    jobs = []
    for script in ("cat /dev/zero >big", "cat /dev/zero; sleep 300"):
        jobs.append(submit(pool, "hog", script))
        pool.wait_for_status(jobs[-1], 5)
        pool.wait_for(lambda: psutil.disk_usage(small_disk).percent < 50, "room on the disk")
    assert all(re.match("34 .*nearly full", pool.query(job, "HoldReasonCode", "HoldReason")) for job in jobs)
    pool.write("go", "")
    assert finish(pool, "calm") == "fine\n"


def test_a_fifo_for_input_stalls_only_its_job(node):
    os.mkfifo(node.work / "pipe")
    stuck = submit(node, "stuck", "cat", "should_transfer_files = NO\ninput = pipe\nskip_filechecks = true")
    node.wait_for_status(stuck, 2)
    submit(node, "other", "echo fine")
    assert finish(node, "other") == "fine\n"
    node.run("condor_rm", stuck)
    node.wait_for(lambda: not node.query(stuck, "JobStatus"), "it to leave")


def test_a_running_jobs_output_can_be_streamed_and_peeked_at(node):
    job = submit(node, "talk", "echo said; echo aside >&2; sleep 300", TRANSFER + "stream_output = true")
    node.wait_for(lambda: node.read("talk.out") == "said\n", "the stream")
    node.wait_for(lambda: node.out("condor_tail", "-no-stdout", "-stderr", f"{job}.0") == "aside", "stderr")
    node.run("condor_rm", job)


def test_a_checkpointing_job_restarts_in_its_sandbox(node):
    script = "echo step; echo . >>state; [ $(wc -l <state) = 3 ] || exit 85"
    submit(node, "steps", script, TRANSFER + "checkpoint_exit_code = 85")
    assert finish(node, "steps") == "step\n" * 3
    assert events(node, "steps") == ["001", "005"]
    assert node.read("steps.log").count("Finished transferring output files") == 3


def test_a_cron_program_opens_the_node_and_draining_closes_it(start_pool):
    pool = start_pool(up=False)
    probe = pool.write("probe", f"#!/bin/sh\n{WAIT_FOR_GO}echo 'Ready = true'; echo not an attribute; echo -")
    pool.configure(f"use FEATURE: StartdCronOneShot(probe, {probe}, {pool.work})\nSTART = Ready")
    pool.up()
    job = submit(pool, "first", "sleep 300")
    assert pool.query(job, "JobStatus") == "1"
    pool.write("go", "")
    pool.wait_for_status(job, 2)
    host = pool.out("condor_status", "-af", "Machine").split()[0]
    pool.run("condor_drain", "-fast", host)
    pool.wait_for(
        lambda: pool.out("condor_status", "-af", "State", "Activity") == "Drained Idle", "the drain"
    )
    pool.wait_for_status(job, 1)
    pool.run("condor_drain", "-cancel", host)
    pool.wait_for_status(job, 2)


def test_a_job_that_the_machine_prefers_takes_the_slot(start_pool):
    pool = start_pool("NUM_CPUS = 1\nRANK = TARGET.Boss =?= true")
    submit(pool, "guest", "[ -e $1/guest ] && exit; echo $$ >$1/guest; exec sleep 300")
    noted_pid(pool, "guest")
    submit(pool, "boss", "echo mine", TRANSFER + "+Boss = true")
    assert finish(pool, "boss") == "mine\n"
    finish(pool, "guest")
    assert events(pool, "guest") == ["001", "004", "001", "005"]


def test_a_killed_startds_job_is_ended_and_run_again(start_pool):
    pool = start_pool(nodes={"n": ""})
    submit(pool, "job", "[ -e $1/child ] && exec echo again; setsid sleep 300 & echo $! >$1/child; wait")
    child = noted_pid(pool, "child")
    pool.kill("startd.n")
    assert finish(pool, "job") == "again\n"
    assert not is_alive(child)


def test_a_job_is_killed_when_its_lease_runs_out(start_pool):
    pool = start_pool("HEARTBEAT_INTERVAL = 0.1")
    script = "[ -e $1/first ] && exec echo again; echo $$ >$1/first; exec sleep 300"
    submit(pool, "job", script, TRANSFER + "+JobLeaseDuration = 1")
    first, schedd = noted_pid(pool, "first"), psutil.Process(pool.pids()["schedd"])
    schedd.suspend()
    try:
        pool.wait_for(lambda: not is_alive(first), "the job to be killed")
    finally:
        schedd.resume()
    assert finish(pool, "job") == "again\n"


def test_new_settings_reach_a_running_node(start_pool):
    pool = start_pool("START = false")
    submit(pool, "job", "echo $SITE")
    pool.configure("NUM_SLOTS_TYPE_1 = 2\nSTARTER_JOB_ENVIRONMENT = SITE=south")
    pool.run("condor_reconfig")
    assert finish(pool, "job") == "south\n"
    assert pool.out("condor_status", "-af", "SlotType").split() == ["Static", "Static"]


def test_a_result_survives_the_startd_while_the_schedd_is_away(start_pool):
    pool = start_pool(nodes={"n": ""})
    submit(pool, "job", "echo $$ >>$1/runs\n" + WAIT_FOR_GO + "head -c 3M /dev/zero")
    noted_pid(pool, "runs")
    schedd = psutil.Process(pool.pids()["schedd"])
    schedd.suspend()
    try:
        pool.write("go", "")
        pool.wait_for(
            lambda: any(f.stat().st_size for f in pool.dir.glob("spool/startd.n/results/*.result")),
            "a result",
        )
        pool.kill("startd.n")
    finally:
        schedd.kill()
    assert len(finish(pool, "job")) == 3 * 2**20
    assert len(pool.read("runs").split()) == 1
