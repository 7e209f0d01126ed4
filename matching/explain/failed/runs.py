"""Findings about a job's finished runs: a failure, a requeue, the list of attempts, and lost files."""

from collections.abc import Sequence
from typing import Protocol

from roost.base.wording import counted, listed
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import NULL_FILE, succeeded

from ..findings import Finding
from ..wording import shortened, span
from .exit_causes import Cause, cause_of, signal_name

MAX_RUNS_SHOWN = 5
MAX_STDERR_LINES_SHOWN = 5


class PastRun(Protocol):
    """One finished attempt, as the schedd keeps it."""

    number: int
    slot: str
    started: float
    ended: float
    exit_code: int | None
    exit_signal: int | None
    reason: str
    stderr_tail: str
    left_behind: list[str]

    @property
    def outcome(self) -> str: ...


def id_of(job: ClassAd) -> str:
    return f"{job.get(attr.CLUSTER_ID, '?')}.{job.get(attr.PROC_ID, 0)}"


def node_of(run: PastRun) -> str:
    return run.slot.partition("@")[2] or "the access point"


def has_failed(job: ClassAd, run: PastRun, now: float) -> bool:
    """Whether the run could not start or exited unsuccessfully. An evicted or lost run has not failed."""
    if run.outcome != "exited":
        return run.outcome == "failed"
    return not succeeded(job, (run.exit_code or 0, run.exit_signal is not None), now)


def ending(run: PastRun) -> str:
    if run.outcome != "exited":
        return "could not start" if run.outcome == "failed" else run.outcome
    return f"exit {run.exit_code}" if run.exit_signal is None else signal_name(run.exit_signal)


def failure(job: ClassAd, run: PastRun, now: float) -> Finding:
    """The cause of a run that failed, with the end of its stderr."""
    if run.outcome != "exited":
        return Finding("not_started", f"It could not start on {node_of(run)}.", [run.reason])
    lines = [line for line in run.stderr_tail.split("\n") if line.strip()][-MAX_STDERR_LINES_SHOWN:]
    kind, cause, fix = cause_of(job, run.exit_code, run.exit_signal, run.stderr_tail, now) or _unknown(
        job, now
    )
    how = "was killed by" if run.exit_signal is not None else "failed with"
    text = f"It {how} {ending(run)} on {node_of(run)}{cause and ': ' + cause}."
    if not (lines or fix) and job.string("Err", now, NULL_FILE) == NULL_FILE:
        fix = "Its stderr was thrown away. To see it, add error = job.$(Process).err and submit again."
    return Finding(kind, text, [f"stderr: {shortened(line)}" for line in lines], fix)


def _unknown(job: ClassAd, now: float) -> Cause:
    wanted = job.integer("JobSuccessExitCode", now, 0)
    return Cause("failed", f"its success_exit_code is {wanted}" if wanted else "")


def requeued(run: PastRun) -> list[Finding]:
    """A finding if on_exit_remove put the job back in the queue after this run."""
    is_by_policy = run.outcome == "exited" and "OnExitRemove" in run.reason
    return [Finding("requeued", "Its own policy put it back in the queue.", [run.reason])] * is_by_policy


def attempts(runs: Sequence[PastRun]) -> Finding:
    shown = runs[-MAX_RUNS_SHOWN:]
    width = max(len(node_of(run)) for run in shown)
    details = [
        f"{run.number}. {node_of(run):<{width}}  {ending(run)} after {span(run.ended - run.started)}"
        + (f": {shortened(run.reason)}" if run.outcome in ("evicted", "lost") and run.reason else "")
        for run in shown
    ]
    latest = f", and these are the last {len(shown)}" if runs[-1].number > len(shown) else ""
    return Finding("attempts", f"It has had {counted(runs[-1].number, 'attempt')}{latest}:", details)


def left_behind(run: PastRun) -> list[Finding]:
    if not run.left_behind:
        return []
    text = f"It wrote files that were not brought back, and are gone: {listed(run.left_behind, 8)}"
    tops = ", ".join(dict.fromkeys(name.partition("/")[0] for name in run.left_behind[:3]))
    return [Finding("left_behind", text, fix=f"To keep them, add to transfer_output_files: {tops}")]
