"""Nodes and their slots, from the collector's ads."""

from collections.abc import Iterable, Iterator, Mapping
from math import isfinite

from msgspec import Struct

from roost.classads import ClassAd
from roost.client.admin.nodes import down_nodes
from roost.client.jobs.ids import job_id
from roost.client.pool import Pool
from roost.jobs import attributes as attr

from .job_fields import text_of

_READS = (
    *("Machine", "State", "Activity", "PartitionableSlot", "Cpus", "Memory", "GPUs", "TotalLoadAvg"),
    *("Draining", "JobId", "JobStart", "RemoteOwner", "RemoteScheddName", "OpSys", "Arch", "Start"),
    *("MemoryUsage", "ExecuteDiskSize", "ExecuteDiskFree"),
)


class SlotRow(Struct, omit_defaults=True):
    name: str
    cpus: int
    memory_mib: int
    gpus: int
    state: str
    activity: str
    owner: str = ""
    job: str = ""
    """The running job's id, if it belongs to the schedd that the dashboard shows."""
    batch: int = 0
    started: int = 0
    memory_used_mib: int = 0
    """The most that its job has used so far."""

    @property
    def is_claimed(self) -> bool:
        return self.state in ("Claimed", "Preempting")


class Avoidance(Struct):
    """The node gets no more of a cluster's jobs for a while, because it failed them."""

    cluster: int
    failures: int
    until: int


class NodeRow(Struct):
    name: str
    platform: str
    load: float
    disk_mib: int
    """The size of the sandboxes' disk, or 0 if the node does not say."""
    disk_free_mib: int
    draining: bool
    closed: bool
    """Its START is false for any job."""
    avoided: list[Avoidance]
    slots: list[SlotRow]
    """A partitionable slot is listed with its unclaimed resources only."""


class DownRow(Struct):
    name: str
    since: int


def read_down_nodes(pool: Pool) -> list[DownRow]:
    """The nodes that are down, the latest to go first."""
    rows = (DownRow(host, node.since) for host, node in down_nodes(pool).items())
    return sorted(rows, key=lambda row: -row.since)


def resource_totals(nodes: Iterable[NodeRow]) -> dict[str, int]:
    """What the nodes offer, what claims have reserved of it, and the memory that jobs use."""
    slots = [slot for node in nodes for slot in node.slots]
    totals = {"memory_mib_used": sum(slot.memory_used_mib for slot in slots)}
    for name in ("cpus", "gpus", "memory_mib"):
        totals[name] = sum(getattr(slot, name) for slot in slots)
        totals[f"{name}_claimed"] = sum(getattr(slot, name) for slot in slots if slot.is_claimed)
    return totals


def read_nodes(pool: Pool, schedd: str, batch_of: Mapping[int, int]) -> list[NodeRow]:
    """The pool's nodes in order of name. `batch_of` gives each cluster's batch."""
    ads_by_machine: dict[str, list[ClassAd]] = {}
    for ad in pool.ads("Machine", attributes=_READS):
        ads_by_machine.setdefault(ad["Machine"], []).append(ad)
    now, avoided = pool.now, dict[str, list[Avoidance]]()
    for machine, avoidance in _avoidances(pool, schedd):
        avoided.setdefault(machine, []).append(avoidance)
    return [
        NodeRow(
            machine,
            f"{text_of(ads[0], 'OpSys', now)} {text_of(ads[0], 'Arch', now)}",
            _load(ads[0], now),
            ads[0].integer("ExecuteDiskSize", now, 0) // 1024,
            ads[0].integer("ExecuteDiskFree", now, 0) // 1024,
            any(ad.boolean("Draining", now, False) for ad in ads),
            all(_is_closed(ad, now) for ad in ads),
            avoided.get(machine, []),
            [_slot(ad, now, schedd, batch_of) for ad in ads],
        )
        for machine, ads in sorted(ads_by_machine.items())
    ]


def _load(slot: ClassAd, now: float) -> float:
    """A node's own settings can make it infinite, which JSON cannot hold."""
    load = slot.real("TotalLoadAvg", now, 0.0)
    return load if isfinite(load) else 0.0


def _is_closed(slot: ClassAd, now: float) -> bool:
    """Whether START is false for every job. One that reads the job may be true for a real job."""
    return slot.evaluate("Start", now) is False and not slot.reads(["Start"]).other


def _slot(ad: ClassAd, now: float, schedd: str, batch_of: Mapping[int, int]) -> SlotRow:
    slot = SlotRow(
        text_of(ad, "Name", now).partition("@")[0],
        ad.integer("Cpus", now, 0),
        ad.integer("Memory", now, 0),
        ad.integer("GPUs", now, 0),
        text_of(ad, "State", now),
        text_of(ad, "Activity", now),
    )
    if slot.is_claimed:
        slot.owner = text_of(ad, "RemoteOwner", now).partition("@")[0]
        slot.memory_used_mib = ad.integer("MemoryUsage", now, 0)
        slot.started = ad.integer("JobStart", now, 0)
        if ad.get("RemoteScheddName") == schedd and (job := job_id(ad.string("JobId", now, ""))):
            slot.job, slot.batch = str(job), batch_of.get(job.cluster, job.cluster)
    return slot


def _avoidances(pool: Pool, schedd: str) -> Iterator[tuple[str, Avoidance]]:
    for ad in pool.ads("Scheduler", attributes=["AvoidedNodes"]):
        marks = ad.evaluate("AvoidedNodes", pool.now)
        for mark in marks if ad["Name"] == schedd and isinstance(marks, list) else ():
            if isinstance(mark, ClassAd):
                numbers = (mark.integer(name, pool.now, 0) for name in (attr.CLUSTER_ID, "Failures", "Until"))
                yield mark.string("Machine", pool.now, ""), Avoidance(*numbers)
