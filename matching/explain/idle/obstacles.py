"""Why no slot takes a job now."""

from collections.abc import Sequence

from roost.base.wording import counted, listed
from roost.classads import ClassAd
from roost.jobs.provenance import ADDED_BY_POOL

from ...feasibility import Feasibility, TooCostly, could_run, needs_machine
from ...match import names_machine
from ..findings import Finding
from ..wording import machines_of, size, written
from .gpus import with_undetected_gpus
from .machine_refusals import permanent_refusals, temporary_refusals
from .origins import POOL
from .runtimes import missing_runtime, with_every_runtime
from .unmet_requirements import unmet_requirements

FREE_STATES = ("Unclaimed", "Owner", "Backfill", None)

_NO_MACHINES = Finding("no_machines", "The pool has no machines at present.", fix="See `roost node list`.")
_TOO_COSTLY = Finding(
    "too_costly", "Its expressions take too much work to evaluate on all machines.", fix="Simplify them."
)


def obstacles(job: ClassAd, slots: Sequence[ClassAd], now: float) -> list[Finding]:
    """The findings, or none if a free slot fits the job. One is fatal exactly when `could_run` is false."""
    if not needs_machine(job):
        return [] if could_run(job, slots, now) else [_refuses_the_access_point(job, now)]
    if not slots:
        return [_NO_MACHINES]
    if (missing := missing_runtime(job, slots, now)) and not could_run(job, slots, now):
        return [missing, *(each for each in obstacles(job, with_every_runtime(slots), now) if each.fatal)]
    try:
        return with_undetected_gpus(_obstacles(Feasibility(job, slots, now), job, slots), job, slots, now)
    except TooCostly:
        return [_TOO_COSTLY]


def _refuses_the_access_point(job: ClassAd, now: float) -> Finding:
    text = "Its requirements are false on the access point, where no machine's attributes are defined."
    is_the_pools = not job.boolean(ADDED_BY_POOL, now, True)
    fix = POOL.fix if is_the_pools else "Leave them out."
    return Finding(
        "no_match", text, [written(job[ADDED_BY_POOL if is_the_pools else "Requirements"])], fix, fatal=True
    )


def _obstacles(feasibility: Feasibility, job: ClassAd, advertised: Sequence[ClassAd]) -> list[Finding]:
    def is_avoided(slot: ClassAd) -> bool:
        return names_machine(job, "AvoidedMachines", slot, feasibility.now)

    if any(is_free(slot) and feasibility.fits(slot) and not is_avoided(slot) for slot in advertised):
        return []
    fitting, others = list[ClassAd](), list[ClassAd]()
    for slot in feasibility.slots:
        (fitting if feasibility.fits(slot) else others).append(slot)
    later = list(filter(feasibility.could_ever_fit, others))
    if not fitting and not later:
        fitting = list(filter(feasibility.fits, advertised))
    if not fitting and not later:
        return unmet_requirements(feasibility) or permanent_refusals(feasibility)
    findings = []
    if avoided := machines_of(filter(is_avoided, fitting)):
        text = f"It stays off {listed(avoided)} for a while, because runs failed or ended at once there."
        findings.append(Finding("avoided", text))
    usable = [slot for slot in fitting if not is_avoided(slot)]
    if draining := machines_of(filter(_is_draining, usable)):
        fix = f"Wait, or run `condor_drain -cancel {draining[0]}`."
        findings.append(Finding("draining", f"It fits {listed(draining)}, now being drained.", fix=fix))
    if busy := machines_of(slot for slot in usable if not _is_draining(slot)):
        findings.append(_busy(feasibility, busy, advertised))
    return findings + temporary_refusals(feasibility, later)


def is_free(slot: ClassAd) -> bool:
    return slot.lookup("state") in FREE_STATES


def _is_draining(slot: ClassAd) -> bool:
    return slot.lookup("state") == "Drained" or slot.lookup("draining") is True


def _busy(feasibility: Feasibility, machines: list[str], advertised: Sequence[ClassAd]) -> Finding:
    job, now, named = feasibility.job, feasibility.now, set(machines)
    slots = [slot for slot in advertised if slot.lookup("machine") in named]
    text = (
        f"The one machine that fits it, {machines[0]}, is busy."
        if len(machines) == 1
        else f"The {len(machines):,} machines that fit it are busy: {listed(machines)}."
    )
    details = []
    if claimed := [slot for slot in slots if not is_free(slot)]:
        users = (slot.string("RemoteOwner", now, "").partition("@")[0] or "someone" for slot in claimed)
        details.append(f"in use: {counted(len(claimed), 'slot')}, by {listed(users)}")
    if free := list(filter(is_free, slots)):
        largest = max(free, key=lambda slot: (slot.real("Cpus", now, 0.0), slot.real("Memory", now, 0.0)))
        asked = (job.real(f"Request{name}", now, 1.0, largest) for name in ("Cpus", "Memory"))
        left = (largest.real(name, now, 0.0) for name in ("Cpus", "Memory"))
        details.append(
            f"it asks for {_cores_and_memory(*asked)}; the most that is free is {_cores_and_memory(*left)}"
        )
    return Finding("busy", text, details)


def _cores_and_memory(cpus: float, memory_mib: float) -> str:
    return f"{size(cpus, 'core' if cpus == 1 else 'cores')} and {size(memory_mib, 'MB')}"
