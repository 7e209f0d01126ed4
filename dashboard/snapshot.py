"""The snapshot of the pool. Its size is bounded, whatever the pool's."""

from collections import Counter

from msgspec import Struct

from roost.client.admin.clock import moment_of
from roost.client.jobs.batches import BatchGroup
from roost.client.pool import ALL_JOBS, Pool
from roost.protocol.messages.requests import ClockReading

from .job_fields import STATES
from .nodes import NodeRow, read_nodes
from .progress import READS, BatchRow, Progress, read_batches
from .timeline import Bar, Timeline

MAX_BATCHES = 200
MAX_SLOTS = 2_000


class ClockView(Struct):
    now: float
    shifted: bool
    """`roost clock` has moved it."""
    zone: str
    """Empty: that of the pool's machine, for which the page has only `utc_offset_s`."""
    zone_label: str
    utc_offset_s: float


class PoolSnapshot(Struct):
    schedd: str
    clock: ClockView
    jobs: dict[str, int]
    """The whole queue, by state."""
    totals: dict[str, int]
    """The whole pool, of which the lists may hold only a part."""
    nodes: list[NodeRow]
    batches: list[Progress]
    runs: list[Bar]
    has_older_runs: bool


class SnapshotReader:
    def __init__(self) -> None:
        self.batches: list[BatchRow] = []
        """As of the last look. It is replaced, never changed."""
        self._timeline = Timeline()

    def look(self, pool: Pool) -> PoolSnapshot:
        summary = pool.summary(ALL_JOBS, READS)
        queued = list(map(BatchGroup.of_summary, summary.groups))
        self._timeline.update(pool, queued)
        # A job that ended between the two questions is in both answers, which the next look puts right.
        self.batches = read_batches(queued, self._timeline.ended, pool.now)
        batch_of = {cluster: batch.progress.id for batch in self.batches for cluster in batch.clusters}
        nodes = read_nodes(pool, summary.schedd, batch_of)
        jobs = Counter[str]()
        for counts in summary.totals.values():
            jobs.update({STATES[status]: count for status, count in counts.items()})
        return PoolSnapshot(
            summary.schedd,
            _clock(pool.clock()),
            dict(jobs),
            _totals(nodes) | {"batches": len(self.batches)},
            _shown(nodes),
            [batch.progress for batch in self.batches[:MAX_BATCHES]],
            self._timeline.runs(batch_of),
            self._timeline.is_full,
        )


def _clock(reading: ClockReading) -> ClockView:
    local = moment_of(reading)
    offset_s = offset.total_seconds() if (offset := local.utcoffset()) else 0
    return ClockView(reading.now, bool(reading.offset_s), reading.timezone, local.tzname() or "", offset_s)


def _totals(nodes: list[NodeRow]) -> dict[str, int]:
    slots = [slot for node in nodes for slot in node.slots]
    claimed = [slot for slot in slots if slot.is_claimed]
    return {
        "nodes": len(nodes),
        "avoided": sum(bool(node.avoided) for node in nodes),
        "cpus": sum(slot.cpus for slot in slots),
        "cpus_claimed": sum(slot.cpus for slot in claimed),
        "memory_mib": sum(slot.memory_mib for slot in slots),
        "memory_mib_claimed": sum(slot.memory_mib for slot in claimed),
    }


def _shown(nodes: list[NodeRow]) -> list[NodeRow]:
    """As many whole nodes as there is room for, the avoided ones before any other."""
    shown, room = [], MAX_SLOTS
    for node in sorted(nodes, key=lambda node: not node.avoided):
        if room <= 0:
            break
        shown.append(node)
        room -= len(node.slots)
    return sorted(shown, key=lambda node: node.name)
