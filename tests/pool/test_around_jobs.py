"""Chirp, PreCmd and PostCmd, job hooks and manifests, with real jobs on one pool."""

import os
import sys

import pytest

HOOKS = {
    "EDIT_HOOK_PREPARE_JOB_BEFORE_TRANSFER": "ls >early; echo 'HookStatusMessage = \"so far so good\"'",
    "EDIT_HOOK_PREPARE_JOB": "ls >late; echo 'Cmd = \"/bin/echo\"'; echo 'Arguments = \"from the hook\"'",
    "EDIT_HOOK_JOB_EXIT": "echo $1 $(grep ^ExitCode) >ended",
    "HOLD_HOOK_PREPARE_JOB": "echo 'HookStatusMessage = \"no licence\"'; exit 7",
    "MOVE_HOOK_PREPARE_JOB": "echo 'HookStatusCode = 300'; echo 'HookStatusMessage = \"not here\"'",
    "WATCH_HOOK_UPDATE_JOB_INFO": "grep ^JobState >state",
    "WATCH_HOOK_JOB_EXIT": "echo $1 >ended",
}
AWAIT = "until [ -s %s ]; do sleep 0.05; done"


@pytest.fixture(scope="module")
def pool(start_module_pool):
    live = start_module_pool(up=False)
    paths = {name: live.write(f"hooks/{name}", f"#!/bin/sh\n{text}\n") for name, text in HOOKS.items()}
    lines = [f"{name} = {path}" for name, path in paths.items()]
    lines += ["STARTER_INITIAL_UPDATE_INTERVAL = 0", "POLLING_INTERVAL = 1", "CLAIM_WORKLIFE = 0"]
    live.configure("\n".join([*lines, "STARTER_ALLOW_JOB_PRE_AND_POST_CMD = TARGET.Refused =!= true"]))
    live.up()
    return live


class Job:
    """A script that runs from a folder of its own."""

    def __init__(self, pool, folder):
        self.pool, self.folder = pool, folder

    def write(self, name, text):
        return self.pool.write(f"{self.folder}/{name}", text)

    def read(self, name):
        return self.pool.read(f"{self.folder}/{name}")

    def start(self, script, extra="", interpreter="/bin/sh"):
        program = self.write("job.sh", f"#!{interpreter}\n{script}\n")
        self.id = self.pool.submit(
            f"executable = {program}\ninitialdir = {self.folder}\nshould_transfer_files = YES\n"
            f"getenv = PATH\noutput = out\nerror = out\nlog = log\nleave_in_queue = true\n{extra}\nqueue"
        )

    def run(self, script, extra="", status=4, **options):
        self.start(script, extra, **options)
        self.pool.wait_for_status(self.id, status)
        return self.read("out")

    def query(self, *attributes):
        return self.pool.query(self.id, *attributes)


@pytest.fixture
def job(pool, tmp_path):
    return Job(pool, tmp_path.name)


def test_a_job_uses_its_ad_its_log_and_its_owners_files(job):
    job.write("given", "0123456789")
    script = """
        condor_chirp set_job_attr Stage '"two words"' && condor_chirp get_job_attr Stage
        condor_chirp ulog 'half way'
        seq 100000 >/tmp/$$ && condor_chirp put /tmp/$$ sent && condor_chirp fetch sent - | cmp - /tmp/$$
        rm /tmp/$$
        condor_chirp read -offset 1 -stride 2 4 given 4; echo
        condor_chirp fetch absent -
    """
    out = job.run(script, "want_io_proxy = true")
    assert out.splitlines() == ['"two words"', "1256", "ERROR: getfile failed: does not exist."]
    assert job.query("Stage") == "two words"
    assert "half way" in job.read("log")
    assert job.read("sent").endswith("\n100000\n")


def test_htchirp_runs_unmodified_and_is_kept_to_the_jobs_rights(job):
    script = """

from htchirp import HTChirp
with HTChirp() as chirp:
    chirp.mkdir("made")
    chirp.write(b"abc", "made/a b", flags="wc")
    print(chirp.read("made/a b", 2, offset=1), chirp.stat("made/a b")["size"], chirp.getdir("made"))
    chirp.putfile("job.sh", "made/copy")
    chirp.rename("made/copy", "copy")
    chirp.rmall("made")
    for name, value in ("Owner", '"root"'), ("JobStatus", "4"), ("WantIOProxy", "true"), ("Bad", "1 +"):
        try:
            chirp.set_job_attr(name, value)
        except HTChirp.ChirpError as error:
            print(type(error).__name__)
"""
    out = job.run(script, "want_io_proxy = true", interpreter=sys.executable)
    assert out.splitlines() == ["b'bc' 3 ['a b']", *["NotAuthorized"] * 3, "InvalidRequest"]
    assert job.read("copy") == job.read("job.sh")


def test_a_job_that_asks_for_nothing_may_only_set_delayed_attributes(job):
    job.write("secret", "hunter2")
    script = f"""
        condor_chirp set_job_attr_delayed ChirpRows 5
        for request in "fetch secret -" "set_job_attr A 1" "set_job_attr_delayed Out 1"; do
            condor_chirp $request 2>&1 | grep -c 'not authorized'
        done
        {AWAIT % (job.pool.work / "go")}
        condor_chirp set_job_attr_delayed ChirpRows 6
    """
    job.start(script)
    job.pool.wait_for(lambda: job.query("ChirpRows", "JobStatus") == "5 2", "the delayed update")
    job.pool.write("go", "now")
    job.pool.wait_for_status(job.id, 4)
    assert (job.query("ChirpRows"), job.read("out").split()) == ("6", ["1"] * 3)


def test_scripts_run_around_the_job_with_their_own_arguments_and_environment(job):
    job.write("step", "#!/bin/sh\necho $1 $WORD >>steps; exit 3\n")
    extra = """
        transfer_input_files = step
        environment = WORD=job
        +PreCmd = "step"
        +PreArguments = "before"
        +PostCmd = "step"
        +PostArgs = "after"
        +PostEnvironment = "WORD=all"
    """
    job.run("echo $WORD >>steps", extra)
    assert job.read("steps") == "before\njob\nafter all\n"
    assert job.query("PreExitCode", "ExitCode", "PostExitCode", "NumJobStarts") == "3 0 3 1"


@pytest.mark.parametrize(
    ("extra", "code", "phrase"),
    [
        ('+PreCmd = "/bin/false"\n+SuccessPreExitCode = 0', 43, "/bin/false exited with code 1"),
        ('+PostCmd = "/bin/true"\n+SuccessPostExitCode = 2', 44, "/bin/true exited with code 0"),
        ('+PreCmd = "absent"', 6, "absent"),
        ('+PostCmd = "/bin/true"\n+Refused = true', 44, "PostCmd is not allowed here"),
        ('+HookKeyword = "hold"', 19, "(exited with status 7): no licence"),
    ],
)
def test_a_failure_beside_the_job_holds_it(job, extra, code, phrase):
    job.run("true", extra, status=5)
    assert job.query("HoldReasonCode") == str(code)
    assert phrase in job.query("HoldReason")


def test_a_hold_during_precmd_stops_it_and_the_job_never_starts(job):
    mark = job.pool.work / "started"
    job.start(f"touch {mark}", '+PreCmd = "/bin/sleep"\n+PreArguments = "600"')
    job.pool.wait_for(lambda: "Job executing" in job.read("log"), "PreCmd to start")
    job.pool.run("condor_hold", job.id)
    job.pool.wait_for(lambda: job.query("PreExitSignal") == "15", "PreCmd to end")
    assert not mark.exists()


def test_prepare_hooks_change_the_job_and_the_exit_hook_sees_its_end(job):
    assert job.run("echo from the job", '+HookKeyword = "edit"') == "from the hook\n"
    assert ("job.sh" in job.read("early"), "job.sh" in job.read("late")) == (False, True)
    assert job.read("ended") == "exit ExitCode = 0\n"
    assert "so far so good" in job.read("log")


def test_a_hook_sends_a_job_back_to_the_queue(job):
    job.start("true", '+HookKeyword = "move"\nrequirements = NumShadowStarts =!= 1')
    job.pool.wait_for(lambda: "not here" in job.read("log"), "the hook's message")
    job.pool.wait_for_status(job.id, 1)
    assert job.query("NumJobStarts") == "0"


def test_condor_rm_transfer_brings_back_what_a_running_job_and_its_hooks_wrote(job):
    script = f"{AWAIT % 'state'}; echo partial >result; echo ready; exec sleep 600"
    job.start(script, '+HookKeyword = "watch"\nstream_output = true\nstream_error = true')
    job.pool.wait_for(lambda: job.read("out"), "the job's result")
    job.pool.run("condor_rm", "-transfer", job.id)
    job.pool.wait_for(lambda: all(map(job.read, ("result", "state", "ended"))), "the outputs")
    assert (job.read("state"), job.read("ended")) == ('JobState = "Running"\n', "remove\n")


def test_a_manifest_lists_the_sandbox_before_and_after(job):
    job.run("touch made", 'manifest_dir = records/first\ntransfer_output_files = ""\nenvironment = A=1')
    before, after = (job.read(f"records/first/{name}").split() for name in ("in", "out"))
    assert ("./job.sh" in before, "./made" in before, "./made" in after) == (True, False, True)
    assert "A=1" in job.read("records/first/environment").split()


def test_a_job_leaves_a_claim_that_is_over_at_its_checkpoint(job):
    script = "[ -e state ] && exec echo second; echo first; touch state; exit 85"
    assert job.run(script, "checkpoint_exit_code = 85") == "first\nsecond\n"
    assert job.query("NumJobStarts", "NumVacatesByReason.SuccessfulCheckpoint") == "2 1"


def test_common_inputs_arrive_a_logs_folder_is_made_and_transfers_are_counted(job):
    job.write("common", "shared ")
    url = f"file://{job.write('own', 'own')}"
    extra = f'+CommonInputFiles = "common"\ntransfer_input_files = {url}\nlog = logs/$(Process)/log'
    assert job.run("cat common own", extra) == "shared own"
    job.pool.wait_for(lambda: "Job terminated" in job.read("logs/0/log"), "the log")
    counts = ("TransferInputFileCounts.CEDAR", "TransferInputFileCounts.FILE", "NumInputTransferStarts")
    assert job.query(*counts, "NumOutputTransferStarts", "StdoutMtime >= JobStartDate - 1") == "2 1 1 1 true"


def test_the_bindings_import_in_a_job_that_inherits_only_pythonpath(job):
    program = job.write(
        "job.py",
        f"""
        #!{os.path.realpath(sys.executable)}
        from htcondor2.htchirp import HTChirp
        import classad2
        with HTChirp() as chirp:
            chirp.set_job_attr_delayed("ChirpSum", str(classad2.ExprTree("1 + 2").eval()))
        """,
    )
    text = f"executable = {program}\ngetenv = PYTHONPATH\nleave_in_queue = true\nqueue"
    submit = ("condor_submit", "-terse", job.write("job.sub", text))
    job.id = job.pool.out("roost", "exec", "--", *submit).split()[0]
    job.pool.wait_for_status(job.id, 4)
    assert job.query("ExitCode", "ChirpSum") == "0 3"


def test_the_server_refuses_a_wrong_cookie_and_idle_connections_lock_nobody_out(job):
    script = """
import socket, subprocess
host, port, _ = open(".chirp.config").read().split()
idle = [socket.create_connection((host, port)) for _ in range(200)]
idle[-1].sendall(b"cookie guess\\n")
print(idle[-1].recv(9), idle[0].recv(9), flush=True)
subprocess.run(["condor_chirp", "get_job_attr", "ProcId"])
"""
    assert job.run(script, "+WantRemoteUpdates = true", interpreter=sys.executable) == "b'-1\\n' b''\n0\n"


def test_a_request_waits_for_a_schedd_that_restarts(job):
    go = job.pool.work / "restarting"
    job.start(f"{AWAIT % go}; until condor_chirp put job.sh copy; do :; done", "want_io_proxy = true")
    job.pool.wait_for(lambda: "Job executing" in job.read("log"), "the job to start")
    job.pool.kill("schedd")
    go.write_text("now")
    job.pool.wait_for(lambda: "Job terminated" in job.read("log"), "the job to end")
    assert job.read("copy") == job.read("job.sh")
