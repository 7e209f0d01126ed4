"""Borrowed nodes: what the provisioner asks the schedd, and what tools ask the provisioner."""

from typing import Literal

from .common import Message, WireAd, WireRecord


class QueryWorkload(Message):
    """From the provisioner to the schedd. Answered by Workload."""

    attributes: list[str]
    """The job attributes that the nodes on offer would read."""
    ended_nodes: list[str] = []
    """Nodes whose allocations are over, so that their jobs need not wait out a lease."""


class JobKind(WireRecord):
    """Jobs that no node can tell apart."""

    ad: WireAd
    waiting: int
    """How many would start now if there were slots for them."""
    running: int = 0


class Workload(Message):
    kinds: list[JobKind] | None
    """None while the schedd is still sorting its jobs."""
    exits: dict[str, int] = {}
    """By machine, the jobs that have exited there since the last answer."""


class QuerySources(Message):
    """From a tool to the provisioner. Answered by SourceList."""

    reconfigure: bool = False
    """Read the settings again first."""


class AllocationState(WireRecord):
    name: str
    """Also the name of its node in the pool, and of its job in the engine's queue."""
    id: str
    """The engine's id for it, once known."""
    host: str
    state: Literal["queued", "running", "ending"]
    status: str
    """What the engine last said of it."""


class SourceState(WireRecord):
    """A source of borrowed nodes, with its allocations. One that was stopped has a `max_nodes` of 0."""

    name: str
    engine: str
    max_nodes: int
    cpus: int
    memory_mib: int
    gpus: int
    walltime_s: int
    idle_s: int
    allocations: list[AllocationState]
    problem: str
    """The latest failure in the engine's own words, or empty."""
    retry_in_s: float
    """How long it still backs off."""


class SourceList(Message):
    sources: list[SourceState]
    slots: dict[str, list[WireAd]]
    """By source, the slots that a new node would have."""
