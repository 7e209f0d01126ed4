"""Matching, split into criteria that each read as few job and slot attributes as possible.

The less a criterion reads, the more jobs and slots share one evaluation of it. A job's conditions and amounts
together give the same result as `match.obstacle`.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from roost.classads import ClassAd, Expr, is_true, parse

from ... import references
from ...clock import CLOCK_ATTRIBUTES
from ...concurrency_limits import Limits, limits_of
from ...match import JOB_ATTRIBUTES, JOB_CONDITIONS, holds, names_machine, rank
from ...references import References
from ...resources import ROUNDING_RULES, STEPS, has_enough, resource_names
from ..settings import NegotiatorSettings
from .request_sizes import STANDARD_RESOURCES, size_of
from .slot_index import SlotIndex

MAX_CACHED = 2_500

_AMOUNT_CLAUSES = {parse(f"TARGET.{name} >= Request{name}"): f"Request{name}" for name in STEPS}

Evaluator = Callable[[Any, ClassAd, ClassAd, float], Any]
"""Computes a criterion from its subject, a job, a slot and the time. The result is never None."""


class Criterion:
    """A function of a job and a slot, such as a clause of Requirements, with the attributes it reads."""

    def __init__(self, evaluate: Evaluator, subject: object, reads: References, resources: set[str]) -> None:
        self.evaluate = evaluate
        self.subject = subject
        self.volatile = reads.volatile
        self.reads_clock = reads.opaque or not reads.slot.isdisjoint(CLOCK_ATTRIBUTES)
        self.reads_resources = reads.opaque or not reads.slot.isdisjoint(resources)
        """If true, the answer for a partitionable slot may change when a claim on it ends."""
        self.job_names = None if reads.opaque else reads.job
        zone = {"timezone"} if self.reads_clock else set()
        self.slot_names = None if reads.opaque else reads.slot - CLOCK_ATTRIBUTES | zone


class Criteria(NamedTuple):
    """All that the negotiator evaluates between one job and a slot."""

    conditions: list[Criterion]
    amounts: list[Criterion]
    """Whether a slot has enough cores, memory and disk."""
    size: Criterion
    ranks: list[Criterion]
    """In order of importance. Lower answers are better."""
    limits: Criterion | None
    preference: Criterion
    """1, 0 or -1 as a claimed slot ranks the job above, equal to or below its current job."""


class CriteriaBuilder:
    """Builds and caches jobs' criteria, and collects the significant attributes."""

    def __init__(self, index: SlotIndex, settings: NegotiatorSettings) -> None:
        self._index = index
        self._settings = settings
        self._custom: set[str] = set()
        self._resources = {name.lower() for name in STEPS}
        self._criterion_cache: dict[object, Criterion] = {}
        self._criteria_cache: dict[object, Criteria] = {}
        self.significant = set(JOB_ATTRIBUTES)
        """The job attributes that any criterion may read. The set only grows."""

    def reset(self, settings: NegotiatorSettings, custom_resources: set[str]) -> None:
        """Drop the cached criteria, because what they read has changed."""
        self._settings = settings
        self._custom = set(custom_resources)
        self._resources |= self._custom | {f"available{name}" for name in self._custom}
        self._criterion_cache.clear()
        self._criteria_cache.clear()
        self.significant |= {verb + name for verb in ("request", "require") for name in self._custom}
        roots = references.of_names(slot=("Requirements", "Rank", "SlotWeight"))
        for expr in (settings.pre_job_rank, settings.post_job_rank, settings.preemption_requirements):
            roots = roots.union(references.in_slot(expr, None)) if expr else roots
        if settings.preemption_requirements and settings.preemption_rank:
            roots = roots.union(references.in_slot(settings.preemption_rank, None))
        self.significant |= roots.job
        self._closure(roots, ClassAd())

    def criteria(self, job: ClassAd) -> Criteria:
        """The job's criteria. Jobs that differ only in literal values share them."""
        shape = tuple([(name, type(value) is Expr and value) for name, value in job.attrs.items()])
        if shape not in self._criteria_cache:
            if len(self._criteria_cache) + len(self._criterion_cache) > MAX_CACHED:
                self._criteria_cache.clear()
                self._criterion_cache.clear()
            self._criteria_cache[shape] = self._compose(job)
        return self._criteria_cache[shape]

    def _compose(self, job: ClassAd) -> Criteria:
        def criterion(evaluate: Evaluator, subject: object, seed: References) -> Criterion:
            return self._criterion(evaluate, subject, self._closure(seed, job))

        limits = references.of_names(job=("ConcurrencyLimits", "ConcurrencyLimitsExpr"))
        return Criteria(
            [criterion(*test) for test in self._conditions(job)],
            [criterion(_has_enough, name, references.of_names([f"Request{name}"], [name])) for name in STEPS],
            self._criterion(size_of, self._settings.uses_slot_weights, self._size_references(job)),
            [criterion(*level) for level in self._ranks(job)],
            None if limits.job.isdisjoint(job.attrs) else criterion(_limits, None, limits),
            criterion(_preference, None, references.of_names(slot=("Rank", "CurrentRank"))),
        )

    def _criterion(self, evaluate: Evaluator, subject: object, reads: References) -> Criterion:
        key = evaluate, subject, reads
        if key not in self._criterion_cache:
            self._criterion_cache[key] = Criterion(*key, self._resources)
        return self._criterion_cache[key]

    def _size_references(self, job: ClassAd) -> References:
        rules = self._closure(references.of_names(slot=ROUNDING_RULES.values()), job)
        either = rules.job | rules.slot  # A slot holds the rules, but they have the job as MY.
        requests = [f"Request{name}" for name in (*STEPS, *self._custom)]
        amounts = self._closure(references.of_names([*requests, *either], ["MachineResources", *either]), job)
        weight = self._closure(references.of_names(slot=["SlotWeight"]), job)
        # SlotWeight reads the new dynamic slot's amounts, not what the parent has left.
        return amounts.union(weight._replace(slot=weight.slot - STANDARD_RESOURCES))

    def _conditions(self, job: ClassAd) -> list[tuple[Evaluator, object, References]]:
        tests: list[tuple[Evaluator, object, References]] = [
            (_accepts, None, references.of_names(slot=["Requirements"]))
        ]
        for name in JOB_CONDITIONS:
            if isinstance(condition := job.get(name), Expr):
                clauses = [_beyond_amounts(clause, job) for clause in _clauses(condition)]
                tests += [(_is_true, clause, references.in_job(clause, job)) for clause in clauses if clause]
            elif condition is not None:
                tests.append((_holds, name, references.of_names([name])))
        if "AvoidedMachines" in job:
            tests.append(
                (_is_unlisted, "AvoidedMachines", references.of_names(["AvoidedMachines"], ["Machine"]))
            )
        for name in sorted(self._custom):
            if f"request{name}" in job:
                reads = references.of_names([f"request{name}", f"require{name}"], [name, "MachineResources"])
                tests.append((_has_enough_custom, name, reads._replace(opaque=f"require{name}" in job)))
        return tests

    def _ranks(self, job: ClassAd) -> list[tuple[Evaluator, object, References]]:
        levels: list[tuple[Evaluator, object, References]] = []
        if "FailedMachines" in job:
            levels.append(
                (_is_listed, "FailedMachines", references.of_names(["FailedMachines"], ["Machine"]))
            )
        if before := self._settings.pre_job_rank:
            levels.append((_pool_rank, before, references.in_slot(before, None)))
        if isinstance(job.get("Rank"), Expr):
            levels.append((_job_rank, None, references.of_names(["Rank"])))
        if after := self._settings.post_job_rank:
            levels.append((_pool_rank, after, references.in_slot(after, None)))
        return levels

    def _closure(self, found: References, job: ClassAd) -> References:
        """Extend `found` with everything that its attributes read, directly or not."""
        done = References()
        while not done.covers(found):
            fresh_job, fresh_slot = found.job - done.job, found.slot - done.slot
            done = found
            for name in fresh_job:
                if isinstance(expr := job.lookup(name), Expr):
                    found = found.union(references.in_job(expr, job))
            for name in fresh_slot - CLOCK_ATTRIBUTES:
                reads = self._index.track(name)
                self.significant |= reads.job
                found = found.union(reads)
        return found


def number(value: object) -> float:
    """The value as a float, or 0 if it is not a number."""
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else 0.0


@lru_cache(maxsize=1024)
def _clauses(condition: Expr) -> list[Expr]:
    return condition.clauses()


def _beyond_amounts(clause: Expr, job: ClassAd) -> Expr | None:
    """The part of a clause that the amount criteria do not cover. condor_submit adds clauses that they do."""
    request = _AMOUNT_CLAUSES.get(clause)
    if request is None or request not in job:
        return clause
    return parse(f"{request} isnt undefined") if isinstance(job[request], Expr) else None


def _is_true(clause: Expr, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return is_true(clause.evaluate(job, slot, now))


def _holds(condition: str, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return holds(job, condition, slot, now)


def _accepts(_: None, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return holds(slot, "Requirements", job, now)


def _is_listed(attribute: str, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return names_machine(job, attribute, slot, now)


def _is_unlisted(attribute: str, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return not names_machine(job, attribute, slot, now)


def _has_enough(resource: str, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return has_enough(job, slot, resource, now)


def _has_enough_custom(resource: str, job: ClassAd, slot: ClassAd, now: float) -> bool:
    return resource not in map(str.lower, resource_names(slot)) or has_enough(job, slot, resource, now)


def _job_rank(_: None, job: ClassAd, slot: ClassAd, now: float) -> float:
    return -rank(job, slot, now)


def _pool_rank(expr: Expr, job: ClassAd, slot: ClassAd, now: float) -> float:
    return -number(expr.evaluate(slot, job, now))


def _preference(_: None, job: ClassAd, slot: ClassAd, now: float) -> int:
    new, present = rank(slot, job, now), slot.real("CurrentRank", now, 0.0)
    return (new > present) - (new < present)


def _limits(_: None, job: ClassAd, slot: ClassAd, now: float) -> Limits:
    return limits_of(job, slot, now)
