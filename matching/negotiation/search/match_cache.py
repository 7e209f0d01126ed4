"""The cache of evaluations between jobs and slots, which lasts from cycle to cycle.

A term is evaluated when its answer is needed, once for each class of slots. A refusal stays cached until the
slot changes class or, for a term that reads the time, until the next tick or minute.
"""

from collections import defaultdict
from typing import Any

from roost.classads import ClassAd, spent

from ...clock import stamp_clock
from ...concurrency_limits import Limits
from ..settings import NegotiatorSettings
from .criteria import CriteriaBuilder, Criterion
from .request_sizes import RequestSize
from .slot_index import IndexedSlot, Partition, SlotClass, SlotIndex, fingerprint, mask_of

EVALUATION_UNITS = 20
"""What an evaluation costs besides its expression, in the units of `classads.spent`."""
COSTLY_UNITS = 5_000
"""One evaluation above this marks its job profile as costly."""


class BudgetExceeded(Exception):
    """A job profile has used up its allowance for this cycle. Its cached answers are kept."""


class Term:
    """A criterion with the job values that it reads, and its answers. All jobs with those values share it."""

    __slots__ = ("answers", "criterion", "job", "key", "partition", "refused", "users")

    def __init__(self, key: object, criterion: Criterion, job: ClassAd, partition: Partition) -> None:
        self.key = key
        self.criterion = criterion
        self.job = job
        self.partition = partition
        self.answers: dict[SlotClass, Any] = {}
        self.refused = 0
        self.users: set[JobProfile] = set()


class JobProfile:
    """A job ad with its terms and what is known of which slots fit. Requests with equal ads share one."""

    def __init__(self, job: ClassAd, identity: object) -> None:
        self.job = job
        self.identity = identity
        self.requests = 0
        self.terms: list[Term] = []
        """Every term of the profile. Empty until `MatchCache.bind`."""
        self.tests: list[Term] = []
        """The terms that must all be true for a slot to fit."""
        self.conditions: list[Term] = []
        """The tests without those of amounts, for a slot that is known to have the job's size."""
        self.size: Term | None = None
        self.ranks: list[Term] = []
        self.limits: Term | None = None
        self.preference: Term | None = None
        self.refused = 0
        """Slots that are known not to fit now."""
        self.incompatible = 0
        """The refused slots whose reason is not their free resources."""
        self.too_small = 0
        """Slots that are known not to fit even with no claims on them."""
        self.usable = 0
        """Slots that are known to fit once they have no claims."""
        self.allowance = 0
        """The evaluation units that the profile may still be charged in this cycle."""
        self.overran = False
        """True if the profile's last attempt ran out of allowance."""
        self.costly = False
        self.backlog_due = False
        """True if the profile is slow, and the pool has changed since its last complete attempt."""
        self.last_admitted_cycle = 0

    @property
    def slow(self) -> bool:
        """Whether the profile is served only in backlog cycles."""
        return self.overran or self.costly

    def answer(self, term: Term, slot: IndexedSlot, now: float) -> Any:
        """The term's value for the slot, evaluated at most once for the slot's class."""
        if term.partition.outdated:
            term.partition.settle()
        slot_class = slot.classes[term.partition]
        answer = term.answers.get(slot_class)
        if answer is None:
            answer, units = _evaluate(term, slot, now)
            term.answers[slot_class] = answer
            self.charge(units, productive=True)
        return answer

    def limits_on(self, slot: IndexedSlot, now: float) -> Limits:
        return self.answer(self.limits, slot, now) if self.limits else {}

    def fixed_limits(self) -> Limits:
        """The job's concurrency limits if they are known and do not depend on the slot, or else none."""
        term = self.limits
        if term is None or term.partition.names != frozenset() or not term.answers:
            return {}
        limits: Limits = next(iter(term.answers.values()))
        return limits

    def size_on(self, slot: IndexedSlot, now: float) -> RequestSize | None:
        """What the job takes of the slot, if it is plain that the slot has that much."""
        size: RequestSize | None = self.answer(self.size, slot, now) if self.size else None
        return size if size and size.is_within(slot.ad) else None

    def fits(self, slot: IndexedSlot, now: float) -> bool:
        return self.passes(self.conditions if self.size_on(slot, now) else self.tests, slot, now)

    def passes(self, tests: list[Term], slot: IndexedSlot, now: float) -> bool:
        """Whether the slot passes the tests. A failure adds the slot's whole class to `refused`."""
        classes = slot.classes
        for term in tests:
            if term.partition.outdated:
                term.partition.settle()
            slot_class = classes[term.partition]
            answer = term.answers.get(slot_class)
            if answer:
                continue
            units = 0
            is_alone = slot_class.size == 1  # A class of one needs only its bit in `refused`.
            if answer is None and not (is_alone and term.refused & slot.bit):
                answer, units = _evaluate(term, slot, now)
                if answer or not is_alone:
                    term.answers[slot_class] = answer
            if answer:
                self.charge(units, productive=True)
                continue
            term.refused |= slot_class.mask
            self.refused |= term.refused
            if not term.criterion.reads_resources:
                self.incompatible |= term.refused
            self.charge(units, productive=False)
            return False
        return True

    def split(self, term: Term, mask: int, index: SlotIndex, now: float) -> dict[Any, int]:
        """The slots of a mask, by the term's answer for them."""
        parts: dict[Any, int] = {}
        while mask:
            slot = index.any_of(mask)
            answer = self.answer(term, slot, now)
            part = mask & slot.classes[term.partition].mask
            mask ^= part
            parts[answer] = parts[answer] | part if answer in parts else part
        return parts

    def charge(self, units: int, productive: bool) -> None:
        """Charge work to the allowance, or raise BudgetExceeded. Productive work is free unless costly."""
        if units > COSTLY_UNITS:
            self.costly = True
        elif productive or not units:
            return
        self.allowance -= units
        if self.allowance < 0:
            raise BudgetExceeded


def _evaluate(term: Term, slot: IndexedSlot, now: float) -> tuple[Any, int]:
    criterion, before = term.criterion, spent()
    if criterion.reads_clock:
        stamp_clock(slot.ad, now)
    return criterion.evaluate(criterion.subject, term.job, slot.ad, now), spent() - before + EVALUATION_UNITS


def _may_preempt(term: Term) -> bool:
    return bool(term.answers) and next(iter(term.users)).preference is term


class MatchCache:
    """Owns the job profiles and their terms, and invalidates answers when slots or the time change."""

    def __init__(self, index: SlotIndex, settings: NegotiatorSettings) -> None:
        self.index = index
        self.criteria_builder = CriteriaBuilder(index, settings)
        self.profiles: dict[object, JobProfile] = {}
        self._bound: set[JobProfile] = set()
        self._terms: dict[object, Term] = {}
        self._terms_of: defaultdict[Partition, set[Term]] = defaultdict(set)
        self._timed: set[Term] = set()
        self._minute = 0.0
        index.track("timezone")

    def acquire(self, job: ClassAd) -> JobProfile:
        key = *job.attrs, *fingerprint(job, job.attrs)
        profile = self.profiles.get(key) or self.profiles.setdefault(key, JobProfile(job, key))
        profile.requests += 1
        return profile

    def release(self, profile: JobProfile) -> None:
        profile.requests -= 1
        if not profile.requests:
            del self.profiles[profile.identity]
            self._unbind(profile)

    def reset(self, settings: NegotiatorSettings, custom_resources: set[str]) -> None:
        """Drop every term, because the settings have changed or slots read more attributes."""
        for profile in self.profiles.values():
            self._unbind(profile)
        self.criteria_builder.reset(settings, custom_resources)
        self.index.references_grew = False

    def bind(self, profile: JobProfile) -> None:
        """Give a profile its terms. This waits until a cycle first needs the profile."""
        grew = self.index.references_grew  # An attribute that nothing read before changes no earlier term.
        criteria = self.criteria_builder.criteria(profile.job)
        self.index.references_grew = grew
        self._bound.add(profile)
        # A test with few classes rules out many slots at a time.
        tests = [self._term(criterion, profile) for criterion in (*criteria.conditions, *criteria.amounts)]
        profile.tests = sorted(tests, key=lambda term: len(term.partition.classes))
        profile.conditions = [term for term in profile.tests if term.criterion not in criteria.amounts]
        profile.size = self._term(criteria.size, profile)
        profile.ranks = [self._term(criterion, profile) for criterion in criteria.ranks]
        profile.limits = self._term(criteria.limits, profile) if criteria.limits else None
        profile.preference = self._term(criteria.preference, profile)

    def refresh(self, changed: int) -> None:
        """Invalidate answers about changed slots. `changed` has those whose ads or claims have changed."""
        for partition in self.index.partitions.values():
            partition.settle()
            if partition.moved:
                self._invalidate_moved(partition, mask_of(partition.moved))
                partition.moved.clear()
        if changed:
            for profile in self._bound:
                if profile.too_small or profile.usable:
                    profile.too_small &= ~changed
                    profile.usable &= ~changed
        self.index.drop_unused()

    def expire(self, now: float, tick: bool, free: int) -> None:
        """Invalidate answers that depend on the time, unless a slow profile is midway through the pool."""
        is_new_minute, self._minute = now // 60 != self._minute, now // 60
        for term in self._timed if tick or is_new_minute else ():
            is_due = tick if term.criterion.volatile else is_new_minute
            if is_due and not all(user.overran and free & ~user.refused for user in term.users):
                term.answers.clear()
                self._clear_refusals(term, term.refused)
                for profile in term.users:
                    profile.too_small = profile.usable = 0

    def awaits(self) -> tuple[bool, bool]:
        """Whether the next tick, and whether the next minute, may let a job start."""
        pending = [term.criterion for term in self._timed if term.refused or _may_preempt(term)]
        return any(criterion.volatile for criterion in pending), any(
            criterion.reads_clock for criterion in pending
        )

    def _invalidate_moved(self, partition: Partition, moved: int) -> None:
        terms = self._terms_of.get(partition, ())
        for term in terms:
            if term.refused & moved:
                self._clear_refusals(term, moved)
        if len(partition.classes) > 2 * len(self.index) + 256:
            partition.classes = {
                key: slot_class for key, slot_class in partition.classes.items() if slot_class.size
            }
            for term in terms:
                term.answers = {
                    slot_class: answer for slot_class, answer in term.answers.items() if slot_class.size
                }

    def _clear_refusals(self, term: Term, mask: int) -> None:
        rest = ~mask
        term.refused &= rest
        for profile in term.users:
            profile.refused &= rest
            if not term.criterion.reads_resources:
                profile.incompatible &= rest

    def _term(self, criterion: Criterion, profile: JobProfile) -> Term:
        job = profile.job
        key = criterion, profile if criterion.job_names is None else fingerprint(job, criterion.job_names)
        term = self._terms.get(key)
        if term is None:
            term = self._terms[key] = Term(key, criterion, job, self.index.partition(criterion.slot_names))
            term.partition.users += 1
            self._terms_of[term.partition].add(term)
            if criterion.volatile or criterion.reads_clock:
                self._timed.add(term)
        if profile not in term.users:
            term.users.add(profile)
            profile.terms.append(term)
        return term

    def _unbind(self, profile: JobProfile) -> None:
        for term in profile.terms:
            term.users.remove(profile)
            if not term.users:
                del self._terms[term.key]
                self._timed.discard(term)
                self._terms_of[term.partition].remove(term)
                term.partition.users -= 1
                if not term.partition.users:
                    del self._terms_of[term.partition]
        self._bound.discard(profile)
        profile.terms = []
        profile.refused = profile.incompatible = profile.too_small = profile.usable = 0
