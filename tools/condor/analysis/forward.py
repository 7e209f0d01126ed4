"""condor_q -analyze: which slots a job matches."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE, Status
from roost.matching.explain.idle.obstacles import is_free
from roost.matching.explain.similar_jobs import SimilarJobs, alike
from roost.matching.feasibility import emptied, needs_machine
from roost.matching.match import obstacle

from .steps import Steps, definitions, wrapped


class Outcome(IntEnum):
    """How a slot and a job stand to each other, in the order of HTCondor's summary."""

    REJECTED = 0
    REJECTS = 1
    SERVES_OTHERS = 2
    RUNS_YOURS = 3
    AVAILABLE = 4


_SUMMARY = {
    Outcome.REJECTED: "are rejected by your job's requirements",
    Outcome.REJECTS: "reject your job because of their own requirements",
    Outcome.RUNS_YOURS: "match and are already running your jobs",
    Outcome.SERVES_OTHERS: "match but are serving other users",
    Outcome.AVAILABLE: "are able to run your job",
}
_STATES = {
    Status.RUNNING: "running",
    Status.TRANSFERRING_OUTPUT: "running",
    Status.SUSPENDED: "suspended",
    Status.HELD: "held",
    Status.REMOVED: "removed",
    Status.COMPLETED: "completed",
}
_TO_SEE_WHY = (
    "   Job did not match any machines's constraints",
    "   To see why, pick a machine that you think should match and add",
    "     -reverse -machine <name>",
    "   to your query.",
)


class JobAnalysis:
    """The text for one job after another. The slots are gone through once for all jobs that match alike."""

    def __init__(self, slots: Sequence[ClassAd], now: float, better: bool) -> None:
        self._slots, self._now, self._better = slots, now, better
        # What HTCondor calls machines are the slots as configured, each partitionable one whole.
        self._machines = emptied(slots, now)
        self._similar = SimilarJobs(self._machines, now, ("owner", "avoidedmachines"))
        self._outcomes: dict[object, Counter[Outcome]] = {}
        self._steps: dict[object, list[str]] = {}

    def lines(self, job: ClassAd) -> Iterator[str]:
        cluster, proc, status = job[attr.CLUSTER_ID], job[attr.PROC_ID], job.get(attr.JOB_STATUS)
        label, now, kind = f"{cluster:03d}.{proc:03d}:", self._now, self._similar.across_clusters(job)
        if self._better or status == Status.IDLE:
            yield from self._requirements(job, f"{cluster}.{proc:03d}", kind)
        if state := _STATES.get(status):
            yield from ("", f"{label}  Job is {state}.", "")
        if status == Status.HELD:
            yield from (f"Hold reason: {job.string(attr.HOLD_REASON, now, '')}", "")
        if not needs_machine(job):
            yield from (
                "",
                f"{label}  This job runs on the access point, and is not matched with machines.",
                "",
            )
            return
        if matched_at := job.integer("LastMatchTime", now, None) or job.integer(
            attr.JOB_CURRENT_START_DATE, now, None
        ):
            yield from (f"Last successful match: {time.ctime(matched_at)}", "")
        elif status == Status.IDLE:
            yield from ("No successful match recorded.", "")
        if kind not in self._outcomes:
            self._outcomes[kind] = Counter(_outcome(job, slot, now) for slot in self._machines)
        yield from _summary(label, self._outcomes[kind])

    def _requirements(self, job: ClassAd, name: str, kind: object) -> Iterator[str]:
        yield from (f"The Requirements expression for job {name} is", "")
        yield from (*wrapped(Expr.of(job.get("Requirements", True))), "")
        if not self._better:
            return
        reads, slots = job.reads(["Requirements"]), self._slots
        yield from (f"Job {name} defines the following attributes:", "", *definitions(job, reads.own), "")
        if len(slots) == 1:
            yield from (f"{slots[0]['Name']} has the following attributes:", "")
            yield from (*definitions(slots[0], reads.other, "TARGET."), "")
        yield from (f"The Requirements expression for job {name} reduces to these conditions:", "")
        if kind not in self._steps:
            self._steps[kind] = list(Steps(job, slots, self._now).lines("Slots"))
        yield from (*self._steps[kind], "")


def _outcome(job: ClassAd, slot: ClassAd, now: float) -> Outcome:
    if found := obstacle(job, slot, now):
        return Outcome.REJECTED if found.side == "job" else Outcome.REJECTS
    if is_free(slot):
        return Outcome.AVAILABLE
    if "RemoteUser" not in slot:
        return Outcome.REJECTS
    is_yours = slot.string("RemoteUser", now, "").partition("@")[0] == job.get(attr.OWNER)
    return Outcome.RUNS_YOURS if is_yours else Outcome.SERVES_OTHERS


def _summary(label: str, counts: Counter[Outcome]) -> Iterator[str]:
    total = counts.total()
    yield f"{label}  Run analysis summary ignoring user priority.  Of {total} machines,"
    yield from (f"{counts[outcome]:7d} {words}" for outcome, words in _SUMMARY.items())
    if counts[Outcome.REJECTED] == total:
        yield from ("", "WARNING:  Be advised:", "   No machines matched the jobs's constraints")
    elif counts[Outcome.REJECTED] + counts[Outcome.REJECTS] == total:
        yield from ("", "WARNING:  Be advised:", *_TO_SEE_WHY)
    yield ""


def table(jobs: Iterable[ClassAd], slots: Sequence[ClassAd], now: float) -> Iterator[str]:
    """-analyze:summary. It counts slots, and has a row for each group of jobs that match alike."""
    yield f"Analyzing matches for {len(slots)} slots"
    yield "               Autocluster    Matches     Machine     Running     Serving"
    yield " JobId        Members/Idle Requirements Rejects Job  Users Job  Other User Available Owner"
    yield "------------- ------------ ------------ ----------- ----------- ---------- --------- -----"
    for group in alike(jobs, slots, now, also=()):
        job, statuses = group[0], Counter(each.get(attr.JOB_STATUS) for each in group)
        counts = Counter(_outcome(job, slot, now) for slot in slots)
        running = sum(statuses[status] for status in ACTIVE)
        yours = f"{counts[Outcome.RUNS_YOURS]}" + f"/{running}" * bool(running)
        matching = len(slots) - counts[Outcome.REJECTED]
        name, members = f"{job[attr.CLUSTER_ID]}.{job[attr.PROC_ID]}", f"{len(group)}/{statuses[Status.IDLE]}"
        yield (
            f"{name:<13} {members:<12} {matching:12} {counts[Outcome.REJECTS]:11} "
            f"{yours:>11} {counts[Outcome.SERVES_OTHERS]:10} {counts[Outcome.AVAILABLE]:9} "
            f"{job.get(attr.OWNER)}"
        )
