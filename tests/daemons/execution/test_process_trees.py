import asyncio
import ctypes
import errno
import os
import signal
import subprocess
import sys

import psutil
import pytest

from roost.daemons.execution import process_trees, spawner
from roost.daemons.execution.accounts import job_account
from roost.daemons.execution.isolation.confinement import Confinement
from roost.daemons.execution.process_tags import kill_leftovers
from roost.daemons.execution.process_trees import ProcessTrees, StartError
from roost.daemons.execution.spawning import Launch, inherited_limits
from roost.protocol.messages.claims import ProcessExit

PR_SET_CHILD_SUBREAPER = 36


@pytest.fixture(autouse=True)
def _stop_adopting_orphans():
    """Or else later tests' pools would be left to this process to reap."""
    yield
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


@pytest.fixture
def trees(tmp_path):
    trees = ProcessTrees(str(tmp_path))
    yield trees
    trees.close()


@pytest.fixture(params=["popen", "fork", "spawner"])
def script(request, tmp_path):
    def make(body, first_line="#!/bin/sh\n", **fields):
        program = tmp_path / "job"
        program.write_text(first_line + body)
        program.chmod(0o755)
        fields = {"cwd": str(tmp_path), "stdout": str(tmp_path / "out"), **fields}
        fresh = str(tmp_path) if request.param == "popen" else None
        confinement = Confinement() if request.param == "spawner" else None
        return Launch([str(program)], {}, new_sandbox=fresh, confinement=confinement, **fields)

    return make


async def run(trees, launch):
    tree = trees.start(launch)
    try:
        await tree.started()
    finally:
        status = await tree.ended()
    return status


async def until(condition):
    async with asyncio.timeout(30):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    return value


async def printed(path):
    return await until(lambda: path.exists() and path.read_text().split())


@pytest.mark.parametrize(
    ("body", "status"), [("exit 3", ProcessExit(3)), ("kill -9 $$", ProcessExit(9, True))]
)
async def test_how_a_program_ended(trees, script, body, status):
    assert await run(trees, script(body)) == status


async def test_a_job_inherits_no_signal_settings_and_no_descriptor(script, tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    trees = ProcessTrees(str(tmp_path))
    with (tmp_path / "secret").open("w") as secret:
        os.set_inheritable(secret.fileno(), True)
        await run(trees, script("ls -l /proc/$$/fd/; umask; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"))
    signal.signal(signal.SIGHUP, before)
    trees.close()
    text = (tmp_path / "out").read_text()
    assert "secret" not in text
    assert "socket" not in text
    umask, _, blocked, _, ignored = text.split()[-5:]
    usable = sum(1 << number - 1 for number in signal.valid_signals())  # The C library keeps two to itself.
    assert (umask, int(blocked, 16), int(ignored, 16) & usable) == ("0022", 0, 0)


FAILURES = {
    "interpreter": ({"first_line": "#!/no/such\n"}, 6, errno.ENOENT, "invalid interpreter (/no/such)"),
    "line endings": ({"first_line": "#!/bin/sh\r\n"}, 6, errno.ENOENT, "dos2unix"),
    "no first line": ({"first_line": ""}, 6, errno.ENOEXEC, "#!/bin/sh"),
    "output": ({"stdout": "/no/such/out"}, 7, errno.ENOENT, "'/no/such/out' as standard output"),
    "error": ({"stderr": "/"}, 7, errno.EISDIR, "standard error"),
    "input": ({"stdin": "/no/such/in"}, 8, errno.ENOENT, "standard input"),
    "folder": ({"cwd": "/no/such"}, 14, errno.ENOENT, "working directory /no/such"),
}


@pytest.mark.parametrize(("fields", "code", "subcode", "text"), FAILURES.values(), ids=FAILURES)
async def test_a_failed_start_has_htcondors_codes(trees, script, fields, code, subcode, text):
    with pytest.raises(StartError) as caught:
        await run(trees, script("true", **fields))
    assert (caught.value.failure.code, caught.value.failure.subcode) == (code, subcode)
    assert text in caught.value.failure.reason


async def test_a_fifo_holds_up_only_its_own_job(trees, script, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    launch = script("true", stdout=str(tmp_path / "fifo"))
    launch.new_sandbox = None
    stuck = trees.start(launch)
    assert await run(trees, script("exit 4")) == ProcessExit(4)
    stuck.signal(signal.SIGTERM)
    await stuck.started()
    assert await stuck.ended() == ProcessExit(signal.SIGTERM, True)


def confined(command, environment=(), **fields):
    return Launch(["/bin/sh", "-c", command], dict(environment), "/", confinement=Confinement(), **fields)


def spawners():
    living = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in living if spawner.__name__ in " ".join(child.cmdline())]


@pytest.mark.parametrize("size", [1, 8000, 100_000])  # The last is too large for the spawner.
async def test_a_confined_job_gets_open_streams_and_an_environment_of_any_size(trees, tmp_path, size):
    environment = {f"V{number}": "x" * size for number in range(8)}
    with (tmp_path / "out").open("w") as out:
        command = "echo $PPID; echo ${#V7} >&2"
        await run(trees, confined(command, environment, stdout=out.fileno(), stderr=out.fileno()))
    assert (tmp_path / "out").read_text().split() == [str(os.getpid()), str(size)]


async def test_a_confined_job_gets_text_that_is_not_utf8(trees, tmp_path):
    await run(trees, confined('printf %s "$NAME"', {"NAME": "caf\udce9"}, stdout=str(tmp_path / "out")))
    assert (tmp_path / "out").read_bytes() == b"caf\xe9"


async def test_a_job_does_not_start_once_the_daemon_that_asked_is_gone(trees, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "getpid", os.getppid)  # The request then names another daemon.
        tree = trees.start(confined(f"touch {tmp_path}/ran"))
    await tree.started()
    assert await tree.ended() == ProcessExit(127)
    assert not (tmp_path / "ran").exists()


async def test_a_killed_spawner_is_replaced_and_its_jobs_go_on(trees):
    earlier = trees.start(confined("exec sleep 300"))
    await earlier.started()
    [first] = spawners()
    first.kill()
    await until(lambda: first.status() == psutil.STATUS_ZOMBIE)
    assert await run(trees, confined("exit 3")) == ProcessExit(3)
    assert len(spawners()) == 1
    earlier.signal(signal.SIGTERM)
    assert await earlier.ended() == ProcessExit(signal.SIGTERM, True)


async def test_jobs_start_where_the_spawner_cannot(trees, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/bin/false")
    assert await run(trees, confined("exit 3")) == ProcessExit(3)


@pytest.mark.parametrize("wrap_s", [process_trees.MIN_PID_WRAP_S, 0])
async def test_what_a_job_detaches_ends_with_it(trees, script, tmp_path, monkeypatch, wrap_s):
    monkeypatch.setattr(process_trees, "MIN_PID_WRAP_S", wrap_s)
    neighbour = trees.start(Launch(["/bin/sleep", "300"], {}, "/"))
    await neighbour.started()
    await run(
        trees, script("(env -i setsid sh -c 'echo $$; exec sleep 300' &); until [ -s out ]; do :; done")
    )
    assert not psutil.pid_exists(int((tmp_path / "out").read_text()))
    assert neighbour.exit is None
    neighbour.kill()
    await neighbour.ended()


async def test_the_whole_tree_is_paused_and_measured(trees, script, tmp_path):
    hog = "import os, time; held = b'x' * (60 << 20); print(os.getpid(), flush=True); time.sleep(300)"
    tree = trees.start(script(f'setsid {sys.executable} -S -c "{hog}" & wait'))
    await tree.started()
    child = psutil.Process(int((await printed(tmp_path / "out"))[0]))
    assert tree.pause(True) == 2
    await until(lambda: child.status() == psutil.STATUS_STOPPED)
    tree.pause(False)
    await until(lambda: child.status() != psutil.STATUS_STOPPED)
    trees.measure()
    assert 60 < tree.usage.resident_kib / 1024 < 100
    tree.kill()
    await tree.ended()
    assert tree.usage.user_s + tree.usage.system_s > 0


async def test_a_small_job_is_not_charged_with_the_daemons_memory(trees, script):
    tree = trees.start(script("true"))
    await tree.started()
    await tree.ended()
    assert tree.usage.resident_kib < 10_000


async def test_nice_and_limits(trees, script, tmp_path):
    await run(trees, script("nice; ulimit -c; ulimit -s", nice=19, stack_bytes=2**20))
    assert (tmp_path / "out").read_text().split() == ["19", "0", "1024"]


async def test_killing_leftovers_ends_one_daemons_jobs_and_nothing_else(trees, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:  # noqa: ASYNC220
        tree = trees.start(Launch(["/bin/sleep", "300"], {}, "/"))
        await tree.started()
        kill_leftovers(str(tmp_path / "another"))
        assert psutil.Process(tree.pid).status() != psutil.STATUS_ZOMBIE
        kill_leftovers(str(tmp_path))
        assert await tree.ended() == ProcessExit(signal.SIGKILL, True)
        assert bystander.poll() is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change accounts")
async def test_a_job_has_only_its_accounts_rights(trees, tmp_path):
    nobody = job_account("nobody")
    check = f'[ "$(id -u) $(id -G)" = "{nobody.uid} {nobody.gid}" ]'
    assert await run(trees, Launch(["/bin/sh", "-c", check], {}, "/", account=nobody)) == ProcessExit(0)
    with pytest.raises(StartError, match="Permission denied"):
        await run(trees, Launch(["/bin/true"], {}, "/", stdout=str(tmp_path / "out"), account=nobody))


@pytest.mark.parametrize("name", ["root", "no such user", ""])
def test_no_job_account(name):
    with pytest.raises(LookupError):
        job_account(name)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change accounts")
async def test_another_accounts_process_with_the_same_tag_is_not_the_jobs_own(trees):
    launch = Launch(["/bin/sleep", "600"], {}, "/", account=job_account("nobody"))
    await (tree := trees.start(launch)).started()
    with inherited_limits(launch, tree.tag):
        other = await asyncio.create_subprocess_exec(*launch.argv)
    assert other.pid in trees.members(tree)
    assert trees.own_members(tree) == [tree.pid]
    other.kill()
    await other.wait()
    tree.kill()
    await tree.ended()
