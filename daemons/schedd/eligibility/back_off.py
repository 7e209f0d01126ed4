"""Exponential back-off for a job that ends at once, so that it does not spin on the same machines.

After each quick end the job stays off that machine for a time that doubles, and is free to try any other
at once. All of it follows from the job's stored attempts, so a restart changes nothing. The times that
this module returns are on the steady clock.
"""

from itertools import takewhile

from roost.jobs.cron import schedule_of
from roost.protocol.core import NEVER
from roost.protocol.messages.requests import Attempt

from ..queue.job import Job
from ..step import ScheddStep

QUICK_S = 10.0
FIRST_DELAY_S = 0.2
MAX_DELAY_S = 300.0
STREAK_BEFORE_PAUSE = 20
PAUSE_S = 1.0
MAX_FAILED_MACHINES = 500


def remember_failure(job: Job, machine: str) -> None:
    """Add the machine to FailedMachines, whose slots the negotiator offers the job last."""
    others = [name for name in job.text("FailedMachines").split(",") if name and name != machine]
    job.ad["FailedMachines"] = ",".join(sorted([*others[1 - MAX_FAILED_MACHINES :], machine]))


def avoided_until(job: Job, step: ScheddStep) -> dict[str, float]:
    """Return until when the job avoids each machine. A local job's machine is the empty string."""
    streak = _quick_streak(job, step.now)
    delay_s = min(FIRST_DELAY_S * 2 ** (len(streak) - 1), MAX_DELAY_S)
    until = {attempt.slot.partition("@")[2]: ended_at + delay_s for attempt, ended_at in reversed(streak)}
    return {machine: moment for machine, moment in until.items() if moment > step.steady}


def paused_until(job: Job, step: ScheddStep) -> float:
    """Return until when a long streak pauses the job everywhere, as it remembers only so many machines."""
    is_long = len(_quick_streak(job, step.now)) >= STREAK_BEFORE_PAUSE
    return job.attempts_ended_at[-1] + PAUSE_S if is_long else -NEVER


def _quick_streak(job: Job, now: float) -> list[tuple[Attempt, float]]:
    """Return the latest unbroken series of quick attempts, newest first, with their steady end times."""
    is_scheduled = bool(schedule_of(job.ad, now))

    def is_quick(attempt: Attempt) -> bool:
        if attempt.outcome == "exited" and is_scheduled:
            return False  # It runs again only at its next time, which it must not miss.
        return attempt.ended - attempt.started < QUICK_S

    quick = takewhile(is_quick, reversed(job.attempts))
    return list(zip(quick, reversed(job.attempts_ended_at), strict=False))
