"""Findings about machines whose GPU detection failed, for a job that requests a GPU."""

from collections import defaultdict
from collections.abc import Sequence

from roost.base.wording import listed
from roost.classads import ClassAd

from ...resources import GPU_PROBLEM
from ..findings import Finding
from ..wording import machines_of

MAX_PROBLEMS_SHOWN = 3


def with_undetected_gpus(
    found: list[Finding], job: ClassAd, slots: Sequence[ClassAd], now: float
) -> list[Finding]:
    """Add these machines to a waiting job's findings. They come first if the pool has no other GPU."""
    by_problem = defaultdict[str, list[ClassAd]](list)
    for slot in slots if found else ():
        if (problem := slot.string(GPU_PROBLEM, now, "")) and job.real("RequestGPUs", now, 0.0, slot) > 0:
            by_problem[problem].append(slot)
    added = [
        Finding(
            "gpus_undetected",
            f"No GPU is offered on {listed(machines_of(affected))}: {problem.rstrip('.')}.",
            fix="Correct that, then run `roost down` and `roost up` there.",
            fatal=any(finding.fatal for finding in found),
        )
        for problem, affected in list(by_problem.items())[:MAX_PROBLEMS_SHOWN]
    ]
    if added and any(slot.real("TotalGPUs", now, 0.0) for slot in slots):
        return found + added
    return added + found
