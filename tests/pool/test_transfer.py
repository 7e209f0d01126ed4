"""File transfer through the real commands."""

import errno
import os
import shutil
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from trees import plant, tree

_numbers = count()


class Job:
    """One job, with an initialdir of its own in the module's pool."""

    def __init__(self, pool):
        self.pool = pool
        self.home = pool.work / f"job{next(_numbers)}"
        self.home.mkdir()
        self.log = f"{self.home}.log"

    def submit(self, script, *lines):
        self.pool.write(f"{self.home.name}.sh", f"#!/bin/sh\n{script}\n")
        usual = [f"executable = {self.home.name}.sh", f"initialdir = {self.home}", f"log = {self.log}"]
        text = "\n".join([*usual, "should_transfer_files = YES", "skip_filechecks = true", *lines, "queue"])
        self.id = f"{self.pool.submit(text)}.0"
        return self

    def finish(self):
        self.pool.run("condor_wait", self.log)
        return tree(self.home)

    def hold(self):
        self.pool.wait_for_status(self.id, 5)
        code, subcode, reason = self.pool.query(
            self.id, "HoldReasonCode", "HoldReasonSubCode", "HoldReason"
        ).split(" ", 2)
        return int(code), int(subcode), reason

    def wait_for_text(self, name, text):
        self.pool.wait_for(lambda: tree(self.home).get(name) == text, f"{text!r} in {name}")


@pytest.fixture(scope="module")
def module_pool(start_module_pool):
    return start_module_pool()


@pytest.fixture
def job(module_pool):
    return Job(module_pool)


def test_folders_stdin_remaps_and_one_file_for_both_streams(job):
    inputs = {"in/a": "1\n", "in/large": "x" * 300_000, "stdin": "2\n"}
    plant(job.home, inputs)
    job.submit(
        "cat in/a -; echo 3 >&2; mv in out; echo 4 >top; touch unlisted",
        "transfer_input_files = in",
        "input = stdin",
        "output = logs/both",
        "error = logs/both",
        "transfer_output_files = out, top",
        'transfer_output_remaps = "top = new/name"',
    )
    made = {"out/a": "1\n", "out/large": inputs["in/large"], "new/name": "4\n", "logs/both": "1\n2\n3\n"}
    assert job.finish() == inputs | made


def test_a_shared_file_system_runs_the_job_in_its_own_folder(job):
    job.submit("pwd; mkdir d; touch d/made", "should_transfer_files = IF_NEEDED", "output = o")
    assert job.finish() == {"o": f"{job.home}\n", "d/made": ""}


STREAMS = {
    "in place": (["should_transfer_files = NO"], "old\nrun\nrun\n"),
    "streamed": (["stream_output = true"], "old\nrun\nrun\n"),
    "local": (["universe = local"], "old\nrun\nrun\n"),
    "sent at the end": ([], "run\n"),
}


@pytest.mark.parametrize(("lines", "output"), STREAMS.values(), ids=STREAMS)
def test_output_that_is_not_to_be_erased_on_restart(job, lines, output):
    plant(job.home, {"o": "old\n"})
    kept = "erase_output_and_error_on_restart = false"
    job.submit("echo run", "output = o", kept, "on_exit_remove = NumJobStarts == 2", *lines)
    assert job.finish() == {"o": output}


def test_a_missing_input_holds_the_job_until_it_is_there(job):
    code, subcode, reason = job.submit("cp late copy", "transfer_input_files = late").hold()
    assert (code, subcode) == (13, errno.ENOENT)
    assert f"reading from file {job.home}/late: (errno 2) No such file" in reason
    plant(job.home, {"late": "here"})
    job.pool.run("condor_release", job.id)
    assert job.finish() == {"late": "here", "copy": "here"}


def test_a_missing_output_holds_the_job_and_stderr_still_comes(job):
    assert job.submit("echo why >&2", "transfer_output_files = result", "error = e").hold()[:2] == (
        12,
        errno.ENOENT,
    )
    assert tree(job.home) == {"e": "why\n"}


def test_a_fifo_holds_only_its_own_job(job):
    os.mkfifo(job.home / "fifo")
    assert "not a regular file" in job.submit("true", "transfer_input_files = fifo").hold()[2]
    assert Job(job.pool).submit("echo fine", "output = o").finish() == {"o": "fine\n"}


def test_outputs_past_their_limit(job):
    job.submit("echo out; head -c 2000000 /dev/zero >large", "max_transfer_output_mb = 1", "output = o")
    assert job.hold()[0] == 33
    assert tree(job.home) == {"o": "out\n"}


def test_a_working_folder_that_is_deleted_while_the_job_runs(job):
    job.submit(f"while [ -e {job.home} ]; do sleep 0.05; done", "output = o")
    job.pool.wait_for_status(job.id, 2)
    shutil.rmtree(job.home)
    assert job.hold()[:2] == (12, errno.ENOENT)
    job.pool.run("condor_release", job.id)
    job.pool.wait_for(lambda: job.pool.query(job.id, "HoldReasonCode") == "14", "a hold for the folder")


@pytest.mark.parametrize("tool", ["condor_hold", "condor_rm"])
def test_stdout_comes_back_from_a_job_that_is_stopped(job, tool):
    job.submit(f"echo so far; touch unfinished {job.home}/began; exec sleep 600", "output = o")
    job.wait_for_text("began", "")
    job.pool.run(tool, job.id)
    job.wait_for_text("o", "so far\n")
    assert "unfinished" not in tree(job.home)


def test_an_evicted_job_goes_on_from_what_it_saved(job):
    job.submit(
        "echo run >>runs; [ -e large ] && exit; seq 50000 >large; echo waiting; exec sleep 600",
        "when_to_transfer_output = ON_EXIT_OR_EVICT",
        "output = o",
        "stream_output = true",
    )
    job.wait_for_text("o", "waiting\n")
    job.pool.run("condor_vacate_job", job.id)
    large = "".join(f"{number}\n" for number in range(1, 50001))
    assert job.finish() == {"o": "", "runs": "run\nrun\n", "large": large}
    job.pool.wait_for(lambda: not list(job.pool.dir.glob("spool/*/states/*")), "the state to be deleted")


@pytest.fixture
def web(tmp_path):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

        def do_PUT(self):
            plant(tmp_path, {self.path[1:]: self.rfile.read(int(self.headers["Content-Length"]))})
            self.send_response(201)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_urls(job, web, tmp_path):
    plant(tmp_path, {"page": "1", "local": "2"})
    job.submit(
        "cat page local >both; cp both up",
        f"transfer_input_files = {web}/page?key=x, file://{tmp_path}/local",
        f'transfer_output_remaps = "up = {web}/uploaded"',
    )
    assert job.finish() == {"both": "12"}
    assert (tmp_path / "uploaded").read_text() == "12"


def test_a_url_that_fails_is_named_without_its_secrets(job, web):
    code, subcode, reason = job.submit("true", f"transfer_input_files = {web}/absent?signature=hidden").hold()
    assert (code, subcode) == (13, 404)
    assert f"{web}/absent:" in reason
    assert "hidden" not in reason


IF_NEEDED = "should_transfer_files = IF_NEEDED"


def test_a_job_with_urls_gets_a_sandbox_on_a_shared_file_system(job, web, tmp_path):
    plant(tmp_path, {"page": "1"})
    lines = f"transfer_input_files = {web}/page", f"output_destination = {web}/sent", f"output = {web}/out"
    assert job.submit("cat page; cp page copy", IF_NEEDED, "stream_output = true", *lines).finish() == {}
    assert tree(tmp_path) == {"page": "1", "out": "1", "sent/copy": "1"}


ODD_URL = "odd://me:s3cret@host/file?key=s3cret"


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ([IF_NEEDED, f"transfer_input_files = {ODD_URL}"], 13),
        ([IF_NEEDED, f"input = {ODD_URL}"], 13),
        ([IF_NEEDED, f"error = {ODD_URL}"], 12),
        ([IF_NEEDED, f"output_destination = {ODD_URL}"], 12),
        ([IF_NEEDED, f'transfer_output_remaps = "a = {ODD_URL}"'], 12),
        (["should_transfer_files = NO", f"output = {ODD_URL}"], 12),
        (["universe = local", f"transfer_input_files = {ODD_URL}"], 13),
        (["universe = scheduler", f"error = {ODD_URL}"], 12),
    ],
)
def test_a_url_that_cannot_be_transferred_holds_the_job_before_it_runs(job, lines, code):
    job.submit(f"touch {job.home}/ran", *lines).pool.wait_for_status(job.id, 5)
    explanation = job.pool.run("roost", "why", job.id, check=False).stdout
    found, subcode, reason = job.hold()
    expected = -1001 if IF_NEEDED in lines else errno.EPROTONOSUPPORT
    assert (found, subcode, tree(job.home)) == (code, expected, {})
    assert "odd://host/file" in reason
    assert "odd://host/file" in explanation
    assert "s3cret" not in reason + explanation + job.pool.read(job.log)


def test_a_virtual_environment_is_an_input(job):
    venv.create(job.home / "env", symlinks=True)
    if not (job.home / "env/lib64").exists():  # From Python 3.15 on, venv makes no such link.
        (job.home / "env/lib64").symlink_to("lib")
    next(job.home.glob("env/lib/*/site-packages")).joinpath("mine.py").write_text("print('found')")
    job.submit(
        "env/bin/python -c 'import mine'; readlink env/lib64", "transfer_input_files = env", "output = o"
    )
    job.pool.run("condor_wait", job.log)
    assert (job.home / "o").read_text() == "found\nlib\n"


@pytest.mark.parametrize("line", ["universe = vanilla", "should_transfer_files = NO", "universe = local"])
def test_the_scratch_folder_is_filled_in(job, line):
    lines = "arguments = $$(CondorScratchDir)/a", "environment = PLACE=$$(CondorScratchDir)/b", "output = o"
    output = job.submit("echo $_CONDOR_SCRATCH_DIR $1 $PLACE", line, *lines).finish()["o"]
    scratch, *filled = output.split()
    assert filled == [f"{scratch}/a", f"{scratch}/b"]
