"""condor_watch_q's display."""

from collections import Counter
from collections.abc import Iterator, Mapping

from roost.jobs.status import FINAL, Status
from roost.protocol.messages.common import JobId

from ...output.table import Table, text_column
from .batches import id_range

ROW_BAR_WIDTH = 30
BAR_WIDTH = 78

# For each status: its heading, its word in the summary, its mark in a bar, and its ANSI colour.
_STATES: dict[int, tuple[str, str, str, int]] = {
    Status.REMOVED: ("REMOVED", "removed", "!", 31),
    Status.HELD: ("HELD", "held", "!", 31),
    Status.SUSPENDED: ("SUSPENDED", "suspended", "!", 31),
    Status.IDLE: ("IDLE", "idle", "-", 33),
    Status.RUNNING: ("RUN", "running", "=", 36),
    Status.COMPLETED: ("DONE", "completed", "#", 32),
}
_ALWAYS_SHOWN = (Status.IDLE, Status.RUNNING, Status.COMPLETED)
_BAR_ORDER = (Status.COMPLETED, Status.RUNNING, Status.IDLE, Status.HELD, Status.SUSPENDED, Status.REMOVED)
_SUMMARY_ORDER = (
    Status.COMPLETED,
    Status.REMOVED,
    Status.IDLE,
    Status.RUNNING,
    Status.HELD,
    Status.SUSPENDED,
)


def table(heading: str, groups: Mapping[str, Mapping[JobId, int]], bars: bool, colour: bool) -> Iterator[str]:
    """`groups` gives the status of each job of each row."""
    counts = {name: Counter(jobs.values()) for name, jobs in groups.items()}
    statuses = [s for s in _STATES if s in _ALWAYS_SHOWN or any(each[s] for each in counts.values())]
    rows = []
    for name, jobs in groups.items():
        active = [job for job, status in jobs.items() if status not in FINAL]
        numbers = (str(counts[name][status] or "-") for status in statuses)
        ids = id_range(min(active), max(active)) if active else ""
        rows.append([name, *numbers, str(len(jobs)), ids, bar(counts[name], ROW_BAR_WIDTH, colour) * bars])
    titles = [*(_STATES[status][0] for status in statuses), "TOTAL"]
    columns = [text_column(heading), *(text_column(title, 1) for title in titles), text_column("JOB_IDS")]
    lines = Table([*columns, text_column("", 0)], separator="  ").arrange(rows)
    return (line.rstrip() for line in lines)


def bar(counts: Counter[int], width: int, colour: bool) -> str:
    total, passed, drawn, parts = counts.total() or 1, 0, 0, []
    for status in _BAR_ORDER:
        passed += counts[status]
        length = round(width * passed / total) - drawn
        drawn += length
        _, _, mark, code = _STATES[status]
        parts.append(f"\x1b[{code}m{mark * length}\x1b[0m" if colour and length else mark * length)
    return f"[{''.join(parts)}{' ' * (width - drawn)}]"


def summary(counts: Counter[int], percentages: bool) -> str:
    total = counts.total()
    parts = (
        f"{f'{counts[status] / total:.0%}' if percentages else counts[status]} {_STATES[status][1]}"
        for status in _SUMMARY_ORDER
        if counts[status]
    )
    return f"Total: {total} jobs; {', '.join(parts)}"
