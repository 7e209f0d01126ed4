"""Real Apptainer, a Docker engine and registries of the tests' own, and a tiny image for them."""

import os
import re
import secrets
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prerequisites import free_port, need

APPTAINER = shutil.which("apptainer", path=f"{os.environ['PATH']}:/opt/apptainer/bin")
TIMEOUT_S = 60


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextmanager
def server(*command, log):
    with open(log, "a") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()


def make_tree(folder, name):
    """A root file system of BusyBox, whose /etc/image holds `name`."""
    need(shutil.which("busybox"), "busybox-static")
    for path in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (folder / path).mkdir(parents=True)
    shutil.copy(shutil.which("busybox"), folder / "bin")
    for program in ("sh", "cat", "sleep", "id", "ps", "touch", "dd", "grep", "echo"):
        (folder / "bin" / program).symlink_to("/bin/busybox")
    for file, text in {"image": f"{name}\n", "passwd": "", "group": ""}.items():
        (folder / "etc" / file).write_text(text)
    return folder


class Images:
    """Images in a folder that every account can read, and servers for them. All end with `stack`."""

    def __init__(self, stack: ExitStack):
        need(os.geteuid() == 0, "root")
        self._stack = stack
        self.root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="roost-images-")))
        self.root.chmod(0o755)
        self.tree = make_tree(self.root / "tree", "tiny")

    def build_sif(self):
        need(APPTAINER, "Apptainer")
        path = f"{os.path.dirname(APPTAINER)}:{os.environ['PATH']}"
        run(APPTAINER, "--silent", "build", self.root / "tiny.sif", self.tree, env={"PATH": path})
        return self.root / "tiny.sif"

    def archive(self, name):
        tree = make_tree(Path(tempfile.mkdtemp(dir=self.root)) / "tree", name)
        return shutil.make_archive(str(tree), "tar", tree)

    def start_docker(self):
        """It has a network namespace of its own, since an engine rearranges the bridges that it finds."""
        need(shutil.which("dockerd"), "Docker Engine")
        folder = self.root / "docker"
        folder.mkdir()
        (folder / "daemon.json").write_text("{}")
        self.docker_host = f"unix://{folder}/socket"
        options = f"""--config-file={folder}/daemon.json --host={self.docker_host} --data-root={folder}/data
            --exec-root={folder}/run --pidfile={folder}/pid --storage-driver=vfs
            --bridge=none --iptables=false --containerd-namespace=roost-{secrets.token_hex(8)}""".split()
        script = 'busybox ip link set lo up && exec dockerd "$@"'
        command = ["unshare", "--net", "--mount", "--propagation=slave", "sh", "-c", script, "sh", *options]
        engine = self._stack.enter_context(server(*command, log=folder / "log"))
        self.beside_docker = ("nsenter", f"--target={engine.pid}", "--net")
        asking = ["docker", f"--host={self.docker_host}", "version"]
        wait_until(lambda: engine.poll() or not subprocess.run(asking, capture_output=True).returncode)
        assert engine.poll() is None, (folder / "log").read_text()

    def docker(self, *words):
        return run("docker", f"--host={self.docker_host}", *words)

    def start_registry(self, prefix=()):
        return self._stack.enter_context(_registry(self, prefix))


class Registry:
    def __init__(self, images, prefix):
        self._images, self._prefix = images, prefix
        self.folder = Path(tempfile.mkdtemp(dir=images.root))
        self.address = f"127.0.0.1:{free_port()}"

    def push(self, repository, name):
        """Store an image whose /etc/image holds `name`, and give its docker:// name."""
        image, source = f"docker://{self.address}/{repository}", f"tarball:{self._images.archive(name)}"
        run(*self._prefix, "skopeo", "--insecure-policy", "copy", "--dest-tls-verify=false", source, image)
        return image

    def log(self):
        return (self.folder / "log").read_text()

    def layer_downloads(self, repository):
        """An image's other blobs are small."""
        sizes = re.findall(rf'"GET /v2/{repository}/blobs/[^"]*" 200 (\d+)', self.log())
        return sum(int(size) > 100_000 for size in sizes)


@contextmanager
def _registry(images, prefix):
    need(shutil.which("docker-registry") and shutil.which("skopeo"), "docker-registry and skopeo")
    registry = Registry(images, prefix)
    (settings := registry.folder / "config.yml").write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {registry.folder}}}}}\n"
        f"http: {{addr: '{registry.address}'}}\n"
    )
    with server(*prefix, "docker-registry", "serve", settings, log=registry.folder / "log"):
        wait_until(lambda: "listening on" in registry.log())
        yield registry
