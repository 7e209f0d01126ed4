"""Asking a schedd what its ended jobs used. These totals are kept however the history is trimmed."""

from collections.abc import Sequence
from typing import Literal

from msgspec import structs

from .common import Message, WireRecord

Dimension = Literal["user", "group", "node", "queue", "batch", "program"]
PERIOD_S = 900
"""Totals know when a job ended only to this, which divides the offset of every time zone."""
HOUR_S = 3600


class Totals(WireRecord):
    """What some ended jobs used. A field named max_* is the largest for one job, and any other is a sum."""

    jobs: int = 0
    failed: int = 0
    """Jobs that completed without success."""
    removed: int = 0
    started: int = 0
    wait_s: float = 0.0
    """From submission to the first start, of the jobs that started."""
    run_s: float = 0.0
    core_s: float = 0.0
    """Requested cores times the time on a slot, over all runs."""
    gpu_s: float = 0.0
    cpu_s: float = 0.0
    """The CPU time that was used."""
    memory_jobs: int = 0
    """The jobs whose memory was measured. The next two fields count only those."""
    memory_requested_mib: float = 0.0
    memory_used_mib: float = 0.0
    disk_jobs: int = 0
    disk_requested_mib: float = 0.0
    disk_used_mib: float = 0.0
    max_wait_s: float = 0.0
    max_memory_mib: float = 0.0
    max_disk_mib: float = 0.0
    max_cores: float = 0.0
    """The most cores that a job kept busy on average."""
    max_outgrown_memory_mib: float = 0.0
    """The largest request that a job was stopped for exceeding, and did not succeed with later."""
    max_outgrown_disk_mib: float = 0.0

    @staticmethod
    def of(parts: Sequence["Totals"]) -> "Totals":
        """The totals of all the parts' jobs together."""
        if len(parts) < 2:
            return parts[0] if parts else Totals()
        columns = zip(IS_MAXIMUM, zip(*map(structs.astuple, parts), strict=True), strict=True)
        return Totals(*[max(column) if is_maximum else sum(column) for is_maximum, column in columns])


IS_MAXIMUM = tuple(name.startswith("max_") for name in Totals.__struct_fields__)


class QueryUsage(Message):
    """Ask for totals by some dimensions. Answered by UsagePage."""

    by: list[Dimension]
    clusters: list[int] = []
    """If any, only these. A DAG's cluster includes its nodes."""
    users: list[str] = []
    since: int = 0
    """Only jobs that ended in the period that holds this time, or later."""


class UsagePage(Message):
    rows: list[tuple[tuple[str, ...], Totals]]
    """The values of the dimensions, and their totals. Rows of different pages must be added up."""
    more_since: int | None
    """The `since` of the next page."""


class QueryUsageOverTime(Message):
    """Ask for each user's usage over time. Answered by UsageOverTime."""

    since: int = 0
    users: list[str] = []
    max_steps: int = 200
    """A step is the least number of hours, or of days, that keeps the answer within so many steps."""


class UsageStep(WireRecord):
    """One user's usage in one step. A job's time is spread over the steps in which it ran, once it ends."""

    start: int
    user: str
    core_s: float
    gpu_s: float


class UsageOverTime(Message):
    step_s: int
    steps: list[UsageStep]
    """In order of time. A user who used nothing in a step has no entry for it."""
