"""Users' jobs on one node of a shared pool: with namespaces, without them, and in a rootless container."""

import grp
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pools import is_alive
from prerequisites import need
from shared_pools import shared_pool

from roost.daemons.execution.isolation import landlock, namespaces

RUNNING, COMPLETED = 2, 4
TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
PYTHON = f"{sys.executable} -c"
WITHOUT_NAMESPACES = (
    *("unshare", "--mount", "sh", "-ec"),
    # The node adds accounts, so it gets a copy of /etc.
    'cp -a /etc "$0"; mount --bind "$0" /etc; exec setpriv --bounding-set -sys_admin "$@"',
)
both_kinds = pytest.mark.parametrize("node", ["full", "bare"])


@pytest.fixture(scope="module")
def shared():
    with shared_pool() as pool:
        need(namespaces.are_available(), "mount namespaces")
        pool.slot_account = pool.new_account("slot")
        pool.add_node("full", "POLLING_INTERVAL = 1")
        pool.add_node("bare", "POLLING_INTERVAL = 1", (*WITHOUT_NAMESPACES, pool.root / "etc"))
        file_system = pool.out("condor_config_val", "FILESYSTEM_DOMAIN")
        domains = f"UID_DOMAIN = localhost\nFILESYSTEM_DOMAIN = {file_system}\n"
        pool.add_node("trusting", f"{domains}SLOT1_USER = {pool.slot_account}")
        yield pool


@pytest.fixture
def pool(shared):
    yield shared
    shared.run("condor_rm", "-all", check=False)
    shared.wait_until_empty()


@pytest.fixture
def name():
    """For a file that no other test or program has."""
    return f"roost-test-{os.urandom(4).hex()}"


def on(node, extra=""):
    return f'requirements = Machine == "{node}"\n{extra}'


def start(user, script, extra):
    """A job that stays running after its script, and the words that the script printed."""
    job = user.submit(f"{script}\necho ready; exec sleep 600", extra)
    user.pool.wait_for_status(job, RUNNING)
    printed = user.pool.wait_for(
        lambda: (text := user.out("condor_tail", job, check=False)).endswith("ready") and text, "output"
    )
    return job, printed.split()[:-1]


def test_each_slot_says_what_is_in_force(pool):
    rest = ",landlock" * landlock.has_scopes() + ",no_new_privs"
    shown = pool.out("condor_status", "-af", "Machine", "JobIsolation").splitlines()
    assert {f"full accounts,tmp,shm,ipc{rest}", f"bare accounts{rest}"} <= set(shown)


@both_kinds
def test_a_job_cannot_reach_another_users(pool, node, name):
    files = " ".join(f"{folder}/{name}" for folder in TEMPORARY)
    script = f"echo secret | tee result {files} >/dev/null; id -u; echo $$ $PWD"
    _, (uid, pid, sandbox) = start(pool.alice, script, on(node, "environment = KEY=secret"))
    tries = f"""
        id -u
        cat {sandbox}/result {sandbox}/.job.ad {files} /proc/{pid}/environ /proc/{pid}/cwd/result 2>/dev/null
        (echo changed > {sandbox}/result) 2>/dev/null && echo wrote
        kill {pid} 2>/dev/null && echo signalled
        grep NoNewPrivs /proc/self/status"""
    other_uid, *rest = pool.bob.output_of(tries, on(node)).split()
    assert (other_uid != uid, rest) == (True, ["NoNewPrivs:", "1"])
    assert (Path(sandbox, "result").read_text(), is_alive(int(pid))) == ("secret\n", True)


@both_kinds
def test_landlock_keeps_even_one_users_jobs_apart(pool, node):
    need(landlock.has_scopes(), "Landlock with scopes")
    _, (uid, pid) = start(pool.alice, "id -u; echo $$", on(node))
    tries = f"id -u; (kill {pid}; cat /proc/{pid}/environ) 2>/dev/null; true"
    assert (pool.alice.output_of(tries, on(node)), is_alive(int(pid))) == (uid, True)


def account_files_changed():
    return [os.stat(f"/etc/{name}").st_ctime_ns for name in ("passwd", "group")]


@both_kinds
def test_a_job_finds_its_own_name_and_home(pool, node):
    look_up = "import os, pwd; print(pwd.getpwuid(os.getuid()).pw_dir)"
    script = f'touch "$HOME/a" "$({PYTHON} "{look_up}")/b" made; id -un; id -gn; echo $USER'

    def names_if_undisturbed():
        """Another test's useradd replaces the machine's files, which unmounts a job's copies of them."""
        before = account_files_changed()
        names = set(pool.alice.output_of(script, on(node)).split())
        return account_files_changed() == before and names

    (account,) = pool.wait_for(names_if_undisturbed, "a run during which no account is made")
    assert account.startswith("roost-")
    assert (pool.alice.home / "made").stat().st_mode & 0o777 == 0o644


@both_kinds
def test_nothing_of_a_job_outlasts_it(pool, node, name):
    files = [Path(folder, name) for folder in TEMPORARY]
    # A process that resets its limits no longer carries its job's tag.
    untagged = "setsid prlimit --locks=unlimited --rss=unlimited --rttime=unlimited"
    script = f"""
        touch {" ".join(map(str, files))}; ipcmk -M 4096 >/dev/null; id -u
        {untagged} sh -c 'echo $$ > pid; exec sleep 600' &
        until [ -s pid ]; do sleep 0.01; done; cat pid"""
    uid, pid = pool.alice.output_of(script, on(node)).split()

    def leftovers():
        segments = [row for row in Path("/proc/sysvipc/shm").read_text().splitlines() if uid in row.split()]
        folders = list(pool.root.glob(f"{node}/execute/*/dir_*"))
        return [path for path in files if path.exists()] or segments or folders or is_alive(int(pid))

    pool.wait_for(lambda: not leftovers(), "the job's leftovers to go")


@both_kinds
def test_temporary_files_count_toward_the_jobs_disk(pool, node, name):
    script = "".join(f"head -c 4M /dev/zero > {folder}/{name}\n" for folder in TEMPORARY)
    job, _ = start(pool.alice, script, on(node, "request_disk = 20MB"))
    pool.wait_for(lambda: pool.query(job, "DiskUsage >= 12 * 1024") == "true", "the files to be counted")


def test_a_job_has_its_own_temporary_folders_and_ipc(pool, name):
    start(pool.alice, f"touch /var/tmp/{name} /dev/shm/{name}; ipcmk -Q", on("full"))
    listing = "ls -A /tmp; ls -A /var/tmp; ls -A /dev/shm; tail -n +2 /proc/sysvipc/msg"
    # The pool's own folder lies under one of those, and Roost itself may.
    needed = [str(pool.root), sys.prefix]
    visible = {entry for folder in TEMPORARY for entry in namespaces.top_level_names(folder, needed)}
    assert set(pool.alice.output_of(listing, on("full")).split()) == visible


def test_a_job_on_a_shared_file_system_keeps_its_paths_under_tmp(pool, name):
    with tempfile.TemporaryDirectory(dir="/tmp") as iwd, tempfile.TemporaryDirectory(dir="/var/tmp") as tools:
        for folder in (iwd, tools):
            shutil.chown(folder, pool.alice.name)
        pool.alice.run("cp", "/usr/bin/tee", tools)
        pool.alice.run("sh", "-c", f"echo data > {iwd}/in")
        description = f"""
            executable = {tools}/tee\narguments = copy\ninitialdir = {iwd}\ninput = in\noutput = /tmp/{name}
            should_transfer_files = NO\n{on("trusting")}\nqueue"""
        job = pool.alice.out("condor_submit", "-terse", pool.alice.write("fs.sub", description)).split()[0]
        pool.wait_until_gone(job)
        printed = Path("/tmp", name).read_text()
        os.unlink(f"/tmp/{name}")
        assert (printed, Path(iwd, "copy").read_text()) == ("data\n", "data\n")


def test_a_slots_account_serves_one_user_at_a_time(pool):
    dave = pool.root / "dave"
    pool.run("roost", "join", "--dir", dave, input=pool.invite("user", "dave@laptop"))
    pool.wait_for_status(pool.guest.submit("sleep 600", on("trusting"), "-spool"), RUNNING)
    as_dave = {"env": {"CONDOR_CONFIG": str(dave / "condor_config")}}
    description = pool.write(
        "dave.sub", f"executable = /usr/bin/id\narguments = -un\noutput = out\n{on('trusting')}\nqueue"
    )

    def daves_account():
        job = pool.out("condor_submit", "-terse", "-spool", description, **as_dave).split()[0]
        pool.wait_for_status(job, COMPLETED)
        pool.run("condor_transfer_data", job, **as_dave)
        return pool.read("out").strip()

    assert daves_account().removeprefix("roost-").isdecimal()
    pool.run("condor_rm", "carol")
    pool.wait_for(lambda: daves_account() == pool.slot_account, "the slot's account to pass on")


def test_a_user_who_leaves_a_group_loses_it_in_new_jobs(pool):
    alice, group, data = pool.alice, pool.bob.name, pool.root / "group-data"
    data.write_text("members only")
    os.chown(data, 0, grp.getgrnam(group).gr_gid)
    data.chmod(0o640)
    places = on("trusting"), "universe = local"

    def transfer():
        """The edit passes by condor_submit's own check of the file."""
        job = alice.submit("cat group-data", on("trusting", "hold = true"))
        alice.run("condor_qedit", job, "TransferInput", f'"{data}"')
        alice.run("condor_release", job)
        return job

    pool.run("gpasswd", "--add", alice.name, group)
    assert [alice.output_of(f"cat {data}", place) for place in places] == ["members only"] * 2
    pool.wait_until_gone(transfer())
    assert alice.read("out") == "members only"

    pool.run("gpasswd", "--delete", alice.name, group)
    assert all("Permission denied" in alice.output_of(f"cat {data}", place) for place in places)
    job = transfer()
    pool.wait_for(lambda: "Permission denied" in pool.query(job, "HoldReason"), "the job to be held")


def test_a_spool_from_before_the_registry_keeps_its_owner(pool):
    pool.wait_for_status(job := pool.guest.submit("true", on("full"), "-spool"), COMPLETED)
    first_release = (1 << 30) + int.from_bytes(hashlib.sha256(b"carol").digest()) % (1 << 30)
    assert (pool.dir / "spool/jobs" / job).stat().st_uid == first_release


@pytest.mark.parametrize(
    ("settings", "is_private"), [({}, False), ({"_CONDOR_MOUNT_UNDER_SCRATCH": "/var/tmp"}, True)]
)
def test_a_personal_pool_isolates_only_when_asked(pool, request, name, settings, is_private):
    alice, folder = pool.alice, pool.alice.home / name
    need(alice.run("unshare", "-Urm", "true", check=False).returncode == 0, "unprivileged user namespaces")
    env = {"CONDOR_CONFIG": f"{folder}/condor_config"} | settings
    request.addfinalizer(lambda: alice.run("roost", "down", "--dir", folder))
    request.addfinalizer(lambda: Path("/var/tmp", name).unlink(missing_ok=True))
    alice.run("roost", "up", "--dir", folder, env=env)
    alice.run(
        "condor_submit", alice.describe(f"touch /var/tmp/{name} && id -un", f"log = {name}.log"), env=env
    )
    alice.run("condor_wait", f"{name}.log", env=env)
    assert (alice.read("out").strip(), Path("/var/tmp", name).exists()) == (alice.name, not is_private)


@pytest.fixture
def user_namespace():
    """A command prefix that enters a user namespace with 65,536 uids."""
    need(os.geteuid() == 0, "root, to map uids")
    command = ["unshare", "--user", "sh", "-c", "echo; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        need(holder.stdout.readline(), "user namespaces")
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{holder.pid}/{table}").write_text("0 0 65536")
        yield ("nsenter", "--user", f"--target={holder.pid}")


def test_a_rootless_container_spools_and_keeps_users_apart(user_namespace, name):
    with shared_pool(user_namespace) as pool:
        pool.add_node("rootless")
        _, (uid, sandbox) = start(pool.alice, f"echo secret | tee result > /tmp/{name}; id -u; pwd", "")
        tries = f"id -u; id -un >/dev/null; cat {sandbox}/result /tmp/{name} 2>/dev/null; true"
        uids = [uid, pool.bob.output_of(tries), pool.guest.output_of(tries)]
        assert len({int(each) for each in uids} & set(range(61_000, 65_000))) == 3
