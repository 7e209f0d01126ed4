"""In a shared pool with no settings, no user reads, bills or starves another, and the clock harms no job."""

import subprocess
import sys
from contextlib import contextmanager

import pytest
from shared_pools import shared_pool

NEVER = "requirements = false\n"
HOUR_S = 3600


@pytest.fixture(scope="module")
def shared():
    with shared_pool() as pool:
        pool.add_node("n1", "UID_DOMAIN = localhost\nSTARTD_JOB_ATTRS = Environment")
        yield pool


@pytest.fixture(autouse=True)
def empty_queue(shared):
    yield
    shared.run("condor_rm", "-all", check=False)
    shared.wait_until_empty()


@contextmanager
def configured(shared, settings):
    logs = [shared.dir / f"log/{name}.log" for name in ("schedd", "collector")]

    def counts():
        return [log.read_text().count("read the settings again") for log in logs]

    def apply(text):
        expected = [count + 1 for count in counts()]
        shared.set(text)
        shared.run("condor_reconfig")
        shared.wait_for(lambda: counts() == expected, "new settings")

    apply(settings)
    try:
        yield
    finally:
        apply("")


def test_a_jobs_environment_and_url_passwords_are_its_owners(shared):
    alice, token = shared.alice, {"TOKEN": "hunter2"}
    running = alice.out("roost", "submit", "--", "sleep", "600", env=token)
    gone = alice.submit("true", NEVER + "transfer_input_files = http://me:hunter2@127.0.0.1:9/f")
    alice.run("condor_rm", gone)
    alice.write("a.dag", f"JOB A {alice.describe('true', NEVER)}\n")
    alice.run("condor_submit_dag", "-insert_env", "TOKEN=hunter2", "a.dag")
    shared.wait_for_status(running, 2)
    shared.wait_until_gone(gone)
    for command in (
        ("condor_q", "-allusers", "-long"),
        ("condor_q", "-allusers", "-constraint", 'regexp("hunter2", Environment)', "-af", '"hunter2"'),
        ("condor_history", "-long"),
    ):
        seen = ["hunter2" in user.out(*command) for user in (alice, shared, shared.bob, shared.guest)]
        assert seen == [True, True, False, False], command
    assert "hunter2" not in shared.bob.out("condor_status", "-long")


def test_the_clock_moves_only_if_allowed_and_then_harms_no_job(shared):
    assert "ENABLE_CLOCK_CHANGES" in shared.run("roost", "clock", "advance", "58d", check=False).stderr
    alice, bob = shared.alice, shared.bob
    shared.wait_for_status(spooled := alice.submit("echo result", "", "-spool"), 4)
    running = bob.submit("sleep 600", f"allowed_job_duration = {HOUR_S}")
    shared.wait_for(lambda: shared.query(running, "NumJobStarts") == "1", "the job to start")
    with configured(shared, "ENABLE_CLOCK_CHANGES = true"):
        shared.run("roost", "clock", "advance", "58d")
        alice.run("condor_transfer_data", spooled)
        assert (alice.read("out"), shared.query(running, "JobStatus")) == ("result\n", "2")
        bob.run("condor_rm", running)
        shared.wait_until_gone(running)
        assert float(shared.query(running, "RemoteWallClockTime", tool="condor_history")) < HOUR_S
        usage = shared.out("condor_userprio", "-allusers", "-af", "AccumulatedUsage").split()
        assert 0 < max(map(float, usage)) < HOUR_S
        shared.run("roost", "clock", "reset")


def test_only_listed_users_charge_a_group_or_another_user(shared):
    alice, bob = shared.alice, shared.bob
    for line in (f"accounting_group_user = {alice.name}", "accounting_group = new", '+AccountingGroup = "x"'):
        assert "may not charge" in bob.refusal("condor_submit", bob.describe("true", line))
    job = bob.submit("true", NEVER + "nice_user = true")
    assert "may not charge" in bob.refusal("condor_qedit", job, "AccountingGroup", f'"{alice.name}"')
    groups = f"""
        GROUP_NAMES = physics, chemistry
        GROUP_USERS_physics = {alice.name}
        CLASSAD_USER_MAPDATA_AssignAccountingGroup = * {bob.name} chemistry
    """
    with configured(shared, groups):
        alice.submit("true", NEVER + "accounting_group = physics")
        bob.submit("true", NEVER + "accounting_group = chemistry")
        refusal = bob.refusal("condor_submit", bob.describe("true", "accounting_group = physics"))
        assert "Use chemistry" in refusal


FLOOD = """
import sys
from roost.client.pool import Pool
from roost.protocol.messages.requests import QueryJobs, Selection

costly = QueryJobs(Selection(constraint=" + ".join(["ProcId"] * 2000) + " < 0"), [])
connections = [Pool().connect("schedd") for _ in range(200)]
for connection in connections:
    connection.send(costly)
print("sent", flush=True)
sys.stdin.readline()
answered = 0
for connection in connections:
    try:
        answered += bool(connection.receive(0))
    except TimeoutError:
        pass
print(answered)
"""


def test_a_flood_of_costly_requests_does_not_keep_another_user_waiting(shared):
    alice, bob = shared.alice, shared.bob
    bob.run("condor_submit", bob.write("many.sub", f"executable = /bin/true\n{NEVER}queue 500\n"))
    with subprocess.Popen(
        [sys.executable, "-c", FLOOD],
        user=bob.account.pw_uid,
        cwd=bob.home,
        env={"CONDOR_CONFIG": str(shared.dir / "condor_config")},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as flood:
        assert flood.stdout.readline() == "sent\n"
        alice.submit("true", NEVER)
        assert int(flood.communicate("\n")[0]) < 200


def test_a_job_that_went_over_its_request_is_told(start_pool):
    pool = start_pool()
    pool.write("grow.py", "data = b'x' * (150 << 20)\n")
    fixed = f"executable = {sys.executable}\ntransfer_executable = false\narguments = {pool.work}/grow.py\n"
    pool.write("over.sub", f"{fixed}log = over.log\nrequest_memory = 20MB\nqueue\n")
    over = pool.out("condor_submit", "-terse", "over.sub").split()[0]
    quiet = pool.submit(f"{fixed}log = quiet.log\nqueue")
    pool.wait_until_empty()
    pool.run("condor_wait", "over.log")
    told = "MB of memory, and requested 20 MB"
    assert told in pool.out("roost", "why", over)
    assert told in pool.read("over.log")
    assert pool.read("over.log").split("...\n")[-2].startswith("005 ")
    assert told in pool.out("roost", "run", "over.sub")
    assert "requested" not in pool.out("roost", "why", quiet) + pool.read("quiet.log")


def test_chirp_gives_a_job_only_its_owners_rights(shared):
    alice, bob = shared.alice, shared.bob
    alice.write("mine", "alice's own\n")
    bob.write("secret", "hunter2")
    script = f"""
        condor_chirp fetch mine -
        condor_chirp fetch {bob.home}/secret -
        condor_chirp put job.sh {shared.dir}/planted
        condor_chirp put job.sh copy
    """
    out = alice.output_of(script, "want_io_proxy = true\ngetenv = PATH")
    assert (out.splitlines()[0], out.count("not authorized"), "hunter2" in out) == ("alice's own", 2, False)
    assert (alice.home / "copy").stat().st_uid == alice.account.pw_uid


def test_scripts_and_hooks_have_the_jobs_account(shared):
    hook = shared.root / "hook"
    hook.write_text("#!/bin/sh\nid -un >>accounts\n")
    hook.chmod(0o755)
    settings = (
        f"UID_DOMAIN = localhost\nSITE_HOOK_PREPARE_JOB = {hook}\nSTART = TARGET.HookKeyword =!= undefined"
    )
    shared.add_node("hooked", settings)
    extra = f'+HookKeyword = "site"\n+PreCmd = "{hook}"\nrequirements = Machine == "hooked"'
    assert shared.alice.output_of("cat accounts", extra).split() == [shared.alice.name] * 2
