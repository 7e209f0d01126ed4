"""Jobs in real containers, under Apptainer and Docker, in a personal and a shared pool."""

import os
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil
import pytest
from container_runtimes import APPTAINER, Images
from pools import is_alive
from shared_pools import shared_pool
from terminals import Terminal

IDLE, RUNNING, HELD = 1, 2, 5
STREAMS = "output = out\nerror = err\nlog = log\n"
TRANSFER = "should_transfer_files = YES\n"


@pytest.fixture(scope="module")
def images():
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        images = Images(stack)
        images.sif = images.build_sif()
        images.start_docker()
        images.docker("import", '--change=CMD ["/bin/echo", "default"]', images.archive("tiny"), "tiny")
        images.registry = images.start_registry()
        images.docker_registry = images.start_registry(images.beside_docker)
        patch.setenv("DOCKER_HOST", images.docker_host)
        yield images


@pytest.fixture(scope="module")
def module_pool(images, start_module_pool):
    pool = start_module_pool(f"SINGULARITY = {APPTAINER}\nDOCKER_IMAGE_CACHE_SIZE = 1\nPOLLING_INTERVAL = 1")
    yield pool
    pool.down()


@pytest.fixture
def pool(module_pool, images):
    yield module_pool
    module_pool.run("condor_rm", "-all", check=False)
    module_pool.wait_until_empty()
    module_pool.wait_for(lambda: not list(module_pool.dir.glob("execute/*/dir_*")), "no sandbox")
    assert images.docker("ps", "--all", "--quiet") == ""
    for name in ("out", "err", "log"):
        (module_pool.work / name).unlink(missing_ok=True)


@pytest.fixture(params=["apptainer", "docker"])
def image(request, images):
    if request.param == "docker":
        return "universe = docker\ndocker_image = tiny\n"
    return f"container_image = {images.sif}\n"


def submit(pool, lines, script, count=1):
    pool.write("job.sh", f"#!/bin/sh\n{script}\n")
    return pool.submit(f"executable = job.sh\n{STREAMS}{lines}\nqueue {count}")


def output_of(pool, lines, script, count=1):
    submit(pool, lines, script, count)
    return finish(pool)


def finish(pool):
    pool.wait_for(lambda: set(pool.out("condor_q", "-af", "JobStatus").split()) <= {str(HELD)}, "the end")
    assert pool.out("condor_q", "-af", "HoldReason") == ""
    assert pool.read("err") == ""
    return pool.read("out")


def sleepers(seconds):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", str(seconds)]]


def test_a_node_advertises_its_runtimes(pool):
    features = ("HasSingularity", "HasDocker", "HasContainer", "HasSIF", "HasSandboxImage", "HasDockerURL")
    assert pool.out("condor_status", "-af", *features).split() == ["true"] * 6
    pool.wait_for(
        lambda: pool.out("condor_status", "-af", "SingularityVersion", "DockerVersion").count("version") == 2
    )


def test_a_job_has_its_files_arguments_variables_and_exit_code(pool, image):
    pool.write("data", "sent\n")
    pool.write("typed", "typed\n")
    lines = f"""{image}{TRANSFER}transfer_input_files = data
        input = typed
        arguments = "'a $b' --c"
        environment = "X='`id` y'"
        container_target_dir = /srv
        mount_under_scratch = /data"""
    script = """cat /etc/image data -; echo "$1|$2|$X|$PWD|$_CONDOR_SCRATCH_DIR"; touch /tmp/a /data/b
        grep -c ^ClusterId "$_CONDOR_JOB_AD" >result; exit 255"""
    assert output_of(pool, lines, script) == "tiny\nsent\ntyped\na $b|--c|`id` y|/srv|/srv\n"
    assert pool.read("result") == "1\n"
    assert "return value 255" in pool.read("log")


@pytest.mark.parametrize(
    "lines",
    [
        "container_image = {tree}",
        "container_image = {tree}/\n" + TRANSFER,
        "container_image = {sif}\ntransfer_container = false\n" + TRANSFER,
        "container_image = file://{sif}",
        '+SingularityImage = "./tiny.sif"\ntransfer_input_files = {sif}\n' + TRANSFER,
    ],
)
def test_each_form_of_image(pool, images, lines):
    assert output_of(pool, lines.format(tree=images.tree, sif=images.sif), "cat /etc/image") == "tiny\n"


def test_a_job_is_told_its_gpus(images, start_pool, image):
    pool = start_pool(f"SINGULARITY = {APPTAINER}\nMACHINE_RESOURCE_GPUs = CUDA3")
    assert output_of(pool, image + "request_gpus = 1", "echo $CUDA_VISIBLE_DEVICES") == "3\n"


def test_a_url_is_downloaded_once_until_it_changes(pool, images):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.command)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=images.root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            lines = f"container_image = http://127.0.0.1:{server.server_port}/tiny.sif"
            for modified, count in ((1000, 3), (1000, 1), (2000, 1)):
                os.utime(images.sif, (modified, modified))
                assert output_of(pool, lines, "cat /etc/image", count) == "tiny\n"
        finally:
            server.shutdown()
    assert requests == ["HEAD", "GET", "HEAD", "HEAD", "GET"]


def test_a_job_without_file_transfer_sees_its_token(pool, image, tmp_path):
    (token := tmp_path / "token").write_text("secret")
    lines = f"{image}transfer_container = false\nshould_transfer_files = NO\nscitokens_file = {token}"
    assert output_of(pool, lines, "cat $BEARER_TOKEN_FILE") == "secret"


def test_a_program_of_the_image_is_found_in_its_path(pool, image):
    pool.submit(
        f"{image}{STREAMS}executable = cat\ntransfer_executable = false\narguments = /etc/image\nqueue"
    )
    assert finish(pool) == "tiny\n"


def test_docker_runs_the_images_own_command_and_entry_point(pool, images):
    pool.submit(f"universe = docker\ndocker_image = tiny\n{STREAMS}queue")
    assert finish(pool) == "default\n"
    images.docker("import", '--change=ENTRYPOINT ["/bin/echo", "entry"]', images.archive("e"), "entry")
    lines = "universe = docker\ndocker_image = entry\n"
    assert output_of(pool, lines, "echo own").startswith("entry /")
    assert output_of(pool, lines + "docker_override_entrypoint = true", "echo own") == "own\n"


def test_apptainer_fetches_an_image_once_and_notices_a_new_one(pool, images):
    lines = f"container_image = {images.registry.push('lab', 'first')}"
    assert output_of(pool, lines + "\n" + TRANSFER, "cat /etc/image", count=3) == "first\n"
    assert output_of(pool, lines, "cat /etc/image") == "first\n"
    assert images.registry.layer_downloads("lab") == 1
    images.registry.push("lab", "second")
    assert output_of(pool, lines, "cat /etc/image") == "second\n"


def test_docker_pulls_by_policy_and_removes_only_what_it_pulled(pool, images):
    registry, universe = images.docker_registry, "universe = docker\ndocker_image = "
    lines = f"{universe}{registry.push('one', 'first')}\n"
    assert output_of(pool, lines, "cat /etc/image", count=2) == "first\n"
    assert registry.layer_downloads("one") == 1
    registry.push("one", "second")
    assert output_of(pool, lines, "cat /etc/image") == "first\n"
    assert output_of(pool, lines + "docker_pull_policy = always", "cat /etc/image") == "second\n"
    assert output_of(pool, universe + registry.push("two", "third"), "cat /etc/image") == "third\n"
    kept = images.docker("images", "--format={{.Repository}}").split()
    assert {"tiny", f"{registry.address}/two"} <= set(kept)
    assert {f"{registry.address}/one", "<none>"}.isdisjoint(kept)


def test_bad_input_holds_only_its_own_job_with_the_cause(pool, images):
    pool.write("text.sif", "no image")
    pool.write("bash.sh", "#!/bin/bash\n")
    pool.write("job.sh", "#!/bin/sh\ncat /etc/image\n")
    sif, docker = f"container_image = {images.sif}\n", "universe = docker\ndocker_image = tiny\n"
    absent = "executable = /bin/absent\ntransfer_executable = false"
    causes = {
        "container_image = absent.sif": "no such file",
        '+SingularityImage = "/cvmfs/absent"': "no such file or folder as /cvmfs/absent",
        "container_image = text.sif": "format not recognized",
        f"container_image = docker://{images.registry.address}/absent": "manifest unknown",
        f"universe = docker\ndocker_image = {images.docker_registry.address}/absent": "manifest unknown",
        "universe = docker\ndocker_image = --privileged": "invalid reference format",
        docker + "docker_network_type = container:a\n+Requirements = true": "must be one of",
        docker + "container_target_dir = srv": "absolute paths",
        "+SingularityImage = tiny.sif": "needs double quotes",
        sif + absent: "has no /bin/absent",
        docker + absent: "has no /bin/absent",
        sif + "executable = bash.sh": "has no /bin/bash",
        docker + "executable = bash.sh": "has no /bin/bash",
        sif + "executable = /bin/true\nshould_transfer_files = YES": ", the loader that",
        docker + "executable = /bin/true": ", the loader that",
    }
    jobs = {pool.submit(f"executable = job.sh\n{lines}\nqueue"): cause for lines, cause in causes.items()}
    pool.submit(f"executable = job.sh\n{STREAMS}{sif}queue")
    for job, cause in jobs.items():
        pool.wait_for_status(job, HELD)
        assert cause in pool.query(job, "HoldReason")
    pool.wait_for(lambda: pool.read("out") == "tiny\n")


def test_a_running_job_is_read_measured_paused_and_evicted(pool, image):
    script = """if [ -e state ]; then cat state; exit; fi
        trap 'echo saved >state; exit 1' TERM; echo begun; sleep 7301 & wait"""
    job = submit(pool, f"{image}{TRANSFER}when_to_transfer_output = ON_EXIT_OR_EVICT", script)
    [sleeper] = pool.wait_for(lambda: sleepers(7301))
    pool.wait_for(lambda: pool.out("condor_tail", f"{job}.0", check=False) == "begun")
    pool.wait_for(lambda: pool.query(job, "ResidentSetSize > 0") == "true")
    pool.run("condor_suspend", job)
    pool.wait_for(lambda: is_paused(sleeper), "the pause")
    pool.run("condor_continue", job)
    pool.wait_for(lambda: not is_paused(sleeper), "the end of the pause")
    pool.run("condor_vacate_job", job)
    assert finish(pool) == "saved\n"
    assert not is_alive(sleeper.pid)


def is_paused(process):
    """A signal stops a process, and a cgroup freezes it in the kernel."""
    waits_in = Path(f"/proc/{process.pid}/wchan").read_text()
    return process.status() in ("stopped", "disk-sleep") or "freez" in waits_in


def test_a_job_starts_again_from_its_checkpoint(pool, image):
    script = "echo run; [ -e state ] && exit; touch state; exit 85"
    assert output_of(pool, f"{image}{TRANSFER}checkpoint_exit_code = 85", script) == "run\nrun\n"


def test_a_killed_startd_leaves_no_container(pool, image):
    submit(pool, image, "sleep 7302")
    [sleeper] = pool.wait_for(lambda: sleepers(7302))
    pool.kill(next(name for name in pool.pids() if name.startswith("startd")))
    pool.wait_for(lambda: not is_alive(sleeper.pid), "the job to die")
    pool.wait_for(lambda: sleepers(7302), "the job to run again")


def test_docker_serves_a_container_job_where_apptainer_is_missing(images, start_pool):
    pool = start_pool("SINGULARITY =")
    assert output_of(pool, "container_image = docker://tiny", "cat /etc/image") == "tiny\n"
    submit(pool, "docker_image = tiny", "sleep 7303")
    pool.wait_for(lambda: sleepers(7303))
    pool.down()
    assert images.docker("ps", "--all", "--quiet") == ""


def test_a_node_withdraws_docker_when_the_engine_is_down(images, start_pool, monkeypatch, tmp_path):
    (socket := tmp_path / "socket").touch()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    pool = start_pool()
    job = submit(pool, "universe = docker\ndocker_image = tiny", "true")
    pool.wait_for(lambda: pool.out("condor_status", "-af", "HasDocker") == "false")
    pool.wait_for_status(job, IDLE)
    assert str(socket) in pool.out("roost", "why", job, check=False)


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        ("container_image = job.sh", "Install Apptainer"),
        ('+SingularityImage = "a.sif"', "Install Apptainer"),
        ("universe = docker\ndocker_image = tiny", "Install Docker"),
    ],
)
def test_without_a_runtime_a_job_waits(start_pool, lines, advice):
    pool = start_pool("SINGULARITY =\nDOCKER =")
    job = submit(pool, lines, "echo bare")
    assert "would never run" not in pool.out("roost", "check", "job.sub")
    pool.submit("executable = /bin/true\nqueue")
    pool.wait_for(lambda: pool.out("condor_history", "-af", "Cmd") == "/bin/true")
    assert pool.query(job, "JobStatus", "NumJobStarts") == "1 0"
    assert advice in pool.out("roost", "why", job, check=False)
    pool.run("condor_qedit", job, "Requirements", "true")
    pool.wait_for_status(job, HELD)
    assert pool.read("out") == ""


@pytest.fixture(scope="module")
def shared(images):
    with shared_pool() as pool:
        pool.add_node("node", f"UID_DOMAIN = localhost\nSINGULARITY = {APPTAINER}")
        yield pool


@pytest.fixture(params=["apptainer", "docker"])
def public_image(request, images):
    if request.param == "docker":
        return f"universe = docker\ndocker_image = {images.docker_registry.push('public', 'public')}\n"
    return f"container_image = {images.registry.push('public', 'public')}\n"


def test_in_a_shared_pool_a_container_has_only_its_users_rights(shared, public_image):
    script = "cat /etc/image; id -u; grep -E 'CapEff|NoNewPrivs' /proc/self/status"
    for user in (shared.alice, shared.bob):
        uid = str(user.account.pw_uid)
        seen = user.output_of(script, public_image + TRANSFER).split()
        assert seen == ["public", uid, "CapEff:", "0" * 16, "NoNewPrivs:", "1"]


def test_in_a_shared_pool_a_container_has_the_jobs_memory_limit(shared, public_image):
    script = "dd if=/dev/zero of=/dev/null bs=400M count=20"
    job = shared.alice.submit(script, f"{public_image}{TRANSFER}request_memory = 128")
    shared.wait_for_status(job, HELD)
    assert "memory limit of 128 MB" in shared.query(job, "HoldReason")


def test_a_user_with_no_account_on_the_node_runs_a_container(shared, public_image):
    assert shared.guest.output_of("cat /etc/image", public_image) == "public"


@pytest.mark.parametrize("lines", ["", "container_image = {sif}"])
def test_in_a_shared_pool_a_token_in_tmp_is_read_where_it_is(shared, images, lines):
    with NamedTemporaryFile(dir="/tmp") as token:
        os.write(token.fileno(), b"secret")
        os.chown(token.name, shared.alice.account.pw_uid, -1)
        lines = f"{lines.format(sif=images.sif)}\nscitokens_file = {token.name}\n+Requirements = true\n"
        lines += "transfer_container = false\nshould_transfer_files = NO"
        assert shared.alice.output_of("cat $BEARER_TOKEN_FILE", lines) == "secret"


def test_in_a_shared_pool_an_image_may_be_a_url(shared, images):
    job = shared.alice.submit("cat /etc/image; exec sleep 600", f"container_image = file://{images.sif}")
    shared.wait_for(lambda: shared.alice.out("condor_tail", job, check=False) == "tiny", "the job's output")
    [link] = shared.root.glob(f"node/**/*_{job}.container/**/*image.sif")
    assert "Permission denied" in shared.bob.refusal("head", "-c1", link)
    shared.run("condor_rm", job)


def test_in_a_shared_pool_docker_gives_nothing_of_roots(shared, images):
    address = images.docker_registry.address
    images.docker("tag", "tiny", f"{address}/private")
    public = f"docker_image = {images.docker_registry.push('public', 'public')}\n"
    causes = {
        f"docker_image = {address}/private": "manifest unknown",
        public + "should_transfer_files = NO\n+Requirements = true": "needs should_transfer_files = YES",
        public + f"transfer_output = false\noutput = {images.root}/roots": "Permission denied",
        public + r"""+Environment = eval("\"'KEY=a\nb'\"")""": "a line break",
    }
    for lines, cause in causes.items():
        job = shared.alice.submit("echo", f"universe = docker\n{lines}")
        shared.wait_for_status(job, HELD)
        assert cause in shared.query(job, "HoldReason")


def test_a_session_enters_the_container_and_leaves_no_process(pool, image):
    job = submit(pool, image + TRANSFER + "environment = X=y", "echo hers >/tmp/mark; exec sleep 600")
    line = "until [ -s /tmp/mark ]; do sleep 0.1; done; cat /etc/image /tmp/mark -; echo $X >&2; exit 7"
    assert pool.out("condor_ssh_to_job", "-auto-retry", job, "cat /etc/image") == "tiny"
    done = pool.run("condor_ssh_to_job", job, line, input="piped", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, "tiny\nhers\npiped", "y\n")
    with Terminal(["condor_ssh_to_job", job], env=pool.env) as user:
        user.expect("Welcome")
        user.type("busybox setsid sleep 612 & sleep 612\n")
        pool.wait_for(lambda: len(sleepers(612)) == 2)
    pool.wait_for(lambda: not sleepers(612))
    assert len(sleepers(600)) == 1


def test_an_interactive_job_in_a_container(shared, public_image):
    alice = shared.alice
    alice.write("shell.sub", f"{public_image}{TRANSFER}queue\n")
    with alice.terminal("condor_submit", "-i", "shell.sub") as user:
        user.expect("Welcome")
        assert user.ask("cat /etc/image; id -u") == f"public\n{alice.account.pw_uid}"
        user.resize(50, 132)
        shared.wait_for(lambda: user.ask("busybox stty size") == "50 132")
        user.type("sleep 613\n")
        shared.wait_for(lambda: sleepers(613))
        user.type("\x03")
        shared.wait_for(lambda: not sleepers(613))
        assert user.ask("cat /etc/image >built; echo $?") == "0"
        user.type("exit 3\n")
        assert user.wait() == 3
    assert alice.read("built") == "public\n"
    (alice.home / "built").unlink()
