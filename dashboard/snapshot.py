"""The snapshot of the pool. Its size is bounded, whatever the pool's."""

from msgspec import Struct

from roost.client.admin.clock import local_time
from roost.client.jobs.batches import BatchGroup
from roost.client.pool import ALL_JOBS, Pool
from roost.protocol.messages.requests import ClockReading

from .job_fields import count_by_state
from .nodes import DownRow, NodeRow, read_down_nodes, read_nodes, resource_totals
from .progress import READS, BatchRow, Progress, read_batches
from .timeline import Bar, Timeline

MAX_BATCHES = 200
MAX_DOWN_NODES = 200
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
    down_nodes: list[DownRow]
    batches: list[Progress]
    runs: list[Bar]
    has_older_runs: bool


class SnapshotReader:
    """Reads snapshots of the pool, and keeps the timeline between them."""

    def __init__(self) -> None:
        self.batches: list[BatchRow] = []
        """The batches of the last snapshot. The list is replaced, never changed in place."""
        self._timeline = Timeline()

    def read(self, pool: Pool) -> PoolSnapshot:
        summary = pool.summary(ALL_JOBS, READS)
        queued = list(map(BatchGroup.of_summary, summary.groups))
        self._timeline.update(pool, queued)
        # A job that ended between the two queries is in both results, which the next snapshot corrects.
        self.batches = read_batches(queued, self._timeline.ended, pool.now)
        batch_of = {cluster: batch.progress.id for batch in self.batches for cluster in batch.clusters}
        nodes = read_nodes(pool, summary.schedd, batch_of)
        down = read_down_nodes(pool)
        return PoolSnapshot(
            summary.schedd,
            _clock(pool.clock()),
            count_by_state(summary),
            _totals(nodes) | {"batches": len(self.batches), "down": len(down)},
            _shown(nodes),
            down[:MAX_DOWN_NODES],
            [batch.progress for batch in self.batches[:MAX_BATCHES]],
            self._timeline.runs(batch_of),
            self._timeline.is_full,
        )


def _clock(reading: ClockReading) -> ClockView:
    local = local_time(reading)
    offset_s = offset.total_seconds() if (offset := local.utcoffset()) else 0
    return ClockView(reading.now, bool(reading.offset_s), reading.timezone, local.tzname() or "", offset_s)


def _totals(nodes: list[NodeRow]) -> dict[str, int]:
    avoided = sum(bool(node.avoided) for node in nodes)
    return resource_totals(nodes) | {"nodes": len(nodes), "avoided": avoided}


def _shown(nodes: list[NodeRow]) -> list[NodeRow]:
    """As many whole nodes as MAX_SLOTS allows, with avoided nodes chosen first."""
    shown, slots_left = [], MAX_SLOTS
    for node in sorted(nodes, key=lambda node: not node.avoided):
        if slots_left <= 0:
            break
        shown.append(node)
        slots_left -= len(node.slots)
    return sorted(shown, key=lambda node: node.name)
