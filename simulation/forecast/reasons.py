"""Why the jobs that are left did not start, or did not complete."""

from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct

from roost.classads import ClassAd
from roost.daemons.schedd.queue.job import Job
from roost.jobs import attributes as attr
from roost.jobs.status import FINAL, Status
from roost.matching.clock import stamp_clock
from roost.matching.explain import Finding, could_run, obstacles
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import JobId, Message

from ..daemons.shell import SimulatedShell
from ..pool import SimulatedPool
from .recorder import JobOutcome

EXAMPLES = 5

_CUT_OFF = "The simulation ended before its turn came."
_DORMANT = "max_materialize or max_idle keeps it back, behind jobs of its cluster that never leave."
_CAPPED = "It fits a free machine, but the negotiator does not give it one."


class Reason(Struct):
    """One explanation, with the number of jobs to which it applies and some of their names."""

    jobs: int
    examples: list[str]
    source: str
    reason: str
    details: list[str]


class Reasons:
    """Asks the simulated daemons why jobs wait. One job is analysed for each group of similar jobs."""

    def __init__(self, pool: SimulatedPool, outcomes: dict[JobId, JobOutcome]) -> None:
        self._pool = pool
        self._outcomes = outcomes
        self._awaited: set[tuple[JobId, str]] = set()

    def latest_awaited_time(self) -> float:
        """The latest time, on the pool's clock, that a job which could then run is waiting for, or 0.

        A job gets one such chance for each kind of wait, since windows and cron times recur for ever.
        """
        slots, moments = self._slots(), list[float]()
        for job, *_ in self._similar_jobs():
            for wait in self._explain(job).waits:
                is_new = (job.id, wait.kind) not in self._awaited
                if wait.until and is_new and could_run(job.ad, slots, self._pool.schedd.time):
                    self._awaited.add((job.id, wait.kind))
                    moments.append(wait.until)
        return max(moments, default=0.0)

    def find(self, unqueued: Sequence[JobOutcome], is_cut_off: bool) -> tuple[list[Reason], list[Reason]]:
        """Return the reasons of the jobs that never started, and of those that never completed."""
        lines: dict[JobId, list[str]] = {}
        slots = self._slots()
        for jobs in self._similar_jobs():
            lines |= dict.fromkeys((job.id for job in jobs), self._why(jobs[0], slots, is_cut_off))
        never_ran: dict[Hashable, Reason] = {}
        unfinished: dict[Hashable, Reason] = {}
        for job_id, job in self._outcomes.items():
            if job.status == "removed":
                _count(unfinished if job.starts else never_ran, job, [f"It was removed: {job.reason}"])
            elif job.status == "left":
                why = lines.get(job_id) or [_CUT_OFF if is_cut_off else _DORMANT]
                _count(unfinished if job.starts else never_ran, job, why)
        for job in unqueued:
            _count(never_ran, job, [job.reason])
        return _commonest_first(never_ran), _commonest_first(unfinished)

    def _similar_jobs(self) -> Iterator[list[Job]]:
        groups: dict[Hashable, list[Job]] = {}
        for job in self._pool.schedd.core.components.queue:
            if job.status not in FINAL and job.id in self._outcomes:
                start_conditions = (
                    job.ad.get(name) for name in (attr.HOLD_REASON, "StartAfter", "DeferralTime", "DependsOn")
                )
                groups.setdefault((job.status, job.offer or job.cluster, *start_conditions), []).append(job)
        return iter(groups.values())

    def _why(self, job: Job, slots: list[ClassAd], is_cut_off: bool) -> list[str]:
        if job.status is Status.HELD:
            return [f"It is held: {job.text(attr.HOLD_REASON)}"]
        if job.run:
            return [f"It was still {job.status.name.lower()} when the simulation ended."]
        explanation = self._explain(job)
        findings = obstacles(job.ad, slots, self._pool.schedd.time)
        if not any(finding.fatal for finding in findings):
            if is_cut_off:
                return [_CUT_OFF]
            waits = [Finding(wait.kind, f"It waits because {wait.text}.") for wait in explanation.waits]
            findings = waits + findings or self._negotiator_limits(job, explanation)
        return [line for finding in findings for line in finding.lines()]

    def _negotiator_limits(self, job: Job, explanation: ask.Explanation) -> list[Finding]:
        question = ask.QueryQueuePosition(explanation.schedd, explanation.request or 0)
        position = self._ask(self._pool.negotiator, job.cluster.owner, question)
        reasons = position.reasons if isinstance(position, ask.QueuePosition) else []
        return [Finding("capped", _CAPPED, [text for _, text in reasons])]

    def _explain(self, job: Job) -> ask.Explanation:
        explanation = self._ask(self._pool.schedd, job.cluster.owner, ask.Explain(job.id))
        return explanation if isinstance(explanation, ask.Explanation) else ask.Explanation({}, True, 0, [])

    def _slots(self) -> list[ClassAd]:
        for node in self._pool.nodes:
            stamp_clock(node.core.node.ad, node.time)
        return [slot.ad.flattened() for node in self._pool.nodes for slot in node.core.node.slots.values()]

    def _ask(self, daemon: SimulatedShell, user: str, request: Message) -> Message | None:
        answers: list[Message | None] = []
        daemon.ask(user, request, answers.append)
        self._pool.virtual_clock.run_until(self._pool.virtual_clock.now)
        return answers[0]


def _count(reasons: dict[Hashable, Reason], job: JobOutcome, lines: list[str]) -> None:
    key = (job.source, *lines)
    reason = reasons.get(key) or reasons.setdefault(key, Reason(0, [], job.source, lines[0], lines[1:]))
    reason.jobs += 1
    if len(reason.examples) < EXAMPLES:
        reason.examples.append(job.name)


def _commonest_first(reasons: dict[Hashable, Reason]) -> list[Reason]:
    return sorted(reasons.values(), key=lambda reason: -reason.jobs)
