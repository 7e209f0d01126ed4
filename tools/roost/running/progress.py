"""How far a run is: a live bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from rich.progress import Progress

LINE_EVERY_S = 2.0


class ProgressCounts(NamedTuple):
    """Counts by outcome, of jobs or of a DAG's nodes."""

    total: int
    succeeded: int = 0
    failed: int = 0
    running: int = 0
    held: int = 0

    def __str__(self) -> str:
        counts = self._asdict()
        counts["waiting"] = counts.pop("total") - sum(self[1:])
        return ", ".join(f"{count:,} {word}" for word, count in counts.items() if count > 0)


class Display(Protocol):
    """Where `roost run` prints its lines and shows its progress."""

    def print_line(self, line: str) -> None: ...

    def show(self, counts: ProgressCounts) -> None: ...


@contextmanager
def display(label: str) -> Iterator[Display]:
    if not sys.stdout.isatty():
        yield _Lines()
        return
    from rich import progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", style="bold", markup=False),
        progress.BarColumn(bar_width=24),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[counts]}"),
    )
    with progress.Progress(*columns, transient=True) as bar:
        yield _Bar(bar, label)


class _Lines:
    def __init__(self) -> None:
        self._shown: ProgressCounts | None = None
        self._last_line_at = time.monotonic()

    def print_line(self, line: str) -> None:
        print(line, flush=True)
        self._last_line_at = time.monotonic()

    def show(self, counts: ProgressCounts) -> None:
        if counts != self._shown and counts.total and time.monotonic() > self._last_line_at + LINE_EVERY_S:
            self._shown = counts
            self.print_line(f"So far: {counts}")


class _Bar:
    def __init__(self, bar: "Progress", label: str) -> None:
        self._bar = bar
        self._task = bar.add_task(label, total=None, counts="")

    def print_line(self, line: str) -> None:
        self._bar.console.out(line, highlight=False)

    def show(self, counts: ProgressCounts) -> None:
        ended = counts.succeeded + counts.failed
        self._bar.update(self._task, total=counts.total or None, completed=ended, counts=str(counts))
