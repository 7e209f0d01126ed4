"""condor_q -reverse-analyze: which jobs a slot matches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr
from roost.matching.explain.similar_jobs import alike
from roost.matching.match import JOB_CONDITIONS, holds
from roost.matching.resources import has_enough, resource_names

from .steps import Steps, definitions, wrapped

_TYPES = {"Partitionable": "Part", "Dynamic": "Dyn"}


class _Matches(NamedTuple):
    """Counts of jobs: those that the slot accepts, those that accept the slot, and those with both."""

    accepted: int
    accepting: int
    both: int


def analysis(slots: Sequence[ClassAd], jobs: list[ClassAd], now: float) -> Iterator[str]:
    groups = list(alike(jobs, slots, now, also=()))
    for slot in slots if jobs else ():
        name, reads = slot["Name"], slot.reads(["Requirements"])
        yield from (
            "",
            f"-- Slot: {name} : Analyzing matches for {len(jobs)} Jobs in {len(groups)} autoclusters",
        )
        yield from ("", "The Requirements expression for this slot is", "")
        yield from (*wrapped(Expr.of(slot.get("Requirements"))), "")
        yield from ("  START is", *wrapped(Expr.of(slot.get("Start"))), "")
        yield from ("This slot defines the following attributes:", "")
        yield from (*definitions(slot, reads.own - {"start"}, units=False), "")
        if len(jobs) == 1:
            yield from (
                f"Job {jobs[0][attr.CLUSTER_ID]}.{jobs[0][attr.PROC_ID]} has the following attributes:",
                "",
            )
            yield from (*definitions(jobs[0], reads.other, "TARGET.", units=False), "")
        yield from ("The Requirements expression for this slot reduces to these conditions:", "")
        yield from (*Steps(slot, [group[0] for group in groups], now).lines("Clusters"), "")
        matches = _count(slot, groups, now)
        percent = 100 * matches.both / len(jobs)
        yield f"{name}: Run analysis summary of {len(jobs)} jobs."
        yield f"{matches.both:5} ({percent:.2f} %) match both slot and job requirements."
        yield f"{matches.accepted:5} match the requirements of this slot."
        yield f"{matches.accepting:5} have job requirements that match this slot."


def table(slots: Sequence[ClassAd], jobs: list[ClassAd], now: float) -> Iterator[str]:
    if not (slots and jobs):
        return
    groups = list(alike(jobs, slots, now, also=()))
    width = max(16, *(len(slot["Name"]) for slot in slots))
    yield f"Analyzing matches for {len(jobs)} jobs"
    yield f"{'':{width}} Slot  Slot's Req    Job's Req     Both"
    yield f"{'Name':{width}} Type  Matches Job Matches Slot    Match %"
    yield f"{'-' * width} ---- ------------ ------------ ----------"
    for slot in slots:
        accepted, accepting, both = _count(slot, groups, now)
        kind = _TYPES.get(slot.get("SlotType"), "Stat")
        yield f"{slot['Name']:{width}} {kind:4} {accepted:12} {accepting:12} {100 * both / len(jobs):10.2f}"


def _count(slot: ClassAd, groups: list[list[ClassAd]], now: float) -> _Matches:
    accepted = accepting = both = 0
    for job, *others in groups:
        has_room = all(has_enough(job, slot, name, now) for name in resource_names(slot))
        slot_accepts = has_room and holds(slot, "Requirements", job, now)
        job_accepts = all(holds(job, name, slot, now) for name in JOB_CONDITIONS)
        accepted += slot_accepts * (1 + len(others))
        accepting += job_accepts * (1 + len(others))
        both += (slot_accepts and job_accepts) * (1 + len(others))
    return _Matches(accepted, accepting, both)
