import asyncio
import errno
import os
import subprocess
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from trees import needs_root, open_folder, plant, tree

from roost.classads import ClassAd
from roost.config import Config
from roost.daemons.execution.accounts import job_account
from roost.daemons.execution.isolation import leases
from roost.daemons.execution.isolation.leases import AccountRequest
from roost.daemons.execution.isolation.runs import RunIsolation
from roost.daemons.execution.isolation.settings import IsolationSettings
from roost.daemons.startd.starter import output_files
from roost.daemons.startd.starter.output_files import Outcome
from roost.daemons.startd.starter.sandbox import Sandboxes
from roost.jobs.file_transfer import STDERR, STDOUT, inputs_of, outputs_of
from roost.protocol.messages.common import RunId
from roost.transfer import TransferError, user_process
from roost.transfer.blob_store import blob_of
from roost.transfer.errors import NeedsWorker
from roost.transfer.pack_format import entries, with_state
from roost.transfer.packing import gather_inputs
from roost.transfer.urls.schemes import BUILT_IN, UrlSchemes

DAEMONS_GROUP, JOBS_GROUP = 4711, 4712
INPUTS = {"same": "1", "edited": "1", "moved": "1", "data/old": "1", "run.sh": "1"}


class Node:
    """Stages a job and runs a shell script in its place."""

    def __init__(self, folder):
        config = Config.from_text(f"LOCAL_DIR = {folder}\nUID_REGISTRY = {folder}/uids", subsystem="STARTD")
        self.settings = IsolationSettings(config)
        host = SimpleNamespace(config=config, address="node.n/main", spawn=asyncio.create_task)
        self.folder = folder
        self.home = plant(folder / "home", INPUTS)
        self.sandboxes = Sandboxes(host, str(folder / "execute"), trees=None)
        self.sandboxes.url_schemes = UrlSchemes(BUILT_IN)

    async def run(self, script, account=None, state=None, **attributes):
        usual = {"Cmd": "run.sh", "TransferInput": "same,edited,moved,data/old", "Out": "o", "Err": "e"}
        job = ClassAd({"Iwd": str(self.home)} | usual | attributes)
        inputs = gather_inputs(None, inputs_of(job, 0))
        inputs = with_state(inputs, state) if state else inputs
        isolation = account and RunIsolation(self.settings, AccountRequest(account.name, True, ""), ())
        sandbox = self.sandboxes.new("schedd.s/main", RunId(1, 0, 1), job, 0, inputs, isolation)
        await sandbox.create()
        await sandbox.stage({".job.ad": b"ad"})
        script = f"exec >>{sandbox.stdout} 2>>{sandbox.stderr}; {script}"
        await asyncio.to_thread(
            subprocess.run, ["sh", "-ec", script], cwd=sandbox.cwd, user=account and account.uid
        )
        return sandbox


@pytest.fixture
async def node():
    with open_folder() as folder:
        yield (node := Node(folder))
        await node.sandboxes.finish()


def files(bundle):
    return {entry.name: entry.content.decode() for entry in entries(bundle, None)}


QUIET = {STDOUT: "", STDERR: ""}


async def test_automatic_outputs_are_the_new_and_changed_files_at_the_top(node):
    sandbox = await node.run(
        "printf 2 >edited; mv moved renamed; echo >>run.sh; printf 3 >.hidden; mkdir d; printf 4 >d/deep;"
        "ln -s d/deep link; ln -s d folder; ln -s nowhere broken; mkfifo fifo"
    )
    collected = await sandbox.collect(Outcome.SUCCESS)
    assert files(collected.outputs) == QUIET | {"edited": "2", "renamed": "1", ".hidden": "3", "link": "4"}
    assert collected.failure is None
    assert "d/deep" in collected.left_behind


@pytest.mark.parametrize("source", ["same", "file://{home}/same"])
async def test_an_input_that_is_changed_under_its_old_time_is_an_output(node, source):
    listing = f"edited,moved,{source.format(home=node.home)}"
    sandbox = await node.run("printf 2 >same; touch -r moved same; touch edited", TransferInput=listing)
    assert files((await sandbox.collect(Outcome.SUCCESS)).outputs) == QUIET | {"same": "2", "edited": "1"}


@pytest.mark.parametrize(("target", "number"), [("$HOME", errno.EPERM), ("$HOME/absent", errno.ENOENT)])
async def test_an_output_link_that_leaves_the_sandbox_spares_the_other_files(node, target, number):
    sandbox = await node.run(
        f"HOME={node.home}; mkdir d; ln -s {target} d/a; printf 1 >d/b", TransferOutput="d"
    )
    collected = await sandbox.collect(Outcome.SUCCESS)
    assert files(collected.outputs) == QUIET | {"d": "", "d/b": "1"}
    assert collected.failure.subcode == number


async def test_a_linked_folder_is_uploaded_as_a_copy_and_a_loop_is_refused(node):
    sandbox = await node.run(
        "mkdir -p d/lib; cp same d/lib; ln -s lib d/lib64; ln -s . d/self",
        TransferOutput="d",
        OutputDestination=f"file://{node.folder}/sent",
    )
    assert (await sandbox.collect(Outcome.SUCCESS)).failure.subcode == errno.ELOOP
    assert tree(node.folder / "sent") == {"d/lib/same": "1", "d/lib64/same": "1"}


async def test_a_missing_output_spares_the_others_and_names_what_was_made_instead(node):
    sandbox = await node.run("echo oops >&2; touch a reslut", TransferOutput="result,a,o")
    collected = await sandbox.collect(Outcome.SUCCESS)
    assert files(collected.outputs) == {STDOUT: "", STDERR: "oops\n", "a": ""}
    assert (collected.failure.code, collected.failure.subcode) == (12, errno.ENOENT)
    assert collected.failure.reason == (
        "Transfer output files failure at execution point n while sending files to access point s. "
        f"Details: reading from file {sandbox.path}/result: (errno 2) No such file or directory"
    )
    assert (collected.stderr_tail, collected.left_behind) == ("oops\n", ["reslut"])


@pytest.mark.parametrize(
    ("when", "ended", "sent", "saved"),
    [
        ("ON_EXIT", Outcome.FAILURE, True, False),
        ("ON_EXIT", Outcome.EVICTED, False, False),
        ("ON_SUCCESS", Outcome.SUCCESS, True, False),
        ("ON_SUCCESS", Outcome.FAILURE, False, False),
        ("ON_EXIT_OR_EVICT", Outcome.EVICTED, False, True),
        ("ON_EXIT_OR_EVICT", Outcome.STOPPED, False, False),
    ],
)
async def test_when_outputs_are_due(node, when, ended, sent, saved):
    collected = await (await node.run("touch a", WhenToTransferOutput=when)).collect(ended)
    assert files(collected.outputs) == QUIET | ({"a": ""} if sent else {})
    assert (collected.state and files(collected.state)) == ({"a": ""} if saved else None)


async def test_restored_files_and_streams_count_as_outputs_of_the_next_run(node):
    first = await node.run("echo one; printf 2 >edited", SuccessCheckpointExitCode=85)
    second = await node.run("echo two", state=await first.checkpoint(), SuccessCheckpointExitCode=85)
    assert second.appends
    assert files((await second.collect(Outcome.SUCCESS)).outputs) == QUIET | {
        STDOUT: "one\ntwo\n",
        "edited": "2",
    }


async def test_reading_a_running_job(node):
    sandbox = await node.run("printf 0123456789; mkfifo fifo")
    assert await sandbox.read("Out", True, -1, 3) == (7, b"789")
    assert await sandbox.read("same", False, 0, 3) == (0, b"1")
    for name in ("../x", f"{node.home}/same", "fifo", "absent"):
        with pytest.raises(OSError, match=name):
            await sandbox.read(name, False, 0, 3)


async def test_a_long_stream_is_trimmed_to_its_ends(node, monkeypatch):
    monkeypatch.setattr(output_files, "TRIMMED_END_BYTES", 3)
    sandbox = await node.run("printf 0123456789; printf short >&2")
    await sandbox.trim_streams()
    outputs = files((await sandbox.collect(Outcome.STOPPED)).outputs)
    assert outputs == {STDOUT: "012\n[4 bytes are left out here]\n789", STDERR: "short"}


async def test_file_urls_in_and_out(node):
    sandbox = await node.run(
        "mkdir d; cp old d/copy",
        TransferInput=f"file://{node.home}/data/old",
        TransferOutput="d",
        OutputDestination=f"file://{node.folder}/sent",
    )
    assert files((await sandbox.collect(Outcome.SUCCESS)).outputs) == QUIET
    assert tree(node.folder / "sent") == {"d/copy": "1"}


async def test_a_sandbox_is_removed_whatever_its_modes(node):
    sandbox = await node.run("mkdir -p a/b; touch a/b/c; chmod 0 a/b a .")
    assert files((await sandbox.collect(Outcome.STOPPED)).outputs) == QUIET
    sandbox.release()
    await node.sandboxes.finish()
    assert tree(Path(sandbox.path).parent) == {}


async def test_a_late_writer_in_one_sandbox_does_not_reach_the_next(node):
    first = await node.run("true")
    folder = os.open(first.path, os.O_RDONLY)
    still_open = os.open("same", os.O_WRONLY, dir_fd=folder)
    await first.collect(Outcome.SUCCESS)
    first.release()
    second = await node.run("true")
    os.write(still_open, b"late")
    with suppress(FileNotFoundError):
        os.close(os.open("late", os.O_CREAT, dir_fd=folder))
    os.close(still_open)
    os.close(folder)
    assert second.path != first.path
    assert files((await second.collect(Outcome.SUCCESS)).outputs) == QUIET


@needs_root
async def test_a_job_with_its_own_account_gets_nothing_that_it_could_not_read(node):
    account = job_account("nobody")
    secret = plant(node.folder, {"secret": "s"}) / "secret"
    secret.chmod(0o600)
    sandbox = await node.run(f"echo mine >>edited; ln -s {secret} link; ln -sf {secret} {STDERR}", account)
    with pytest.raises(PermissionError):
        await sandbox.read("link", False, 0, 10)
    collected = await sandbox.collect(Outcome.FAILURE)
    assert files(collected.outputs) == {STDOUT: "", "edited": "1mine\n"}
    assert (collected.failure.subcode, collected.stderr_tail) == (errno.EACCES, "")
    sandbox.release()
    assert os.stat(secret).st_mode & 0o777 == 0o600
    with pytest.raises(TransferError, match="Permission denied"):
        await node.run("true", account, TransferInput=f"file://{secret}")


@needs_root
@pytest.mark.parametrize(
    ("group", "mode", "is_sent"),
    [(0, 0o600, False), (0, 0o640, False), (DAEMONS_GROUP, 0o640, False), (JOBS_GROUP, 0o640, True)],
)
async def test_small_files_are_handled_inline_with_the_accounts_rights(
    node, monkeypatch, request, group, mode, is_sent
):
    request.addfinalizer(partial(os.setgroups, os.getgroups()))
    os.setgroups([DAEMONS_GROUP])
    account = job_account("nobody")._replace(groups=(JOBS_GROUP,))
    monkeypatch.setattr(leases, "job_account", lambda name: account)
    monkeypatch.setattr(user_process, "_start", None)  # So no worker can do it.
    sandbox = await node.run("echo mine >>edited", account, TransferInput="edited")
    foreign = plant(sandbox.path, {"foreign": "f"}) / "foreign"
    os.chown(foreign, 0, group)
    foreign.chmod(mode)
    collected = await sandbox.collect(Outcome.SUCCESS)
    assert files(collected.outputs) == QUIET | {"edited": "1mine\n"} | ({"foreign": "f"} if is_sent else {})
    assert (collected.failure and collected.failure.subcode) == (None if is_sent else errno.EACCES)
    later = (plant(node.folder, {"later": ""}) / "later").stat()
    assert (later.st_uid, later.st_gid, os.getgroups()) == (0, 0, [DAEMONS_GROUP])
    sandbox.release()


@pytest.mark.parametrize(
    ("files", "inputs", "listed"),
    [
        ({"d/f": ""}, 0, 0),
        ({"link": "-> f"}, 0, 1),
        ({}, 33, 0),
        ({}, 0, 33),
        (dict.fromkeys(map(str, range(33)), ""), 0, 0),
    ],
    ids=["a folder", "a link", "deleted inputs", "missing outputs", "many files"],
)
def test_what_could_hold_up_the_daemon_is_left_to_a_worker(tmp_path, files, inputs, listed):
    catalog = {b"%d" % number: blob_of([]) for number in range(inputs)}
    staged = output_files.StagedSandbox(str(plant(tmp_path, files)), catalog, 0, frozenset())
    names = {"TransferOutput": ",".join(["link", *map(str, range(listed - 1))])} if listed else {}
    request = output_files.BundleRequest(outputs_of(ClassAd(names), 0), streams=False, files=True)
    with pytest.raises(NeedsWorker):
        output_files.pack_outputs(None, staged, [request])
