"""condor_ssh_to_job and condor_submit -interactive, on real processes and real terminals."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest
from pools import TIMEOUT_S, is_alive
from prerequisites import need
from shared_pools import shared_pool
from terminals import Terminal

SLEEPER = """
    executable = /bin/sleep
    transfer_executable = false
    arguments = 600
    should_transfer_files = YES
    environment = "COLOUR=green"
    {}
    queue
"""
DETACH = "setsid sleep 600 > /dev/null 2>&1 & echo $!"


@pytest.fixture(scope="module")
def live(start_module_pool):
    return start_module_pool(
        "ENABLE_SSH_TO_JOB = TARGET.ClosedOnNode =!= true\nSCHEDD_ENABLE_SSH_TO_JOB = ClosedOnSchedd =!= true"
    )


@pytest.fixture
def job(live):
    yield running_job(live)
    live.run("condor_rm", "-all", check=False)
    live.wait_until_empty()


def running_job(pool, extra=""):
    cluster = pool.submit(SLEEPER.format(extra))
    pool.wait_for_status(cluster, 2)
    return f"{cluster}.0"


def terminal(pool, *command):
    return Terminal(command, cwd=pool.work, env=pool.env | {"SHELL": "/bin/bash", "TERM": "vt100"})


@contextmanager
def background(pool, *command):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=pool.env, cwd=pool.work, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_command_has_its_own_streams_and_status(live, job):
    line = "tr a-z A-Z; echo $COLOUR > /dev/stderr; exit 7"
    done = live.run("condor_ssh_to_job", job, line, input="piped\n", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "PIPED\n", "green\n")
    assert live.run("condor_ssh_to_job", job, "kill -9 $$", check=False).returncode == 137


def test_command_runs_beside_the_job(live, job):
    assert live.out("condor_ssh_to_job", job, "ls", "-a", ".job.ad") == ".job.ad"
    pid, folder = live.out("condor_ssh_to_job", job, "echo $_CONDOR_JOB_PIDS $PWD").split()
    assert (psutil.Process(int(pid)).name(), psutil.Process(int(pid)).cwd()) == ("sleep", folder)
    assert live.out("condor_ssh_to_job", "-shells", "/no/such,/bin/sh", job, "echo $0") == "/bin/sh"


def test_many_megabytes_pass_both_ways_unchanged(live, job):
    data = os.urandom(8 << 20)
    with background(live, "condor_ssh_to_job", job, "tee /dev/stderr") as tool:
        assert tool.communicate(data, TIMEOUT_S) == (data, data)
    assert tool.returncode == 0


def test_flood_waits_for_its_reader(live, job):
    with background(live, "condor_ssh_to_job", job, "echo $$; exec yes") as tool:
        flood, counts = psutil.Process(int(tool.stdout.readline())), [-1]

        def has_stalled():
            assert live.out("condor_ssh_to_job", job, "echo served") == "served"
            counts.append(flood.io_counters().write_chars)
            return counts[-1] == counts[-2]

        live.wait_for(has_stalled)
        assert counts[-1] < 1 << 20


def test_terminal_follows_the_users(live, job):
    with terminal(live, "condor_ssh_to_job", job) as user:
        user.expect(r"Welcome to slot1_\d+@.*\s+Your condor job is running with pid\(s\) \d+\.")
        assert user.modes() != user.first_modes
        assert user.ask("echo $TERM; stty size") == "vt100\n24 80"
        user.resize(50, 132)
        live.wait_for(lambda: user.ask("stty size") == "50 132")
        user.type("sh -c 'echo asleep$((1)); exec sleep 600'\n")
        user.expect("asleep1")
        user.type("\x03")
        user.expect(r"\^C")
        assert user.ask("echo $?") == "130"
        user.type("exit 3\n")
        assert user.wait() == 3
        assert user.modes() == user.first_modes
    assert live.query(job, "JobStatus") == "2"


@pytest.mark.parametrize("way", ["escape keys", "SIGTERM", "condor_rm"])
def test_terminal_is_restored_however_the_session_ends(live, job, way):
    with terminal(live, "condor_ssh_to_job", job) as user:
        user.expect("Welcome")
        pid = int(user.ask(DETACH))
        if way == "escape keys":
            user.type("\r~.")
        elif way == "SIGTERM":
            user.process.terminate()
        else:
            live.run("condor_rm", job)
        user.expect("ERROR: (The session was closed|Interrupted by signal 15|The job has stopped running)")
        assert user.wait() == 1
        assert user.modes() == user.first_modes
    live.wait_for(lambda: not is_alive(pid))


def test_command_gets_a_terminal_on_request(live, job):
    assert live.out("condor_ssh_to_job", "-ssh", "ssh -t", job, "tty", input="").startswith("/dev/pts/")


def test_session_is_suspended_with_the_job(live, job):
    with background(live, "condor_ssh_to_job", job, "echo $$; exec cat") as tool:
        cat = psutil.Process(int(tool.stdout.readline()))
        live.run("condor_suspend", job)
        live.wait_for(lambda: cat.status() == psutil.STATUS_STOPPED)
        live.run("condor_continue", job)
        assert tool.communicate(b"awake", TIMEOUT_S) == (b"awake", b"")


@pytest.mark.parametrize("victim", ["tool", "startd", "schedd"])
def test_processes_end_when_a_party_is_killed(start_pool, victim):
    pool = start_pool("HEARTBEAT_INTERVAL = 0.5")
    with background(pool, "condor_ssh_to_job", running_job(pool), f"{DETACH}; cat") as tool:
        pid = int(tool.stdout.readline())
        if victim == "tool":
            tool.kill()
        else:
            pool.kill(next(name for name in pool.pids() if name.startswith(victim)))
        pool.wait_for(lambda: not is_alive(pid))
        assert tool.wait(TIMEOUT_S) == (-signal.SIGKILL if victim == "tool" else 1)


def test_waiting_for_a_job_and_removing_it(live, job):
    idle = str(live.submit(SLEEPER.format("requirements = MY.Ready =?= true")))
    assert "add -auto-retry" in live.run("condor_ssh_to_job", idle, check=False).stderr
    with background(live, "condor_ssh_to_job", "-auto-retry", idle, "echo in") as tool:
        assert tool.stderr.readline() == b"Waiting for job to start...\n"
        live.run("condor_qedit", idle, "Ready", "true")
        assert tool.communicate(timeout=TIMEOUT_S) == (b"in\n", b"")
    with background(live, "condor_ssh_to_job", "-remove-on-interrupt", idle, "echo in; cat") as tool:
        tool.stdout.readline()
        tool.terminate()
        assert tool.wait(TIMEOUT_S) == 1
    live.wait_for(lambda: live.query(idle, "JobStatus", tool="condor_history") == "3")


@pytest.mark.parametrize(
    ("extra", "flags", "problem"),
    [
        ("+ClosedOnNode = true", [], "because ENABLE_SSH_TO_JOB=false"),
        ("+ClosedOnSchedd = true", [], "denied by SCHEDD_ENABLE_SSH_TO_JOB"),
        ("hold = true", [], "Job is held"),
        ("universe = local", [], "local or scheduler universe"),
        ("", ["-X"], "does not support -X"),
        ("", ["-ssh", "ssh -L 1:a:2"], "does not support -ssh 'ssh -L 1:a:2'"),
    ],
)
def test_refusals(live, job, extra, flags, problem):
    cluster = live.submit(SLEEPER.format(extra))
    done = live.run("condor_ssh_to_job", "-auto-retry", *flags, cluster, "true", check=False)
    assert done.returncode == 1
    assert problem in done.stderr


@pytest.mark.parametrize("program", ["rsync", "scp", "sftp"])
def test_copying_files(live, job, program):
    need(shutil.which(program), program)
    need(program != "sftp" or os.path.exists("/usr/lib/openssh/sftp-server"), "sftp-server")
    text = live.write("here", os.urandom(1 << 19).hex()).read_text()
    if program == "sftp":
        live.run("condor_ssh_to_job", "-ssh", "sftp -b -", job, input="put here there\nget there sftp.copy\n")
    else:
        command, host = {
            "rsync": (["rsync", "-e", "condor_ssh_to_job"], job),
            "scp": (["condor_ssh_to_job", "-auto-retry", "-ssh", "scp", job], "remote"),
        }[program]
        live.run(*command, "here", f"{host}:there")
        live.run(*command, f"{host}:there", f"{program}.copy")
    assert live.read(f"{program}.copy") == live.out("condor_ssh_to_job", job, "cat there") == text


def test_interactive_job_needs_no_file(live):
    with terminal(live, "condor_submit", "-i") as user:
        cluster = user.expect(r"submitted to cluster (\d+)")[1]
        user.expect("logged out after 7200 seconds")
        assert live.query(cluster, "JobStatus", "InteractiveJob") == "2 true"
        user.type("exit 4\n")
        assert user.wait() == 4
    live.wait_for(lambda: live.query(cluster, "JobStatus", "ExitCode", tool="condor_history") == "4 0")


def test_interactive_job_has_its_inputs_and_returns_its_outputs(live):
    live.write("build.sh", "#!/bin/sh\ncat source > built\n")
    live.write("source", "text")
    lines = (
        "executable = build.sh\narguments = a b\nshould_transfer_files = YES\ntransfer_input_files = source"
    )
    live.write("build.sub", lines + "\nmax_idle = 2\nqueue 5000\n")
    done = live.run("condor_submit", "-interactive", "build.sub", input="test ! -e built && ./build.sh\n")
    assert "1 job(s) submitted" in done.stdout
    assert "WARNING" not in done.stderr
    assert live.read("built") == "text"


def test_interactive_job_returns_its_outputs_when_the_terminal_closes(live):
    with terminal(live, "condor_submit", "-i", "should_transfer_files=YES") as user:
        user.expect("Welcome")
        user.ask("echo work > unsaved")
        user.process.send_signal(signal.SIGHUP)
        live.wait_for(lambda: live.read("unsaved") == "work\n")


def test_interrupt_removes_an_interactive_job_that_waits(live):
    with terminal(live, "condor_submit", "-i", "requirements=false") as user:
        user.expect("Waiting for job to start")
        user.type("\x03")
        user.expect(r"Job \d+\.0 was removed")
    live.wait_until_empty()


def test_interactive_job_ends_if_nobody_connects(live):
    command = ("env", "_CONDOR_INTERACTIVE_CONNECT_TIMEOUT=1", "condor_submit", "-terse", "-i")
    with terminal(live, *command, "requirements=MY.Ready=?=true") as user:
        job = user.expect(r"(\d+\.0) - ")[1]
    live.run("condor_qedit", job, "Ready", "true")
    live.wait_for(lambda: live.query(job, "JobStatus", "ExitCode", tool="condor_history") == "4 0")


@pytest.fixture(scope="module")
def shared():
    with shared_pool() as pool:
        pool.add_node("n1", "UID_DOMAIN = localhost")
        yield pool


def test_only_the_owner_enters_and_gets_the_jobs_isolation(shared):
    facts = "id; umask; cat /proc/self/cgroup; stat -c %d:%i /tmp /dev/shm; grep NoNewPrivs /proc/self/status"
    job = shared.alice.submit(f"({facts}) > partial; mv partial facts; sleep 600")
    line = "until [ -e facts ]; do sleep 0.1; done; cat facts"
    of_job = shared.alice.out("condor_ssh_to_job", "-auto-retry", job, line)
    assert f"({shared.alice.name})" in of_job
    assert shared.alice.out("condor_ssh_to_job", job, facts) == of_job
    for other in (shared.bob, shared.guest):
        assert "not yours" in other.refusal("condor_ssh_to_job", job, "true")
    shared.alice.run("condor_ssh_to_job", job, "kill $_CONDOR_JOB_PIDS", check=False)
    shared.wait_until_gone(job)


def test_session_counts_against_the_jobs_memory(shared):
    job = shared.bob.submit("sleep 600", "request_memory = 64")
    hog = "python3 -c 'import time; kept = b\"x\" * (300 << 20); time.sleep(600)'"
    shared.bob.refusal("condor_ssh_to_job", "-auto-retry", job, hog)
    shared.wait_for(lambda: shared.query(job, "HoldReasonCode") == "34")
    shared.bob.run("condor_rm", job)


def test_interactive_job_from_another_machine(shared):
    carol = shared.guest
    carol.write("source", "text")
    carol.write("i.sub", "should_transfer_files = YES\ntransfer_input_files = source\nqueue\n")
    with carol.terminal("condor_submit", "-i", "-spool", "i.sub") as user:
        job = user.expect(r"submitted to cluster (\d+)")[1]
        user.expect("Welcome")
        assert user.ask("tee built < source > /dev/stdout; stty size < /dev/tty") == "text24 80"
        data = os.urandom(1 << 20).hex()
        assert carol.out("condor_ssh_to_job", job, "cat", input=data) == data
        user.type("exit\n")
        user.expect(f"condor_transfer_data {job}")
        assert user.wait() == 0
    carol.run("condor_transfer_data", job)
    assert carol.read("built") == "text"
