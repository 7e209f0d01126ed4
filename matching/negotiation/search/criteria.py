"""Matching, taken apart into questions about a job and a slot that each read as little as possible.

The tests together say what `match.obstacle` says.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from roost.classads import ClassAd, Expr, is_true, parse

from ...clock import CLOCK_ATTRIBUTES
from ...concurrency_limits import Limits, limits_of
from ...match import JOB_ATTRIBUTES, JOB_CONDITIONS, holds, names_machine, rank
from ...resources import ROUNDING_RULES, STEPS, has_enough, resource_names
from ..settings import NegotiatorSettings
from . import references
from .references import References
from .request_sizes import CARVED, size_of
from .slot_index import SlotIndex

MAX_CACHED = 2_500

_AMOUNT_CLAUSES = {parse(f"TARGET.{name} >= Request{name}"): f"Request{name}" for name in STEPS}

Ask = Callable[[Any, ClassAd, ClassAd, float], Any]
"""From a subject, a job, a slot and the time to an answer that is never None."""


class Criterion:
    def __init__(self, ask: Ask, subject: object, reads: References, resources: set[str]) -> None:
        self.ask = ask
        self.subject = subject
        self.volatile = reads.volatile
        self.reads_clock = reads.opaque or not reads.slot.isdisjoint(CLOCK_ATTRIBUTES)
        self.reads_resources = reads.opaque or not reads.slot.isdisjoint(resources)
        """Then the answer for a partitionable slot may change when a claim on it ends."""
        self.job_names = None if reads.opaque else reads.job
        zone = {"timezone"} if self.reads_clock else set()
        self.slot_names = None if reads.opaque else reads.slot - CLOCK_ATTRIBUTES | zone


class Criteria(NamedTuple):
    conditions: list[Criterion]
    amounts: list[Criterion]
    """Whether a slot has enough cores, memory and disk."""
    size: Criterion
    ranks: list[Criterion]
    """In order of importance. Lower answers are better."""
    limits: Criterion | None
    preference: Criterion
    """1, 0 or -1, as a claimed slot likes the job better than its present one, as well, or less."""


class CriteriaBuilder:
    def __init__(self, index: SlotIndex, policy: NegotiatorSettings) -> None:
        self._index = index
        self._policy = policy
        self._custom: set[str] = set()
        self._resources = {name.lower() for name in STEPS}
        self._questions: dict[object, Criterion] = {}
        self._questionnaires: dict[object, Criteria] = {}
        self.significant = set(JOB_ATTRIBUTES)
        """The job attributes that any question may read. It only grows."""

    def review(self, policy: NegotiatorSettings, custom_resources: set[str]) -> None:
        """Forget the questions so far, because what they read has changed."""
        self._policy = policy
        self._custom = set(custom_resources)
        self._resources |= self._custom | {f"available{name}" for name in self._custom}
        self._questions.clear()
        self._questionnaires.clear()
        self.significant |= {verb + name for verb in ("request", "require") for name in self._custom}
        roots = references.of_names(slot=("Requirements", "Rank", "SlotWeight"))
        for expr in (policy.pre_job_rank, policy.post_job_rank, policy.preemption_requirements):
            roots = roots.union(references.in_slot(expr, None)) if expr else roots
        if policy.preemption_requirements and policy.preemption_rank:
            roots = roots.union(references.in_slot(policy.preemption_rank, None))
        self.significant |= roots.job
        self._closure(roots, ClassAd())

    def criteria(self, job: ClassAd) -> Criteria:
        """Jobs that differ only in plain values get the same one."""
        shape = tuple([(name, type(value) is Expr and value) for name, value in job.attrs.items()])
        if shape not in self._questionnaires:
            if len(self._questionnaires) + len(self._questions) > MAX_CACHED:
                self._questionnaires.clear()
                self._questions.clear()
            self._questionnaires[shape] = self._compose(job)
        return self._questionnaires[shape]

    def _compose(self, job: ClassAd) -> Criteria:
        def question(ask: Ask, subject: object, seed: References) -> Criterion:
            return self._question(ask, subject, self._closure(seed, job))

        limits = references.of_names(job=("ConcurrencyLimits", "ConcurrencyLimitsExpr"))
        return Criteria(
            [question(*test) for test in self._conditions(job)],
            [question(_has_enough, name, references.of_names([f"Request{name}"], [name])) for name in STEPS],
            self._question(size_of, self._policy.uses_slot_weights, self._size_reach(job)),
            [question(*level) for level in self._ranks(job)],
            None if limits.job.isdisjoint(job.attrs) else question(_limits, None, limits),
            question(_preference, None, references.of_names(slot=("Rank", "CurrentRank"))),
        )

    def _question(self, ask: Ask, subject: object, reads: References) -> Criterion:
        key = ask, subject, reads
        if key not in self._questions:
            self._questions[key] = Criterion(*key, self._resources)
        return self._questions[key]

    def _size_reach(self, job: ClassAd) -> References:
        rules = self._closure(references.of_names(slot=ROUNDING_RULES.values()), job)
        either = rules.job | rules.slot  # A slot holds the rules, but they have the job as MY.
        requests = [f"Request{name}" for name in (*STEPS, *self._custom)]
        amounts = self._closure(references.of_names([*requests, *either], ["MachineResources", *either]), job)
        weight = self._closure(references.of_names(slot=["SlotWeight"]), job)
        # A weight reads the amounts of the piece, not those that the slot has left.
        return amounts.union(weight._replace(slot=weight.slot - CARVED))

    def _conditions(self, job: ClassAd) -> list[tuple[Ask, object, References]]:
        tests: list[tuple[Ask, object, References]] = [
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

    def _ranks(self, job: ClassAd) -> list[tuple[Ask, object, References]]:
        levels: list[tuple[Ask, object, References]] = []
        if "FailedMachines" in job:
            levels.append(
                (_is_listed, "FailedMachines", references.of_names(["FailedMachines"], ["Machine"]))
            )
        if before := self._policy.pre_job_rank:
            levels.append((_pool_rank, before, references.in_slot(before, None)))
        if isinstance(job.get("Rank"), Expr):
            levels.append((_job_rank, None, references.of_names(["Rank"])))
        if after := self._policy.post_job_rank:
            levels.append((_pool_rank, after, references.in_slot(after, None)))
        return levels

    def _closure(self, found: References, job: ClassAd) -> References:
        done = References()
        while not done.covers(found):
            fresh_job, fresh_slot = found.job - done.job, found.slot - done.slot
            done = found
            for name in fresh_job:
                if isinstance(expr := job.lookup(name), Expr):
                    found = found.union(references.in_job(expr, job))
            for name in fresh_slot - CLOCK_ATTRIBUTES:
                link = self._index.link(name)
                self.significant |= link.job
                found = found.union(link)
        return found


def number(value: object) -> float:
    """What is no number counts as 0."""
    return float(value) if isinstance(value, int | float) and not math.isnan(value) else 0.0


@lru_cache(maxsize=1024)
def _clauses(condition: Expr) -> list[Expr]:
    return condition.clauses()


def _beyond_amounts(clause: Expr, job: ClassAd) -> Expr | None:
    """What a clause asks that the tests of amounts do not. condor_submit adds some that only repeat them."""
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
