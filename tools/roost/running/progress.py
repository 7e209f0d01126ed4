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
    """Of jobs, or of a DAG's nodes."""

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
    def say(self, line: str) -> None: ...

    def show(self, tally: ProgressCounts) -> None: ...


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
        progress.TextColumn("{task.fields[tally]}"),
    )
    with progress.Progress(*columns, transient=True) as bar:
        yield _Bar(bar, label)


class _Lines:
    def __init__(self) -> None:
        self._shown: ProgressCounts | None = None
        self._last_line_at = time.monotonic()

    def say(self, line: str) -> None:
        print(line, flush=True)
        self._last_line_at = time.monotonic()

    def show(self, tally: ProgressCounts) -> None:
        if tally != self._shown and tally.total and time.monotonic() > self._last_line_at + LINE_EVERY_S:
            self._shown = tally
            self.say(f"So far: {tally}")


class _Bar:
    def __init__(self, bar: "Progress", label: str) -> None:
        self._bar = bar
        self._task = bar.add_task(label, total=None, tally="")

    def say(self, line: str) -> None:
        self._bar.console.out(line, highlight=False)

    def show(self, tally: ProgressCounts) -> None:
        ended = tally.succeeded + tally.failed
        self._bar.update(self._task, total=tally.total or None, completed=ended, tally=str(tally))
