"""What all simulated daemons share: the clock, the network and the observer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from roost.daemons.schedd.storage.records import Commit
from roost.protocol.core import Action, Dial, Event, Hangup, Send

from .virtual_time import VirtualClock

if TYPE_CHECKING:
    from .daemons.job_process import SimulatedProcess
    from .daemons.shell import SimulatedShell


class SimulatedConnection(Protocol):
    """One process's connection to the others."""

    def perform(self, action: Send | Dial | Hangup) -> None: ...

    def close(self, orderly: bool) -> None:
        """Close as the process ends. Its peers are told only if the end is `orderly`."""


class Network(Protocol):
    def connect(self, daemon: "SimulatedShell") -> SimulatedConnection: ...


class Observer:
    """Callbacks for what happens in a simulation. By default they do nothing."""

    def on_step(self, daemon: "SimulatedShell", events: Sequence[Event], actions: Sequence[Action]) -> None:
        """A core has taken a step, whose actions are still to be carried out."""

    def on_exit(self, daemon: "SimulatedShell", orderly: bool) -> None:
        """A daemon's process is gone."""

    def on_commit(self, commit: Commit) -> None:
        """A commit has reached the schedd's disk."""

    def on_logged(self, path: str) -> None:
        """A user's log has grown."""

    def on_launch(self, process: "SimulatedProcess") -> None:
        """A job has been given its slot."""

    def on_start(self, process: "SimulatedProcess") -> None:
        """A job's program has started."""

    def on_death(self, process: "SimulatedProcess") -> None:
        """A job's last process is gone."""


@dataclass
class Environment:
    virtual_clock: VirtualClock
    network: Network
    observer: Observer
    epoch: float
    """The Unix time at the virtual clock's zero."""
    seed: int = 0
    latency: Callable[[], float] = float
    """How long the next piece of work on a disk or a process takes. By default, no time."""
