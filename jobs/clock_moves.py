"""Keeping a move of the pool's clock out of the durations that a job is charged or limited by.

A timestamp keeps its value, so users' own expressions see the move. Beside it, <name>ClockShift holds how far
the clock has been moved since the timestamp was set.
"""

from typing import TypeVar

from roost.classads import ClassAd

from . import attributes as attr

T = TypeVar("T")

RUN_DATES = (
    attr.JOB_CURRENT_START_DATE,
    "JobCurrentStartExecutingDate",
    "TransferOutFinished",
    "LastSuspensionTime",
)
RESULT_DATES = ("CompletionDate",)
_SHIFTS = {name: f"{name}ClockShift" for name in (*RUN_DATES, *RESULT_DATES)}
SHIFT_KEYS = frozenset(map(str.lower, _SHIFTS.values()))


def note_move(job: ClassAd, names: tuple[str, ...], moved_s: float) -> None:
    for name in names:
        if job.get(name):
            job[_SHIFTS[name]] = shift_of(job, name) + moved_s


def set_date(job: ClassAd, name: str, moment: float) -> None:
    job[name] = int(moment)
    job.pop(_SHIFTS[name])


def shift_of(job: ClassAd, name: str) -> float:
    return job.real(_SHIFTS[name], 0, 0.0)


def shifted_date(job: ClassAd, name: str, now: float, default: T) -> int | T:
    """A timestamp as the clock now counts, so that `now` minus it is the time that really passed."""
    moment = job.integer(name, now, None)
    return default if moment is None else moment + round(shift_of(job, name))
