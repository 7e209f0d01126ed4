"""What every runtime offers: prepare, start, signal, pause, usage and recover.

The classes here run a job as a plain process. Those for containers override them.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple, Protocol

from roost.classads import ClassAd
from roost.protocol.messages.claims import ProcessExit
from roost.protocol.messages.common import Failure

from ..limits.interface import Limits
from ..process_trees import ProcessTree, ProcessTrees
from ..spawning import Launch
from ..usage import Usage


class RuntimeOffline(Exception):
    """The runtime does not work at present. The job is not at fault, and may run elsewhere."""


class Execution(Protocol):
    """One start of a job's program, and all that the program starts. `ProcessTree` is the plain one."""

    usage: Usage

    @property
    def exit(self) -> ProcessExit | None: ...

    @property
    def is_starting(self) -> bool: ...

    @property
    def failure(self) -> Failure | None:
        """Why the job must be held, once it has ended."""

    @property
    def eviction_reason(self) -> str:
        """Why the job must run again, once it has ended."""

    @property
    def last_seen_pids(self) -> list[int]:
        """Its processes at the last measurement."""

    async def started(self) -> None:
        """Raises StartError and RuntimeOffline. Await `ended` afterwards in any case."""

    async def ended(self) -> ProcessExit:
        """Wait until nothing of it is left."""

    def signal(self, number: int) -> None: ...

    def pause(self, paused: bool) -> int:
        """Stop or continue every process, and return how many there are."""


class RunRequest(NamedTuple):
    """A run whose sandbox is staged."""

    schedd: str
    job: ClassAd
    slot: ClassAd
    now: float
    sandbox: str
    transfers: bool
    launch: Launch
    """How the job would start as a plain process."""
    wrapper: list[str]
    """The words of USER_JOB_WRAPPER, with which the launch's command begins."""
    limits: Limits | None
    download_image: Callable[[str], Awaitable[None]]
    """Fetches an image that is a URL to a path, with the job's rights. Raises TransferError."""
    image_version: Callable[[], Awaitable[str]]
    """Gives a text that changes with such an image's content, or "" if only a download can tell."""


class JobRun:
    """One run under one runtime. A job that exits with its checkpoint code is started more than once."""

    def __init__(self, trees: ProcessTrees, request: RunRequest) -> None:
        self.trees = trees
        self.request = request
        self.tree: ProcessTree | None = None
        """The processes of the latest start, where they are a tree of this daemon."""

    async def prepare(self) -> None:
        """Fetch the image. Raises StartError, TransferError, RuntimeOffline and OSError."""

    def start(self, usage: Usage | None) -> Execution:
        """`usage` is that of the run's earlier starts. Raises StartError."""
        self.tree = self.trees.start(self.request.launch, usage, self.request.limits)
        return self.tree

    def start_inside(self, launch: Launch) -> ProcessTree:
        """Start a second program where the job runs. Raises StartError, and LookupError until it does.

        `launch` is how that program would start beside a plain job.
        """
        assert self.tree is not None
        confinement = launch.confinement and launch.confinement._replace(may_signal_outside=True)
        argv = [*self.request.wrapper, *launch.argv]
        return self.trees.start_within(self.tree, replace(launch, argv=argv, confinement=confinement))

    def visible_pids(self) -> list[int]:
        """The job's first process and then its others, if a second program knows them by these pids."""
        assert self.tree is not None
        return list(dict.fromkeys([self.tree.pid, *self.trees.own_members(self.tree)]))

    async def disk_kib(self) -> int:
        """What the job has written outside its sandbox."""
        return 0

    def close(self) -> list[str]:
        """Call it once nothing runs. Returns the folders to remove."""
        return []


class Runtime:
    """One node's way to run jobs."""

    def __init__(self, trees: ProcessTrees) -> None:
        self.trees = trees

    def new_run(self, request: RunRequest) -> JobRun:
        return JobRun(self.trees, request)

    def recover(self) -> None:
        """Remove what outlives the processes of this node's jobs. It blocks."""
