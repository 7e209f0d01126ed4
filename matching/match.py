"""Whether a job may start on a slot now and, if not, why.

Whether the slot is free is not tested here: its State says that.
"""

import sys
from typing import Literal, NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr

from .resources import has_enough, resource_names

JOB_CONDITIONS = ("Requirements", "QueueRequirements")

JOB_ATTRIBUTES = frozenset(
    {
        "requirements",
        "queuerequirements",
        "avoidedmachines",
        "failedmachines",
        "rank",
        "requestcpus",
        "requestmemory",
        "requestdisk",
        "requestgpus",
        "requiregpus",
        "concurrencylimits",
        "concurrencylimitsexpr",
    }
)
"""What matching reads of a job in any pool. Machines add to it, as with RequestR for a resource R."""


class Obstacle(NamedTuple):
    """The reason that a job and a slot do not match."""

    side: Literal["job", "slot", "resource"]
    name: str
    """The attribute that refuses, or the resource of which the slot has too little."""


def obstacle(job: ClassAd, slot: ClassAd, now: float) -> Obstacle | None:
    """The first thing that keeps the job off the slot, or None. The slot's clock must be stamped."""
    for name in JOB_CONDITIONS:
        if not holds(job, name, slot, now):
            return Obstacle("job", name)
    if names_machine(job, "AvoidedMachines", slot, now):
        return Obstacle("job", "AvoidedMachines")
    for name in resource_names(slot):
        if not has_enough(job, slot, name, now):
            return Obstacle("resource", name)
    if not holds(slot, "Requirements", job, now):
        return Obstacle("slot", "Requirements" if holds(slot, "Start", job, now) else "Start")
    return None


def holds(ad: ClassAd, condition: str, other: ClassAd, now: float) -> bool:
    """Whether the ad's condition is true. A missing one counts as true, and undefined or error as false."""
    return condition not in ad or ad.boolean(condition, now, False, other)


def names_machine(job: ClassAd, attribute: str, slot: ClassAd, now: float) -> bool:
    """Whether a comma-separated list in the job has the slot's Machine."""
    listed = job.string(attribute, now, "")
    return bool(listed) and slot.string("Machine", now, "") in map(str.strip, listed.split(","))


def rank(ad: ClassAd, other: ClassAd, now: float) -> float:
    """The Rank that `ad` gives `other`. It is finite, and 0 if it is not a number."""
    value = ad.evaluate("Rank", now, other)
    if not isinstance(value, int | float) or value != value:
        return 0.0
    return max(-sys.float_info.max, min(float(value), sys.float_info.max))


def submitter_of(job: ClassAd, domain: str, now: float) -> str:
    """The name that a job's usage is charged to, such as `physics.ada@example.org`."""
    return f"{job.string('AccountingGroup', now, '') or job.string(attr.OWNER, now, '')}@{domain}"
