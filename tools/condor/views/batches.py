"""condor_q's default view: a row for each DAG, named batch or cluster. It needs only the schedd's counts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from roost.client.jobs.batches import BatchGroup, batches_of, progress_of
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.messages.common import JobId

from ...output import jobs, units
from ...output.table import Table, text_column

_TOTALS = {
    "completed": (Status.COMPLETED,),
    "removed": (Status.REMOVED,),
    "idle": (Status.IDLE,),
    "running": (Status.RUNNING, Status.TRANSFERRING_OUTPUT),
    "held": (Status.HELD,),
    "suspended": (Status.SUSPENDED,),
}


def batch_lines(groups: list[BatchGroup], now: float, whole_clusters: bool) -> Iterator[str]:
    """The batch table. Jobs missing from `groups` count as done only with `whole_clusters`."""
    rows = [_row(batch, now, whole_clusters) for batch in batches_of(groups, now)]
    columns = [
        text_column("OWNER"),
        text_column("BATCH_NAME", -11 if rows else -13),
        text_column("SUBMITTED", 11),
        *(text_column(heading, 6) for heading in ("DONE", "RUN ", "IDLE", "HOLD", "TOTAL")),
        text_column("JOB_IDS", 0),
    ]
    hold = [column.heading for column in columns].index("HOLD")
    if rows and all(row[hold] == "_" for row in rows):
        del columns[hold]
        rows = [row[:hold] + row[hold + 1 :] for row in rows]
    return Table(columns).arrange(rows)


def by_state(counts: Mapping[int, int]) -> dict[str, int]:
    return {name: _among(counts, name) for name in _TOTALS}


def totals_line(label: str, counts: Mapping[int, int]) -> str:
    parts = (f"{count} {name}" for name, count in by_state(counts).items())
    return f"Total for {label}: {sum(counts.values())} jobs; {', '.join(parts)}"


def sum_counts(counts: Iterable[Mapping[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for each in counts:
        total.update(each)
    return total


def id_range(first: JobId, last: JobId) -> str:
    if first.cluster != last.cluster:
        return f"{first} ... {last}"
    return str(first) if first == last else f"{first}-{last.proc}"


def _among(counts: Mapping[int, int], *names: str) -> int:
    return sum(counts.get(status, 0) for name in names for status in _TOTALS[name])


def _row(batch: list[BatchGroup], now: float, whole_clusters: bool) -> list[str]:
    lead = batch[0].ad
    work = [group for group in batch if not group.is_dag]
    # A DAG that is itself held, or yet to start, would otherwise show no count at all.
    waiting_dags = [group for group in batch if group.is_dag and Status.RUNNING not in group.counts]
    counts = sum_counts(group.counts for group in work or waiting_dags)
    done, total = progress_of(batch, now)
    numbers = (
        done if whole_clusters or batch[0].is_dag else 0,
        _among(counts, "running"),
        _among(counts, "idle", "suspended"),
        _among(counts, "held"),
        total,
    )
    return [
        jobs.one_line(lead.string(attr.OWNER, now, "???")),
        jobs.batch_name.text(lead, now) or "",
        units.date(lead.integer(attr.Q_DATE, now, -1)),
        *(str(number or "_") for number in numbers),
        id_range(min(group.first for group in work or batch), max(group.last for group in work or batch)),
    ]
