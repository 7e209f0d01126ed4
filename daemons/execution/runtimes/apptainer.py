"""Apptainer, or Singularity. It runs as the job's own process tree, with the job's account and limits."""

import asyncio
import os
import re
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import structlog

from roost.base.text import split_list
from roost.config import Config
from roost.config.settings import containers as settings
from roost.jobs import attributes as attr
from roost.jobs.containers import REGISTRY_SCHEMES
from roost.jobs.file_transfer import is_url, listed_inputs
from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ..accounts import ROOT
from ..isolation.confinement import Confinement
from ..process_trees import ProcessTree, ProcessTrees, StartError
from ..spawning import Launch
from ..usage import Usage
from .commands import PULL_TIMEOUT_S, run_command
from .containers import PROBE_SHELL, ContainerRun
from .image_cache import IMAGE, LAYERS, ImageCache
from .interface import Execution, JobRun, RunRequest, Runtime

OWN_FAILURE = 255
"""Apptainer's exit code when it cannot start the program."""
_INIT_NAMES = ("appinit", "sinit")
"""The first process takes such a name once the program has started. Until then, the root is the node's."""
_PREFIXES = ("APPTAINER", "SINGULARITY")
_ON_LOOPBACK = re.compile(r"\w+://(localhost|127(\.\d+){3})(:\d+)?/")
_NODE_VARIABLES = re.compile(r"(https?|no)_proxy|SSL_CERT_(FILE|DIR)", re.IGNORECASE)

log = structlog.get_logger()


class Apptainer(Runtime):
    def __init__(self, trees: ProcessTrees, program: str, config: Config, cache_folder: str) -> None:
        super().__init__(trees)
        self.program = program
        self.prefix = "APPTAINER" if "apptainer" in os.path.realpath(program) else "SINGULARITY"
        """Of its variables. Apptainer also reads those of Singularity."""
        self.shared_folders = config[settings.CONTAINER_SHARED_FS]
        self.cache = ImageCache(cache_folder, config[settings.MAX_IMAGE_CACHE_MB] * 1024)
        # A conda package has its helpers, such as unsquashfs, beside it.
        self.path = os.pathsep.join((os.path.dirname(program), *os.get_exec_path()))

    def new_run(self, request: RunRequest) -> JobRun:
        return ApptainerRun(self, request)


class ApptainerRun(ContainerRun):
    def __init__(self, runtime: Apptainer, request: RunRequest) -> None:
        super().__init__(runtime.trees, request)
        self._runtime = runtime
        self._work = f"{self.storage}/work"
        """For what Apptainer fetches and unpacks, which does not count as the job's disk usage."""
        self._image_path = ""
        self._binds: list[str] = []

    async def prepare(self) -> None:
        await super().prepare()
        self.make_folder(self._work)
        wanted = [*self._runtime.shared_folders, *split_list(self.setting("SingularityBind"))]
        self._binds = await asyncio.to_thread(
            lambda: [bind for bind in wanted if os.path.exists(bind.partition(":")[0])]
        )
        # Anyone may read a cached image's file, so its link lies in a folder of the job's own.
        self._image_path = f"{self._work}/cached-{IMAGE}" if is_url(self.image) else self._local_path()
        launch = self.request.launch
        if confinement := launch.confinement:
            sources = (bind.partition(":")[0] for bind in self._binds)
            needed = (*confinement.needed_paths, self._runtime.program, self._image_path, *sources)
            launch.confinement = confinement._replace(needed_paths=needed)
        if is_url(self.image):
            await self._fetch()

    def start(self, usage: Usage | None) -> Execution:
        launch = self._in_container([self.program, *self.arguments] if self.program else None)
        launch.argv[:0] = self.request.wrapper
        self.tree = self.trees.start(launch, usage, self.request.limits)
        return ApptainerExecution(self, self.tree)

    def start_inside(self, launch: Launch) -> ProcessTree:
        assert self.tree is not None
        pid, environment = _program_in_container(self.trees.own_members(self.tree))
        namespaces = ["--user", "--mount", "--pid", "--ipc", "--preserve-credentials", "--root", "--wd"]
        entering = replace(
            launch,
            argv=[shutil.which("nsenter") or "nsenter", f"--target={pid}", *namespaces, "--", *launch.argv],
            environment=launch.environment | environment,
            # Landlock would forbid opening the namespaces of the job's process.
            confinement=launch.confinement and Confinement(no_new_privileges=True),
        )
        return super().start_inside(entering)

    async def start_failure(self) -> Failure | None:
        """Why the job cannot have started, if that is what OWN_FAILURE meant."""
        launch = replace(self._in_container(await self.probe()), stdin=os.devnull)
        probed = await run_command(self.trees, launch, self.request.limits, PULL_TIMEOUT_S)
        if probed.status == OWN_FAILURE and PROBE_SHELL not in probed.errors:
            if await asyncio.to_thread(os.path.exists, self._image_path):
                return self.failure(probed.cause)
            return self.failure(
                f"the node has no such file or folder as {self._image_path}. Put the image there, "
                "or give container_image a .sif file of your own or a docker:// name"
            )
        return self.program_failure(probed)

    def _local_path(self) -> str:
        request = self.request
        inputs = listed_inputs(request.job, request.now) if request.transfers else ()
        name = next((source.name for source in inputs if source.path == self.image), self.image)
        return os.path.join(request.launch.cwd, name)

    async def _fetch(self) -> None:
        request = self.request
        account = request.launch.account
        key = request.schedd, self.setting("User"), account and account.uid, self.image
        is_fixed = "@sha256:" in self.image or self.setting("DockerPullPolicy").lower() == "missing"
        cluster = None if is_fixed else (request.job.get(attr.CLUSTER_ID), request.job.get(attr.Q_DATE))
        obtain = partial(self._runtime.cache.obtain, key, cluster, self._work, self._image_path)
        if self.image.startswith(REGISTRY_SCHEMES):
            await obtain(self._pull)
        else:
            await obtain(self._download, request.image_version)

    async def _download(self, _is_cached: bool) -> None:
        await self.request.download_image(f"{self._work}/{IMAGE}")

    async def _pull(self, is_cached: bool) -> None:
        """Apptainer asks the registry for the image's digest, and fetches only the layers that it lacks."""
        variables = {name: value for name, value in os.environ.items() if _NODE_VARIABLES.fullmatch(name)}
        options = ["--no-https"] if _ON_LOOPBACK.match(self.image) else []  # As Docker does.
        launch = replace(
            self._command(["pull", *options, IMAGE, self.image], variables), cwd=self._work, stdin=os.devnull
        )
        # Converting an image takes more memory and threads than a small job is allowed.
        pulled = await run_command(self.trees, launch, timeout_s=PULL_TIMEOUT_S)
        if pulled.status and not is_cached:
            raise StartError(self.failure(pulled.cause))
        if pulled.status:
            with suppress(FileNotFoundError):
                os.unlink(f"{self._work}/{IMAGE}")
            log.warning("using a cached image that cannot be checked", image=self.image, problem=pulled.cause)

    def _in_container(self, command: list[str] | None) -> Launch:
        """With no `command`, the image's run script gets the job's arguments."""
        launch, sandbox = self.request.launch, self.request.sandbox
        options = ["--containall", "--no-eval", "--workdir", self.temporary, "--pwd", self.workdir]
        options += ["--home", f"{sandbox}:{self.mounts[sandbox]}"]
        for bind in (
            *(f"{path}:{seen}" for path, seen in self.mounts.items()),
            *self._binds,
        ):
            options += ["--bind", bind]
        for folder in self.scratch_folders:
            options += ["--scratch", folder]
        if self.gpus:
            options.append("--nv")
        is_root = not launch.account and os.geteuid() == ROOT
        # Root may lack capabilities that Apptainer would ask for, and no_new_privs disables its setuid part.
        if is_root or (launch.confinement and launch.confinement.no_new_privileges):
            options.append("--userns")
        if not is_root and not _is_fuse_open():
            options.append("--unsquash")
        # Apptainer runs on the node, so the job's loader settings and Apptainer options do not apply to it.
        variables = {
            name: value
            for name, value in launch.environment.items()
            if not name.startswith((*_PREFIXES, "LD_"))
        }
        for name, value in self.environment.items():
            if name.isidentifier() and name != "HOME":
                variables[f"{self._runtime.prefix}ENV_{name}"] = value
        words = ["exec" if command else "run", *options, self._image_path, *(command or self.arguments)]
        return self._command(words, variables)

    def _command(self, words: list[str], variables: dict[str, str]) -> Launch:
        runtime, launch = self._runtime, self.request.launch
        folders = {"TMPDIR": self._work, "CACHEDIR": f"{self._work}/{LAYERS}"}
        if launch.account:
            folders["CONFIGDIR"] = f"{self._work}/config"  # The account may have no home.
        own = {f"{runtime.prefix}_{name}": path for name, path in folders.items()}
        argv = [runtime.program, "--silent", "--nocolor", *words]
        return replace(launch, argv=argv, environment=variables | own | {"PATH": runtime.path})


class ApptainerExecution:
    """A process tree whose failure to start shows only after it has ended."""

    def __init__(self, run: ApptainerRun, tree: ProcessTree) -> None:
        self.usage = tree.usage
        self._run = run
        self._tree = tree
        self._was_signalled = False
        self._start_failure: Failure | None = None

    @property
    def exit(self) -> ProcessExit | None:
        return self._tree.exit

    @property
    def is_starting(self) -> bool:
        return self._tree.is_starting

    @property
    def failure(self) -> Failure | None:
        return self._tree.failure or self._start_failure

    @property
    def eviction_reason(self) -> str:
        return self._tree.eviction_reason

    @property
    def last_seen_pids(self) -> list[int]:
        return self._tree.last_seen_pids

    async def started(self) -> None:
        await self._tree.started()

    async def ended(self) -> ProcessExit:
        status = await self._tree.ended()
        if status.code == OWN_FAILURE and not (self._was_signalled or self._tree.breach):
            self._start_failure = await self._run.start_failure()
        return status

    def signal(self, number: int) -> None:
        self._was_signalled = True
        self._tree.signal(number)

    def pause(self, paused: bool) -> int:
        return self._tree.pause(paused)


def _is_fuse_open() -> bool:
    """Without FUSE, an ordinary user cannot mount a .sif file, and must unpack it."""
    return os.path.exists("/dev/fuse") and bool(os.stat("/dev/fuse").st_mode & stat.S_IWOTH)


def _program_in_container(pids: list[int]) -> tuple[int, dict[str, str]]:
    """The pid and environment of a process that the container's init has started. Raises LookupError."""
    found, is_set_up = [], False
    for pid in pids:
        with suppress(OSError):
            status = Path(f"/proc/{pid}/status").read_text(errors="replace")
            nested = re.search(r"^NSpid:(?:\s+\d+)+\s+(\d+)$", status, re.M)
            if nested and nested[1] == "1":
                is_set_up = is_set_up or status.split()[1] in _INIT_NAMES
            elif nested:
                found.append(pid)
    for pid in found if is_set_up else ():
        with suppress(OSError):
            entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
            return pid, dict(entry.split("=", 1) for entry in entries if "=" in entry)
    raise LookupError("the job's container is not running")
