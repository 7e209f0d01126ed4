"""What is known of jobs and slots, so that nothing is evaluated twice.

A term is a question together with the job values that it reads, and all jobs with those values share it.
It is evaluated when an answer is needed, once for each class of slots. A refusal stands until the slot
changes class or, for a term that reads the time, until the next tick or minute.
"""

from collections import defaultdict
from typing import Any

from roost.classads import ClassAd, spent

from ...clock import stamp_clock
from ...concurrency_limits import Limits
from ..settings import NegotiatorSettings
from .criteria import CriteriaBuilder, Criterion
from .request_sizes import RequestSize
from .slot_index import IndexedSlot, Partition, SlotClass, SlotIndex, fingerprint

EVALUATION_UNITS = 20
"""What an evaluation costs besides its expression, in the units of `classads.spent`."""
COSTLY_UNITS = 5_000


class BudgetExceeded(Exception):
    """A profile has used up its allowance. What it has learnt is kept."""


class Term:
    __slots__ = ("answers", "job", "key", "partition", "question", "refused", "users")

    def __init__(self, key: object, question: Criterion, job: ClassAd, partition: Partition) -> None:
        self.key = key
        self.question = question
        self.job = job
        self.partition = partition
        self.answers: dict[SlotClass, Any] = {}
        self.refused = 0
        self.users: set[JobProfile] = set()


class JobProfile:
    """A job ad as matching sees it. Requests with equal ads share one."""

    def __init__(self, job: ClassAd, identity: object) -> None:
        self.job = job
        self.identity = identity
        self.requests = 0
        self.terms: list[Term] = []
        """Empty until the profile is first needed."""
        self.tests: list[Term] = []
        self.conditions: list[Term] = []
        """The tests that are left for a slot that covers the job's size."""
        self.size: Term | None = None
        self.ranks: list[Term] = []
        self.limits: Term | None = None
        self.preference: Term | None = None
        self.refused = 0
        """Slots that are known not to fit as they stand."""
        self.barred = 0
        """Those that refuse for a reason other than their resources."""
        self.cramped = 0
        """Slots that are known not to fit even with no claims on them."""
        self.suited = 0
        """Slots that are known to fit then."""
        self.allowance = 0
        """Units that evaluations may still waste in this cycle."""
        self.overran = False
        """Its last turn ended early."""
        self.costly = False
        self.owed = False
        """It is slow, and something has happened since its last full turn."""
        self.last_turn = 0

    @property
    def slow(self) -> bool:
        """Whether it is served only in cycles of the backlog."""
        return self.overran or self.costly

    def answer(self, term: Term, slot: IndexedSlot, now: float) -> Any:
        if term.partition.outdated:
            term.partition.settle()
        home = slot.classes[term.partition]
        answer = term.answers.get(home)
        if answer is None:
            answer, units = _evaluate(term, slot, now)
            term.answers[home] = answer
            self.waste(units, fruitful=True)
        return answer

    def limits_on(self, slot: IndexedSlot, now: float) -> Limits:
        return self.answer(self.limits, slot, now) if self.limits else {}

    def fixed_limits(self) -> Limits:
        """The limits, if they are known and the same on any slot. Otherwise none."""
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
        """If not, `refused` has gained the slot, and all others that fail in the same way."""
        classes = slot.classes
        for term in tests:
            if term.partition.outdated:
                term.partition.settle()
            home = classes[term.partition]
            answer = term.answers.get(home)
            if answer:
                continue
            units = 0
            is_alone = home.mask == slot.bit  # Then a bit in `refused` is record enough.
            if answer is None and not (is_alone and term.refused & slot.bit):
                answer, units = _evaluate(term, slot, now)
                if answer or not is_alone:
                    term.answers[home] = answer
            if answer:
                self.waste(units, fruitful=True)
                continue
            term.refused |= home.mask
            self.refused |= term.refused
            if not term.question.reads_resources:
                self.barred |= term.refused
            self.waste(units, fruitful=False)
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

    def waste(self, units: int, fruitful: bool) -> None:
        """Work that leads to a match is free unless it is costly."""
        if units > COSTLY_UNITS:
            self.costly = True
        elif fruitful or not units:
            return
        self.allowance -= units
        if self.allowance < 0:
            raise BudgetExceeded


def _evaluate(term: Term, slot: IndexedSlot, now: float) -> tuple[Any, int]:
    question, before = term.question, spent()
    if question.reads_clock:
        stamp_clock(slot.ad, now)
    return question.ask(question.subject, term.job, slot.ad, now), spent() - before + EVALUATION_UNITS


def _may_preempt(term: Term) -> bool:
    return bool(term.answers) and next(iter(term.users)).preference is term


class MatchCache:
    def __init__(self, index: SlotIndex, policy: NegotiatorSettings) -> None:
        self.index = index
        self.questioner = CriteriaBuilder(index, policy)
        self.profiles: dict[object, JobProfile] = {}
        self._terms: dict[object, Term] = {}
        self._terms_of: defaultdict[Partition, set[Term]] = defaultdict(set)
        self._timed: set[Term] = set()
        self._minute = 0.0
        index.link("timezone")

    def enter(self, job: ClassAd) -> JobProfile:
        key = *job.attrs, *fingerprint(job, job.attrs)
        profile = self.profiles.get(key) or self.profiles.setdefault(key, JobProfile(job, key))
        profile.requests += 1
        return profile

    def leave(self, profile: JobProfile) -> None:
        profile.requests -= 1
        if not profile.requests:
            del self.profiles[profile.identity]
            self._unbind(profile)

    def review(self, policy: NegotiatorSettings, custom_resources: set[str]) -> None:
        """Start afresh, with new settings or with slots that read more."""
        for profile in self.profiles.values():
            self._unbind(profile)
        self.questioner.review(policy, custom_resources)
        self.index.links_grew = False

    def bind(self, profile: JobProfile) -> None:
        grew = self.index.links_grew  # An attribute that nothing read before changes no earlier term.
        asked = self.questioner.criteria(profile.job)
        self.index.links_grew = grew
        # A test with few classes rules out many slots at a time.
        tests = [self._term(question, profile) for question in (*asked.conditions, *asked.amounts)]
        profile.tests = sorted(tests, key=lambda term: len(term.partition.classes))
        profile.conditions = [term for term in profile.tests if term.question not in asked.amounts]
        profile.size = self._term(asked.size, profile)
        profile.ranks = [self._term(question, profile) for question in asked.ranks]
        profile.limits = self._term(asked.limits, profile) if asked.limits else None
        profile.preference = self._term(asked.preference, profile)

    def refresh(self, changed: int) -> None:
        """Forget what may no longer hold of slots. `changed` has those whose ads or claims have changed."""
        for partition in self.index.partitions.values():
            partition.settle()
            if moved := partition.moved:
                partition.moved = 0
                self._revise(partition, moved)
        if changed:
            for profile in self.profiles.values():
                if profile.cramped or profile.suited:
                    profile.cramped &= ~changed
                    profile.suited &= ~changed
        self.index.drop_unused()

    def expire(self, now: float, tick: bool, free: int) -> None:
        """Forget what depends on the time, unless a slow profile is midway through the pool."""
        is_new_minute, self._minute = now // 60 != self._minute, now // 60
        for term in self._timed if tick or is_new_minute else ():
            is_due = tick if term.question.volatile else is_new_minute
            if is_due and not all(user.overran and free & ~user.refused for user in term.users):
                term.answers.clear()
                self._pardon(term, term.refused)
                for profile in term.users:
                    profile.cramped = profile.suited = 0

    def awaits(self) -> tuple[bool, bool]:
        """Whether the next tick, and whether the next minute, may let a job start."""
        pending = [term.question for term in self._timed if term.refused or _may_preempt(term)]
        return any(question.volatile for question in pending), any(
            question.reads_clock for question in pending
        )

    def _revise(self, partition: Partition, moved: int) -> None:
        terms = self._terms_of.get(partition, ())
        for term in terms:
            if term.refused & moved:
                self._pardon(term, moved)
        if len(partition.classes) > 2 * len(self.index) + 256:
            partition.classes = {key: home for key, home in partition.classes.items() if home.mask}
            for term in terms:
                term.answers = {home: answer for home, answer in term.answers.items() if home.mask}

    def _pardon(self, term: Term, mask: int) -> None:
        rest = ~mask
        term.refused &= rest
        for profile in term.users:
            profile.refused &= rest
            if not term.question.reads_resources:
                profile.barred &= rest

    def _term(self, question: Criterion, profile: JobProfile) -> Term:
        job = profile.job
        key = question, profile if question.job_names is None else fingerprint(job, question.job_names)
        term = self._terms.get(key)
        if term is None:
            term = self._terms[key] = Term(key, question, job, self.index.partition(question.slot_names))
            term.partition.users += 1
            self._terms_of[term.partition].add(term)
            if question.volatile or question.reads_clock:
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
        profile.terms = []
        profile.refused = profile.barred = profile.cramped = profile.suited = 0
