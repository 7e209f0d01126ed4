"""What users and their jobs can and cannot do in a shared pool, and in a personal one."""

import hashlib
import os
import re
import ssl
import stat

import psutil
import pytest
from certificates import self_signed
from msgspec import msgpack
from shared_pools import shared_pool

from roost.client.transport.remote import RemoteConnection
from roost.config import load
from roost.protocol.messages.blobs import Chunk, NoBlob, WantChunk
from roost.protocol.messages.common import Blob

HELD = 5
NEVER = "requirements = false"


@pytest.fixture(scope="module")
def shared():
    with shared_pool() as pool:
        pool.slot_account = pool.new_account("slot")
        pool.node = pool.add_node("n1", f"UID_DOMAIN = localhost\nSLOT1_USER = {pool.slot_account}")
        yield pool


@pytest.fixture(autouse=True)
def empty_queue(shared):
    yield
    shared.run("condor_rm", "-all", check=False)
    shared.wait_until_empty()


@pytest.fixture
def settings(shared):
    def apply(text):
        before = (log := shared.dir / "log/schedd.log").read_text().count("read the settings again")
        shared.set(text)
        shared.run("condor_reconfig")
        shared.wait_for(lambda: log.read_text().count("read the settings again") > before, "new settings")

    yield apply
    apply("")


@pytest.fixture
def bobs_secret(shared):
    path = shared.bob.home / shared.bob.write("secret", "bob's own")
    yield path
    assert path.read_text() == "bob's own"


def test_a_job_runs_as_its_owner_or_else_as_the_slot(shared):
    assert shared.alice.output_of("id -un") == shared.alice.name
    assert shared.guest.output_of("id -un") == shared.slot_account


def test_root_cannot_submit(shared):
    description = shared.write("root.sub", "executable = /bin/true\nqueue\n")
    assert "as root is not allowed" in shared.run("condor_submit", description, check=False).stderr


def test_a_job_reads_no_login_and_no_file_store(shared):
    (shared.alice.home / "large").write_bytes(os.urandom(2 << 20))
    closed = [shared.node / "logins/node.n1", shared.node / "files", shared.dir / "files"]
    closed += [*(shared.dir / "logins").iterdir(), shared.dir / "broker", shared.dir / "broker/broker.key"]
    script = f"for path in large {' '.join(map(str, closed))}; do [ -r $path ] && echo $path; done; true"
    assert shared.alice.output_of(script, "transfer_input_files = large") == "large"
    assert all(path.exists() for path in closed)


def test_a_job_cannot_enter_anothers_sandbox(shared):
    shared.wait_for_status(shared.bob.submit("echo private > notes; sleep 600"), 2)
    (notes,) = shared.wait_for(lambda: list(shared.node.glob("execute/**/notes")), "bob's job to write")
    assert "Permission denied" in shared.alice.output_of(f"cat {notes}")


def test_a_node_gets_only_the_files_of_its_own_jobs(shared):
    (shared.alice.home / "large").write_bytes(data := os.urandom(2 << 20))
    blob = Blob(hashlib.sha256(data).hexdigest(), len(data))
    shared.run("roost", "join", "--no-start", "--dir", shared.root / "n2", input=shared.invite("node", "n2"))
    shared.wait_for_status(shared.alice.submit("sleep 600", "transfer_input_files = large"), 2)

    def ask_as(host):
        config = load(shared.root / host / "condor_config")
        line = RemoteConnection(config, f"node.{host}", "schedd.localhost/files", 30)
        line.send(WantChunk(blob, 0))
        answer = msgpack.decode(line.receive(30), type=Chunk | NoBlob)
        line.close()
        return type(answer)

    assert (ask_as("n2"), ask_as("n1")) == (NoBlob, Chunk)


@pytest.mark.parametrize("other", ["bob", "guest"])
def test_a_user_cannot_change_or_remove_anothers_job(shared, other):
    shared.wait_for_status(job := shared.alice.submit("echo private; sleep 600"), 2)
    for command in (["condor_rm"], ["condor_hold"], ["condor_vacate_job"], ["condor_prio", "-p", "5"]):
        getattr(shared, other).refusal(*command, job)
    getattr(shared, other).refusal("condor_qedit", job, "Args", '"changed"')
    assert "private" not in getattr(shared, other).refusal("condor_tail", job)
    assert shared.query(job, "JobStatus", "JobPrio", "NumJobStarts", 'Args =?= "changed"') == "2 0 1 false"


def test_a_user_cannot_fetch_anothers_outputs(shared):
    shared.wait_for_status(job := shared.guest.submit("echo private > result", "", "-spool"), 4)
    shared.bob.refusal("condor_transfer_data", job)
    (spooled,) = shared.dir.glob("spool/**/result")
    assert "Permission denied" in shared.bob.refusal("cat", spooled)
    shared.guest.run("condor_transfer_data", job)
    assert shared.guest.read("result") == "private\n"


@pytest.mark.parametrize("forger", ["alice", "guest"])
def test_owner_cannot_be_forged(shared, forger):
    user, bob = getattr(shared, forger), f'"{shared.bob.name}"'
    assert "Owner" in user.refusal("condor_submit", "-spool", user.describe("true", f"+Owner = {bob}"))
    job = user.submit(
        "true", f'{NEVER}\n+Owner = strcat({bob})\n+User = "{shared.bob.name}@localhost"', "-spool"
    )
    for attribute in ("Owner", "User"):
        user.refusal("condor_qedit", job, attribute, bob)
    assert shared.bob.name not in shared.query(job, "Owner", "User")


@pytest.mark.parametrize("attribute", ["TransferInput", "In", "Cmd"])
def test_the_schedd_reads_no_file_that_the_user_could_not(shared, bobs_secret, attribute):
    job = shared.alice.submit("cat secret -", "hold = true\ninput = job.sh")
    shared.alice.run("condor_qedit", job, attribute, f'"{bobs_secret}"')
    shared.alice.run("condor_release", job)
    shared.wait_for(lambda: "Permission denied" in shared.query(job, "HoldReason"), "the job to be held")


def test_an_input_that_links_to_anothers_file_is_not_read(shared, bobs_secret):
    job = shared.alice.submit(
        "cat bait", f"hold = true\ntransfer_input_files = {shared.alice.write('bait', '')}"
    )
    shared.alice.run("ln", "-sf", bobs_secret, "bait")
    shared.alice.run("condor_release", job)
    shared.wait_for(lambda: "Permission denied" in shared.query(job, "HoldReason"), "the job to be held")


@pytest.mark.parametrize("way", ["absolute", "dots", "link", "Out"])
def test_the_schedd_writes_no_file_that_the_user_could_not(shared, bobs_secret, way):
    shared.alice.run("ln", "-sfn", shared.bob.home, "door")
    target = {"dots": f"../{shared.bob.name}/secret", "link": "door/secret"}.get(way, bobs_secret)
    job = shared.alice.submit("echo overwritten | tee result", "hold = true")
    edit = ("Out", f'"{target}"') if way == "Out" else ("TransferOutputRemaps", f'"result={target}"')
    shared.alice.run("condor_qedit", job, *edit)
    shared.alice.run("condor_release", job)
    shared.wait_for(lambda: "Permission denied" in shared.query(job, "HoldReason"), "the job to be held")


def test_the_schedd_appends_to_no_log_that_the_user_could_not(shared, bobs_secret):
    shared.alice.run(
        "condor_submit", shared.alice.describe("true", f'+UserLog = "{bobs_secret}"'), check=False
    )
    shared.wait_for(lambda: shared.out("condor_q", "-af", "JobStatus") in ("", str(HELD)), "the job's end")
    assert bobs_secret.read_text() == "bob's own"


@pytest.mark.parametrize(
    "outputs", ["", "transfer_output_files = loot", "transfer_output_files = ../../../logins"]
)
def test_outputs_bring_back_nothing_that_the_job_could_not_read(shared, outputs):
    login = shared.node / "logins/node.n1"
    shared.alice.run("condor_submit", shared.alice.describe(f"ln -s {login} loot", outputs))
    shared.wait_for(lambda: shared.out("condor_q", "-af", "JobStatus") in ("", str(HELD)), "the job's end")
    brought = [path for path in shared.alice.home.rglob("*") if stat.S_ISREG(path.lstat().st_mode)]
    assert not [path for path in brought if login.read_bytes() in path.read_bytes()]


def test_outputs_belong_to_the_owner(shared):
    shared.alice.output_of("echo made > made", "log = made.log")
    owners = {(shared.alice.home / name).stat().st_uid for name in ("out", "made", "made.log")}
    assert owners == {shared.alice.account.pw_uid}


def test_allow_write_admits_only_those_it_lists(shared, settings):
    settings(f"ALLOW_WRITE = {shared.alice.name}@*/*, carol@*/desktop")
    shared.alice.submit("true", NEVER)
    for user in (shared.bob, shared.guest):
        assert "ALLOW_WRITE" in user.refusal("condor_submit", "-spool", user.describe("true"))
        assert user.out("condor_q", "-allusers", "-af", "Owner") == shared.alice.name


def test_deny_write_beats_allow_write(shared, settings):
    job = shared.guest.submit("true", NEVER, "-spool")
    settings("ALLOW_WRITE = *\nDENY_WRITE = laptop")
    assert "DENY_WRITE" in shared.guest.refusal("condor_rm", job)
    shared.bob.submit("true", NEVER)


def test_a_queue_super_user_changes_anyones_job(shared, settings):
    job = shared.alice.submit("true", NEVER)
    settings("QUEUE_SUPER_USERS = root, carol")
    shared.bob.refusal("condor_hold", job)
    shared.guest.run("condor_hold", job)
    assert shared.query(job, "JobStatus") == str(HELD)


def test_an_ordinary_user_does_not_run_the_pool(shared):
    assert "Only an administrator" in shared.guest.refusal("roost", "clock", "advance", "1h")
    assert "Only an administrator" in shared.alice.refusal("condor_drain", "n1")
    assert "another user" in shared.alice.refusal("roost", "down", "--dir", shared.dir)


def test_a_personal_pool_is_its_owners_alone(shared, request):
    alice, bob, folder = shared.alice, shared.bob, shared.root / "personal"
    folder.mkdir()
    os.chown(folder, alice.account.pw_uid, alice.account.pw_gid)
    env = {"CONDOR_CONFIG": str(folder / "condor_config")}
    request.addfinalizer(lambda: alice.run("roost", "down", "--dir", folder))
    alice.run("roost", "up", "--dir", folder)

    alice.run("condor_submit", alice.describe("id -un", "log = personal.log"), env=env)
    alice.run("condor_wait", "personal.log", env=env)
    assert alice.read("out").strip() == alice.name
    assert "belongs to another user" in bob.refusal("condor_q", env=env)
    assert "Permission denied" in bob.refusal("cat", folder / "logins/pool")
    broker = psutil.Process(int((folder / "master/broker.pid").read_text().split()[0]))
    assert {line.laddr.ip for line in broker.net_connections()} == {"127.0.0.1"}


def test_roots_personal_pool_runs_jobs_as_root(pool):
    pool.submit("executable = /usr/bin/id\narguments = -u\noutput = out\nqueue")
    pool.wait_until_empty()
    assert pool.read("out") == "0\n"


def test_a_factory_looks_at_files_with_its_owners_rights(shared, bobs_secret):
    """The last row, which the schedd makes, names a folder that only bob and root can enter."""
    shared.alice.write("rows", ".\n" * 1000 + f"{bobs_secret.parent}\n")
    commands = (
        "executable = /bin/true\nnoop_job = true\ninitialdir = $(dir)\nmax_idle = 100\nqueue dir from rows"
    )
    shared.alice.run("condor_submit", shared.alice.write("late.sub", commands))
    reason = ("condor_q", "-allusers", "-factory", "-af", "JobMaterializePauseReason")
    shared.wait_for(lambda: "Cannot make" in shared.alice.out(*reason), "the factory to pause")
    assert f".1000: No such directory: {bobs_secret.parent}" in shared.alice.out(*reason)
    assert shared.bob.out(*reason).strip() == "undefined"


def test_a_user_with_no_account_submits_a_command_and_learns_why_it_failed(shared):
    carol = shared.guest
    carol.write("count.sh", "#!/bin/sh\ncat $1 > copy; echo no such sample >&2; exit 3\n")
    done = carol.run("roost", "submit", "--wait", "--", "./count.sh", carol.write("data", "42"), check=False)
    job = done.stdout.strip()
    assert (done.returncode, carol.read("copy"), carol.read(f"roost-{job}.err")) == (
        3,
        "42",
        "no such sample\n",
    )
    assert "stderr: no such sample" in carol.out("roost", "why", job)
    assert "no such sample" not in shared.bob.out("roost", "why", job)

    carol.write("data", "43")
    fetch = carol.out("roost", "rerun", job).rpartition("outputs: ")[2].split()
    status = ("condor_q", fetch[1], "-af", "JobStatus")
    shared.wait_for(lambda: carol.out(*status).strip() == "4", "the rerun to end")
    carol.run(*fetch)
    assert carol.read("copy") == "43"


def test_a_dag_from_another_installation_runs_with_the_pools_dagman(shared):
    shared.bob.write("condor_dagman", "#!/bin/sh\nexit 9\n")
    shared.bob.write("old.dag", "JOB only absent.sub NOOP\n")
    shared.bob.run("condor_submit_dag", "-append", "executable = condor_dagman", "old.dag")
    shared.bob.run("condor_wait", "old.dag.dagman.log")
    assert "(return value 0)" in shared.bob.read("old.dag.dagman.log")


def test_the_scripts_of_a_user_with_no_account_are_confined_as_a_job_is(shared):
    carol, left = shared.guest, f"/tmp/roost-test-{os.urandom(4).hex()}"
    carol.write("look.sh", f"#!/bin/sh\necho > {left} && grep NoNewPrivs /proc/self/status > seen\n")
    carol.write("look.dag", "JOB a absent.sub NOOP\nSCRIPT PRE a look.sh\n")
    dag = re.search(r"to cluster (\d+)", carol.out("condor_submit_dag", "look.dag"))[1]
    shared.wait_for_status(dag, 4)
    carol.run("condor_transfer_data", dag)
    assert carol.read("seen").split() == ["NoNewPrivs:", "1"]
    shared.wait_for(lambda: not os.path.exists(left), "the script's file to go")


def test_a_local_jobs_scratch_folder_of_any_depth_is_removed(shared):
    script = 'cd $_CONDOR_SCRATCH_DIR; pwd; mkdir -p $(yes a/ | head -1500 | tr -d "\\n")'
    before = shared.pids()["schedd"]
    scratch = shared.alice.output_of(script, "universe = local")
    assert "local.universe" in scratch
    shared.wait_for(lambda: not os.path.exists(scratch), "the folder's removal")
    assert shared.pids()["schedd"] == before


def test_a_proxy_is_delegated_and_a_damaged_one_holds_only_its_job(shared, tmp_path):
    certificate, key = self_signed(tmp_path, "/CN=Alice")
    alice, lines = shared.alice, "x509userproxy = proxy"
    alice.write("proxy", certificate.read_text() + key.read_text())
    assert alice.output_of("grep -c 'BEGIN CERT' $X509_USER_PROXY", lines) == "2"
    job = alice.submit("true", f"{lines}\nhold = true")
    version_8 = ssl.PEM_cert_to_DER_cert(certificate.read_text()).replace(b"\xa0\3\2\1\2", b"\xa0\3\2\1\7", 1)
    alice.write("proxy", ssl.DER_cert_to_PEM_cert(version_8) + key.read_text())
    alice.run("condor_release", job)
    shared.wait_for(lambda: "certificate is not valid" in shared.query(job, "HoldReason"), "the hold")


def test_a_user_with_no_account_runs_a_dag_and_resumes_it(shared, settings):
    carol = shared.guest
    carol.run("mkdir", "results")
    carol.write("step.sh", "#!/bin/sh\ncat $1 || exit 3\n")
    carol.write("pre.sh", "#!/bin/sh\necho ready > results/pre\n")
    step = (
        "executable = step.sh\narguments = $Fnx(in)\ntransfer_input_files = $(in)\noutput = results/$(JOB)\n"
    )
    carol.write("step.sub", f"{step}error = results/$(JOB).err\nqueue\n")
    carol.write("inner.dag", 'JOB b step.sub\nVARS b in="results/a"\nVARS b APPEND arguments="absent"\n')
    lines = 'JOB a step.sub\nVARS a in="results/pre"\nSCRIPT PRE a pre.sh\nSUBDAG EXTERNAL inner inner.dag\n'
    carol.write("flow.dag", f"{lines}PARENT a CHILD inner\n")

    def submit():
        return re.search(r"to cluster (\d+)", carol.out("condor_submit_dag", "-update_submit", "flow.dag"))[1]

    def run_to_end():
        shared.wait_for_status(dag := submit(), 4)
        carol.run("condor_transfer_data", dag)
        return dag

    assert "stderr: cat: absent" in carol.out("roost", "why", run_to_end())
    carol.write("inner.dag", 'JOB b step.sub\nVARS b in="results/a"\n')
    assert "succeeded" in carol.out("roost", "why", run_to_end())
    assert carol.read("results/b") == "ready\n"
    assert shared.out("condor_history", "-constraint", 'DAGNodeName == "a"', "-af", "Owner") == "carol"

    settings("ALLOW_GUEST_DAGS = false")
    shared.wait_for_status(submit(), 5)
