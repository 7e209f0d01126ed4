"""What every way of limiting jobs offers: apply, measure, freeze and kill.

The two classes here enforce nothing, and serve a personal pool as they are. A method that takes `tagged` is
given the processes that bear the job's tag. A cgroup has no use for them, since it knows its members.
"""

import signal
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import NamedTuple

from roost.protocol.messages.claims import ProcessExit

from ..process_tags import signal_all
from ..usage import Usage
from .entry import LimitEntry

MIB = 2**20
_FREEZE_ROUNDS = 5


class Device(NamedTuple):
    """A character device."""

    major: int
    minor: int


class Limits(NamedTuple):
    """What one job may use, or all of one daemon's jobs together."""

    memory_mib: int | None
    cpus: int
    processes: int
    """Threads count too."""
    oom_score_adj: int = 0
    hidden_devices: tuple[Device, ...] = ()
    may_swap: bool = False
    counts_cache: bool = False


class Share(NamedTuple):
    """A part of a daemon's total that some of its jobs have together."""

    name: str
    total: Limits


class Breach(Enum):
    """Why a job cannot go on."""

    MEMORY = auto()
    PROCESSES = auto()
    MACHINE_MEMORY = auto()
    """The kernel killed one of its processes while it was within its limit. The job is not at fault."""


class JobGroup:
    """The processes of one job, under its limits."""

    limits: Limits | None = None
    entry: LimitEntry | None = None
    knows_members = False

    def members(self, tagged: list[int]) -> list[int]:
        return tagged

    def measure(self, usage: Usage, tagged: list[int], now_s: float) -> None:
        usage.sample(tagged, now_s)

    def breach(self, usage: Usage, ended: ProcessExit | None) -> Breach | None:
        """Call it after `measure`. `ended` is the first process's exit, if that has just come."""
        return None

    def freeze(self, frozen: bool, list_tagged: Callable[[], list[int]]) -> int:
        """Stop or continue every process, and return their number."""
        done: set[int] = set()
        for _ in range(_FREEZE_ROUNDS):  # One that is not stopped yet may fork.
            if not (found := set(list_tagged()) - done):
                break
            signal_all(found, signal.SIGSTOP if frozen else signal.SIGCONT)
            done |= found
        return len(done)

    def kill(self, tagged: list[int]) -> None:
        """Repeat it until no member is left."""
        signal_all(tagged, signal.SIGKILL)

    def remove(self) -> bool:
        """Call it once no member is left, and again while it returns false: the kernel may lag behind."""
        return True


class Limiter:
    """One daemon's way of limiting its jobs."""

    means: Mapping[str, str] = {}
    """By resource, what enforces its limit."""
    knows_members = False
    check_interval_s = 0.5

    def apply(self, limits: Limits, name: str) -> JobGroup:
        """Make an empty group. Raises OSError."""
        return JobGroup()

    def subdivide(self, total: Limits, name: str) -> "Limiter":
        """A limiter whose jobs share `total`, if that can be enforced. It lasts as long as this one."""
        return self
