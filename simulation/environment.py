"""What all simulated daemons share: the time, the network, and whoever is watching."""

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
        """The process has ended. Only if it is `orderly` do its peers hear of that."""


class Network(Protocol):
    def connect(self, daemon: "SimulatedShell") -> SimulatedConnection: ...


class Observer:
    """Is told what happens, and changes none of it."""

    def on_step(self, daemon: "SimulatedShell", events: Sequence[Event], actions: Sequence[Action]) -> None:
        """A core has decided. Its actions are still to be carried out."""

    def on_exit(self, daemon: "SimulatedShell", orderly: bool) -> None:
        """A daemon's process is gone."""

    def on_commit(self, commit: Commit) -> None:
        """It is on the schedd's disk."""

    def on_logged(self, path: str) -> None:
        """A user's log has grown."""

    def on_launch(self, process: "SimulatedProcess") -> None:
        """A job has been given its slot."""

    def on_start(self, process: "SimulatedProcess") -> None:
        """Its program begins."""

    def on_death(self, process: "SimulatedProcess") -> None:
        """Nothing of it runs any more."""


@dataclass
class Environment:
    virtual_clock: VirtualClock
    network: Network
    observer: Observer
    epoch: float
    """The real time, in seconds since 1970, at the agenda's zero."""
    seed: int = 0
    lag: Callable[[], float] = float
    """How long the next piece of work on a disk or a process takes. By default, no time."""
