"""A request's priority: its named queue's, which comes before fair share, and within that the job's own."""

from roost.classads import ClassAd

_SPAN = 2**31


def priority_of(job: ClassAd, now: float) -> int:
    """QueuePriority and JobPrio, packed into one number that sorts by the former first."""
    of_queue, of_job = (
        max(-_SPAN // 2, min(job.integer(name, now, 0), _SPAN // 2 - 1))
        for name in ("QueuePriority", "JobPrio")
    )
    return of_queue * _SPAN + of_job


def tier(priority: float) -> float:
    """The QueuePriority part of a packed priority."""
    return (priority + _SPAN // 2) // _SPAN if abs(priority) < _SPAN**2 else priority
