"""Docker. The engine runs the container, and a `docker start` of the daemon's carries its three streams.

The engine is root, so a job chooses none of its options freely: the container has the job's account, no
capabilities, and only folders whose paths the job cannot change. Its processes bear the tag of the `docker
start`, so they are measured and killed as a plain job's are, also by the master once the startd has died.
"""

import asyncio
import csv
import io
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from roost.jobs.containers import DOCKER_SCHEME
from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ..limits.failures import failure_of
from ..limits.interface import Breach
from ..process_tags import signal_all
from ..process_trees import ProcessTree, ProcessTrees, StartError
from ..spawning import Launch
from ..usage import Usage
from .containers import PROBE_SHELL, ContainerRun
from .docker_engine import DockerEngine, DockerError
from .interface import Execution, JobRun, RunRequest, Runtime, RuntimeOffline

PULL_POLICIES = ("missing", "always", "never")
START_POLL_INTERVAL_S = 0.05
MIN_SAMPLE_INTERVAL_S, MAX_SAMPLE_INTERVAL_S = 0.1, 5.0
_DETACH_KEYS = "ctrl-@,ctrl-^,ctrl-@,ctrl-^"
"""Docker cannot switch these off, and its default would hold back Ctrl-P."""
_SIGNAL_BASE = 128
_KILLED = ProcessExit(int(signal.SIGKILL), True)
_CANNOT_EXECUTE = (126, 127)
_GPU_INDEX_VARIABLES = ("CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


class Docker(Runtime):
    def __init__(self, trees: ProcessTrees, engine: DockerEngine) -> None:
        super().__init__(trees)
        self.engine = engine

    def new_run(self, request: RunRequest) -> JobRun:
        return DockerRun(self, request)

    def recover(self) -> None:
        self.engine.remove_leftovers()


class DockerRun(ContainerRun):
    def __init__(self, runtime: Docker, request: RunRequest) -> None:
        super().__init__(runtime.trees, request)
        self.engine = runtime.engine
        self.image = self.image.removeprefix(DOCKER_SCHEME)
        self._options: list[str] = []
        self._container: DockerContainer | None = None

    async def prepare(self) -> None:
        policy = self.setting("DockerPullPolicy").lower() or PULL_POLICIES[0]
        if policy not in PULL_POLICIES:
            raise StartError(self.failure(f"docker_pull_policy must be one of {', '.join(PULL_POLICIES)}"))
        if self.engine.is_shared and not self.request.transfers:
            # The engine would mount the job's initialdir as root, whoever may enter it.
            raise StartError(self.failure("in a shared pool, Docker needs should_transfer_files = YES"))
        await super().prepare()
        self.engine.mark_in_use()
        self._options = [*self._rights(), *self._folders(), *self._resources(), *self._variables()]
        try:
            await self.engine.obtain(self.image, policy)
        except DockerError as error:
            raise StartError(self.failure(str(error))) from None

    def start(self, usage: Usage | None) -> Execution:
        self._container = DockerContainer(self, usage or Usage(time.monotonic()))
        return self._container

    def start_inside(self, launch: Launch) -> ProcessTree:
        if self._container is None:
            raise LookupError("the job's container is not running")
        return self._container.start_inside(launch)

    def client(self, streams: Launch, *words: str) -> Launch:
        """A command of the daemon's, with the streams of another launch, opened with that one's rights."""
        command = self.engine.launch(*words)
        return replace(
            streams, argv=command.argv, environment=command.environment, confinement=None, keeps_rights=True
        )

    def create_words(self, name: str, tag: int) -> list[str]:
        options = [*self._options, f"--name={name}", f"--ulimit=locks={tag}:-1"]
        command = [self.program] if self.program else []
        if command and self._overrides_entrypoint:
            options.append(f"--entrypoint={command.pop()}")
        if self.request.launch.stdin != os.devnull:
            options.append("--interactive")
        return ["create", *options, "--", self.image, *command, *self.arguments]

    async def start_failure(self, name: str) -> Failure | None:
        """Why the program cannot have started, if that is what the container's exit code meant."""
        entrypoint = await self.engine.run("inspect", '--format={{join .Config.Entrypoint ""}}', name)
        if entrypoint.output.strip() and not self._overrides_entrypoint:
            return None  # The program is only an argument, and may mean anything to the entry point.
        options = [*self._options, f"--name={name}_probe", f"--entrypoint={PROBE_SHELL}"]
        _, *arguments = await self.probe()
        probed = await self.engine.run("run", *options, "--", self.image, *arguments)
        await self.engine.run("rm", "--force", "--volumes", f"{name}_probe")
        return self.program_failure(probed)

    @property
    def _overrides_entrypoint(self) -> bool:
        return self.request.job.boolean("DockerOverrideEntrypoint", self.request.now, False)

    def _rights(self) -> Iterator[str]:
        launch = self.request.launch
        account = launch.account
        uid, gid = (account.uid, account.gid) if account else (os.geteuid(), os.getegid())
        yield from (f"--user={uid}:{gid}", "--cap-drop=ALL", "--security-opt=no-new-privileges")
        yield from (f"--group-add={group}" for group in (account.groups if account else os.getgroups()))
        yield from ("--init", "--no-healthcheck", "--log-driver=none", f"--label={self.engine.label}")
        yield "--pull=never"
        network = self.setting("DockerNetworkType")
        # The node's own network would reach the abstract sockets that Landlock closes to plain jobs.
        is_scoped = launch.confinement and launch.confinement.landlock
        allowed = ("none", "nat", "bridge", *(() if is_scoped else ("host",)), *self.engine.networks)
        if network and network not in allowed:
            problem = (
                f"docker_network_type must be one of {', '.join(allowed)}, or be added to DOCKER_NETWORKS"
            )
            raise StartError(self.failure(problem))
        if network not in ("", "nat"):
            yield f"--network={network}"

    def _folders(self) -> Iterator[str]:
        sources = {seen: path for path, seen in self.mounts.items()}
        if self.request.launch.account:  # The job must not swap a folder for a link.
            os.chown(self.temporary, os.geteuid(), os.getegid())
        for number, seen in enumerate(("/tmp", "/var/tmp", *self.scratch_folders)):
            self.make_folder(path := f"{self.temporary}/{number}")
            sources.setdefault(seen, path)
        for seen, path in sources.items():
            csv.writer(line := io.StringIO(), lineterminator="").writerow(
                ["type=bind", f"src={path}", f"dst={seen}"]
            )
            yield f"--mount={line.getvalue()}"
        yield f"--workdir={self.workdir}"

    def _resources(self) -> Iterator[str]:
        yield f"--ulimit=core={self.request.launch.core_bytes}"
        if limits := self.request.limits:
            yield from (f"--pids-limit={limits.processes}", f"--cpu-shares={min(limits.cpus, 256) * 1024}")
            yield f"--oom-score-adj={limits.oom_score_adj}"
            if limits.memory_mib:
                yield f"--memory={limits.memory_mib}m"
                yield f"--memory-swap={-1 if limits.may_swap else f'{limits.memory_mib}m'}"
        if self._has_gpus:
            yield f'--gpus="device={",".join(self.gpus)}"'

    @property
    def _has_gpus(self) -> bool:
        """GPUs that are only declared in the configuration cannot be passed on."""
        return bool(self.gpus) and os.path.exists("/dev/nvidiactl")

    def _variables(self) -> Iterator[str]:
        """They go through a file, since every user can read a command line. A file takes no line breaks."""
        variables = {"HOME": self.mounts[self.request.sandbox]} | self.environment
        if self.request.launch.account:
            variables["HOME"] = self.mounts[self.request.sandbox]
        variables["NVIDIA_VISIBLE_DEVICES"] = ",".join(self.gpus) if self._has_gpus else "void"
        for name in _GPU_INDEX_VARIABLES if self._has_gpus else ():
            variables.pop(name, None)  # The container has only the job's GPUs, numbered anew.
        lines = [f"{name}={value}" for name, value in variables.items()]
        if self.engine.is_shared and any("\n" in line for line in lines):
            problem = "Docker would show other users a variable that has a line break. Put it in a file"
            raise StartError(self.failure(problem))
        path = Path(self.storage, "environment")
        path.touch(0o600)
        path.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines if "\n" not in line)))
        yield f"--env-file={path}"
        yield from (f"--env={line}" for line in lines if "\n" in line)


class ContainerState(msgspec.Struct, rename="pascal"):
    status: str
    exit_code: int
    error: str
    oom_killed: bool = msgspec.field(name="OOMKilled")


class DockerContainer:
    """One container, from its creation to its removal. Commands to it are carried out in order."""

    def __init__(self, run: DockerRun, usage: Usage) -> None:
        self.name = f"roost_{os.path.basename(run.request.sandbox)}_{os.urandom(4).hex()}"
        self.usage = usage
        self.exit: ProcessExit | None = None
        self.is_starting = True
        self.failure: Failure | None = None
        self.eviction_reason = ""
        self.last_seen_pids: list[int] = []
        self._run = run
        self._engine = run.engine
        self._client: ProcessTree | None = None
        self._was_killed = False
        self._turn = asyncio.Lock()
        self._commands: set[asyncio.Task[None]] = set()
        usage.begin_tree()

    async def started(self) -> None:
        run, tag = self._run, self._run.trees.new_tag()
        try:
            async with self._turn:
                await self._engine.check(*run.create_words(self.name, tag))
                if not self._was_killed:
                    await self._start(tag)
        except DockerError as error:
            raise StartError(run.failure(str(error))) from None
        self.is_starting = False

    async def ended(self) -> ProcessExit:
        if self._client:
            await self._sample_until_exit(self._client)
        async with self._turn:
            has_run = self._client and not self.is_starting
            self.exit = await self._read_result() if has_run else _KILLED
            await self._engine.run("rm", "--force", "--volumes", self.name)
        return self.exit

    def signal(self, number: int) -> None:
        if number == signal.SIGKILL and self.is_starting:
            self._was_killed = True
            if self._client:
                self._client.kill()
        self._send("kill", f"--signal={int(number)}")

    def pause(self, paused: bool) -> int:
        self._send("pause" if paused else "unpause")
        return len(self._processes())

    def start_inside(self, launch: Launch) -> ProcessTree:
        """What `docker exec` starts outlives it, so a variable marks the processes to kill with it."""
        if self._client is None or self.is_starting or self.exit:
            raise LookupError("the job's container is not running")
        mark = f"ROOST_SESSION={os.urandom(8).hex()}"
        options = [
            "--interactive",
            f"--env={mark}",
            f"--detach-keys={_DETACH_KEYS}",
            *["--tty"] * launch.has_terminal,
        ]
        client = self._run.client(launch, "exec", *options, self.name, *launch.argv)
        tree = self._run.trees.start_within(self._client, client)
        self._commands.add(task := asyncio.create_task(self._kill_marked(tree, mark.encode())))
        task.add_done_callback(self._commands.discard)
        return tree

    async def _kill_marked(self, client: ProcessTree, mark: bytes) -> None:
        await client.ended()
        while self.exit is None and (pids := await asyncio.to_thread(_having, mark, self._processes())):
            signal_all(pids, signal.SIGKILL)
            await asyncio.sleep(MIN_SAMPLE_INTERVAL_S)

    async def _start(self, tag: int) -> None:
        run, launch = self._run, self._run.request.launch
        attach = "--attach" if launch.stdin == os.devnull else "--interactive"
        client = self._client = run.trees.start(run.client(launch, "start", attach, self.name), tag=tag)
        await client.started()
        while True:
            has_exited, state = client.exit is not None, await self._state()
            if state.status != "created" or self._was_killed:
                return
            if has_exited:
                raise DockerError(state.error or "Docker did not start the container")
            await asyncio.sleep(START_POLL_INTERVAL_S)

    async def _state(self) -> ContainerState:
        text = await self._engine.check("inspect", "--format={{json .State}}", self.name)
        try:
            return msgspec.json.decode(text, type=ContainerState)
        except msgspec.DecodeError as error:
            raise DockerError(f"cannot read the container's state: {error}") from None

    async def _sample_until_exit(self, client: ProcessTree) -> None:
        if self.is_starting:
            client.kill()
        ending, interval_s = asyncio.ensure_future(client.ended()), MIN_SAMPLE_INTERVAL_S
        while not ending.done():
            self.last_seen_pids = self._processes()
            self.usage.sample(self.last_seen_pids, time.monotonic())
            await asyncio.wait([ending], timeout=interval_s)
            interval_s = min(interval_s * 1.5, MAX_SAMPLE_INTERVAL_S)

    async def _read_result(self) -> ProcessExit:
        try:
            state = await self._state()
        except (DockerError, RuntimeOffline) as error:
            self.eviction_reason = f"The job's container was lost: {error}"
            return _KILLED
        if state.status != "exited":
            self.eviction_reason = "The connection to the job's container was lost"
            return _KILLED
        limits = self._run.request.limits
        if state.oom_killed and limits and limits.memory_mib:
            self.usage.resident_kib = max(self.usage.resident_kib, limits.memory_mib * 1024)
            self.failure = failure_of(Breach.MEMORY, limits, self.usage.resident_kib)
        elif state.exit_code in _CANNOT_EXECUTE:
            self.failure = await self._run.start_failure(self.name)
        # As in HTCondor: the container's init reports a signal as an exit code.
        by_signal = _SIGNAL_BASE < state.exit_code <= _SIGNAL_BASE + signal.SIGRTMAX
        return ProcessExit(state.exit_code - _SIGNAL_BASE * by_signal, by_signal)

    def _processes(self) -> list[int]:
        if not self._client:
            return []
        return [pid for pid in self._run.trees.own_members(self._client) if pid != self._client.pid]

    def _send(self, *words: str) -> None:
        async def send() -> None:
            async with self._turn:
                if self.exit is None:
                    await self._engine.run(*words, self.name)

        self._commands.add(task := asyncio.create_task(send()))
        task.add_done_callback(self._commands.discard)


def _having(variable: bytes, pids: list[int]) -> list[int]:
    found = []
    for pid in pids:
        with suppress(OSError):
            if variable in Path(f"/proc/{pid}/environ").read_bytes():
                found.append(pid)
    return found
