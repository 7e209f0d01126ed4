"""Whether a job could ever start on these machines.

Each slot is judged as if nothing ran on it. An attribute that changes by itself, such as the time, the load
or KeyboardIdle, may take any value, so the answer is "never" only when waiting cannot help.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, TypeGuard

from roost.classads import ClassAd, Expr, is_true, nodes, parse, spent
from roost.jobs import attributes as attr
from roost.jobs.status import UNIVERSES_WITHOUT_SLOT

from .clock import CLOCK_ATTRIBUTES, stamp_clock
from .match import JOB_CONDITIONS, Obstacle, obstacle
from .references import References, in_job, in_slot, of_names
from .resources import has_enough, resource_names, restored

MAX_UNITS = 30_000_000
"""Evaluation work for one job: some hundreds of operators on each of 10,000 slots, several times over."""
MAX_NESTING = 16
MINUTES_PER_WEEK = 7 * 24 * 60

CHANGING_ATTRIBUTES = frozenset(
    {"loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg", "cpubusytime", "cpuisbusy"}
    | {"keyboardidle", "consoleidle", "state", "activity", "enteredcurrentstate", "enteredcurrentactivity"}
    | {"currentrank", "remoteowner", "remoteuser", "jobstart", "numdynamicslots", "draining", "mycurrenttime"}
)
"""The slot attributes that change with no change to the machine's settings."""


class TooCostly(Exception):
    """The expressions have used up the work that one job may take."""


class Condition(NamedTuple):
    """One test of `obstacle`: a clause of either ad's expression `name`, or the resource `name`."""

    side: Literal["job", "slot", "resource"]
    name: str
    clause: Expr


def needs_machine(job: ClassAd) -> bool:
    return job.get(attr.JOB_UNIVERSE) not in UNIVERSES_WITHOUT_SLOT


def could_run(job: ClassAd, slots: Sequence[ClassAd], now: float, units: int = MAX_UNITS) -> bool:
    """Whether some slot could ever fit the job. Also true with no slots, or after `units` of work."""
    if not needs_machine(job):
        return _could_run_beside_the_schedd(job, now)
    if not slots:
        return True
    feasibility = Feasibility(job, slots, now, units)
    try:
        return any(map(feasibility.fits, slots)) or any(map(feasibility.could_ever_fit, feasibility.slots))
    except TooCostly:
        return True


def _could_run_beside_the_schedd(job: ClassAd, now: float) -> bool:
    """In the local and scheduler universes, only false Requirements refuse. They see only job counts."""
    reads = job.reads(["Requirements"])
    may_change = reads.volatile or any(name.endswith("jobsrunning") for name in reads.other)
    return may_change or job.boolean("Requirements", now, True)


class Feasibility:
    """Tests one job against a pool's slots, and caches the results.

    Its methods take only that pool's slots, and any of them may raise TooCostly.
    """

    def __init__(self, job: ClassAd, slots: Sequence[ClassAd], now: float, units: int = MAX_UNITS) -> None:
        # A machine is avoided only for a while.
        self.job = ClassAd({"AvoidedMachines": ""}, job) if "AvoidedMachines" in job else job
        self.now = now
        self._advertised = slots
        self._limit = spent() + units
        self._references: dict[Condition, References] = {}
        self._definitions: dict[str, list[Expr]] = {}
        self._answers: dict[object, bool] = {}
        self._obstacles: dict[int, Obstacle | None] = {}
        self._slot_conditions: dict[object, list[Condition]] = {}
        self._timed: dict[int, list[Condition]] = {}

    @cached_property
    def slots(self) -> list[ClassAd]:
        """The static and partitionable slots, as they would be with no claims."""
        return emptied(self._advertised, self.now)

    @cached_property
    def job_conditions(self) -> list[Condition]:
        """The clauses of the job's requirements, and a condition for each resource."""
        asked = [clause for name in JOB_CONDITIONS for clause in conditions_of("job", name, self.job)]
        resources = dict.fromkeys(name for names in set(map(resource_names, self.slots)) for name in names)
        return asked + [
            Condition("resource", name, parse(f"TARGET.{name} >= Request{name}")) for name in resources
        ]

    def fits(self, slot: ClassAd) -> bool:
        return self._obstacle(slot) is None

    def meets_job_conditions(self, slot: ClassAd) -> bool:
        """Whether the slot could ever meet all of the job's conditions, whatever its own START says."""
        found = self._obstacle(slot)
        if found is None or found.side == "slot":  # `obstacle` tests the slot's side last.
            return True
        return all(self.may_hold(condition, slot) for condition in self.job_conditions)

    def slot_conditions(self, slot: ClassAd) -> list[Condition]:
        """The clauses of the slot's Requirements and START."""
        shape = tuple(map(slot.lookup, self._policy_names))
        if shape not in self._slot_conditions:
            self._slot_conditions[shape] = conditions_of("slot", "Requirements", slot)
        return self._slot_conditions[shape]

    def holds(self, condition: Condition, slot: ClassAd, now: float | None = None) -> bool:
        self._check_budget()
        side, name, clause = condition
        now = self.now if now is None else now
        if side == "resource":
            return name not in resource_names(slot) or has_enough(self.job, slot, name, now)
        my, target = (self.job, slot) if side == "job" else (slot, self.job)
        return is_true(clause.evaluate(my, target, now))

    def may_hold(self, condition: Condition, slot: ClassAd) -> bool:
        """Whether the condition holds now, or could with other values of the time and CHANGING_ATTRIBUTES."""
        if self.holds(condition, slot):
            return True
        references = self.references(condition)
        if not _may_change(references):
            return False
        key = condition, self.fingerprint(references, slot)
        if key not in self._answers:
            self._answers[key] = self._may_be(True, condition, slot, 0)
        return self._answers[key]

    def could_ever_fit(self, slot: ClassAd) -> bool:
        if self.fits(slot):
            return True
        if not (
            self.meets_job_conditions(slot)
            and all(self.may_hold(term, slot) for term in self.slot_conditions(slot))
        ):
            return False
        weekly = [each for each in self.timed(slot) if _is_weekly(self.references(each))]
        key = tuple((each, self.fingerprint(self.references(each), slot)) for each in weekly)
        if key not in self._answers:
            self._answers[key] = self._holds_in_some_minute(weekly, slot)
        return self._answers[key]

    def timed(self, slot: ClassAd) -> list[Condition]:
        """The conditions of both sides that read the time."""
        terms = self.slot_conditions(slot)
        if id(terms) not in self._timed:
            self._timed[id(terms)] = [
                each for each in self.job_conditions + terms if _reads_time(self.references(each))
            ]
        return self._timed[id(terms)]

    def opens_at(self, slot: ClassAd) -> float | None:
        """The first minute within a week in which all that reads the time holds."""
        timed, later = self.timed(slot), slot.copy()
        for minute in range(1, MINUTES_PER_WEEK + 1) if timed else ():
            moment = (self.now // 60 + minute) * 60
            stamp_clock(later, moment)
            if all(self.holds(condition, later, moment) for condition in timed):
                return moment
        return None

    def references(self, condition: Condition) -> References:
        """Every attribute that the condition may read, with this job and any of the slots."""
        if condition not in self._references:
            is_slots = condition.side == "slot"
            seed = in_slot(condition.clause, None) if is_slots else in_job(condition.clause, self.job)
            self._references[condition] = self._closure(seed)
        return self._references[condition]

    def significant(self) -> frozenset[str]:
        """The job's attributes on which any answer depends."""
        requests = [f"{verb}{each.name}" for each in self.job_conditions for verb in ("Request", "Require")]
        return self._closure(of_names([*JOB_CONDITIONS, *requests], ["Requirements"])).job

    def fingerprint(self, references: References, slot: ClassAd) -> object:
        """A key that is equal for slots with the same lasting values of these attributes."""
        if references.opaque:
            return id(slot)
        return tuple(map(slot.lookup, references.slot - CHANGING_ATTRIBUTES - CLOCK_ATTRIBUTES))

    def _obstacle(self, slot: ClassAd) -> Obstacle | None:
        if id(slot) not in self._obstacles:
            self._check_budget()
            self._obstacles[id(slot)] = obstacle(self.job, slot, self.now)
        return self._obstacles[id(slot)]

    @cached_property
    def _policy_names(self) -> list[str]:
        """The attributes that decide which clauses a slot's Requirements expands to."""
        read = self._closure(of_names(slot=["Requirements"])).slot
        return [name for name in read if name in ("requirements", "start") or self._defined_as(name)]

    def _closure(self, found: References) -> References:
        done = References()
        while not done.covers(found):
            fresh_job, fresh_slot, done = found.job - done.job, found.slot - done.slot, found
            for expr in map(self.job.lookup, fresh_job):
                found = found.union(in_job(expr, self.job)) if isinstance(expr, Expr) else found
            for name in fresh_slot:
                for expr in self._defined_as(name):
                    found = found.union(in_slot(expr, None))
        return found

    def _defined_as(self, name: str) -> list[Expr]:
        if name not in self._definitions:
            values = (slot.lookup(name) for slot in self.slots)
            self._definitions[name] = list({value for value in values if isinstance(value, Expr)})
        return self._definitions[name]

    def _may_be(self, wanted: bool, condition: Condition, slot: ClassAd, depth: int) -> bool:
        def may_be(value: bool, part: nodes.Node | Expr) -> bool:
            clause = part if isinstance(part, Expr) else Expr(part)
            return self._may_be(value, condition._replace(clause=clause), slot, depth + 1)

        self._check_budget()
        my, target = (slot, self.job) if condition.side == "slot" else (self.job, slot)
        current = condition.clause.evaluate(my, target, self.now)
        if not _may_change(self.references(condition)):
            return isinstance(current, int | float) and bool(current) == wanted
        if depth > MAX_NESTING:
            return True
        match nodes.bare(condition.clause.node):
            case nodes.Logical(operator, terms):
                needed = all if (operator == "&&") == wanted else any
                return needed(may_be(wanted, term) for term in terms)
            case nodes.Unary("!", operand):
                return may_be(not wanted, operand)
            case nodes.Conditional(test, then, other) | nodes.Call("ifthenelse", (test, then, other)):
                return any(
                    may_be(outcome, test) and may_be(wanted, branch)
                    for outcome, branch in ((True, then), (False, other))
                )
            case nodes.Reference(name, "" | "my") if name in my and name.lower() not in CHANGING_ATTRIBUTES:
                return may_be(wanted, Expr.of(my[name]))
        return True

    def _holds_in_some_minute(self, conditions: list[Condition], slot: ClassAd) -> bool:
        trial = slot.copy()
        # Hour by hour first, which finds any usual window at once.
        for minute in (minute for first in range(60) for minute in range(first, MINUTES_PER_WEEK, 60)):
            trial["ClockDay"], trial["ClockMin"] = divmod(minute, 24 * 60)
            if all(self.holds(condition, trial) for condition in conditions):
                return True
        return False

    def _check_budget(self) -> None:
        if spent() > self._limit:
            raise TooCostly


def may_come_true(expr: Expr, job: ClassAd, now: float) -> bool:
    """Whether an expression about a job alone is true, or can become so as time passes."""
    try:
        return Feasibility(job, [], now).may_hold(Condition("job", "", expr), ClassAd())
    except TooCostly:
        return True


def conditions_of(side: Literal["job", "slot"], name: str, ad: ClassAd) -> list[Condition]:
    """An attribute's clauses. A clause that only names another expression is replaced by its clauses."""
    seen = {name.lower()}

    def unfold(owner: str) -> Iterator[Condition]:
        value = ad[owner]
        for condition, named in _clauses(side, owner, value if isinstance(value, Expr) else _literal(value)):
            if named and named in ad and named.lower() not in seen and len(seen) < MAX_NESTING:
                seen.add(named.lower())
                if isinstance(ad[named], Expr) or named.lower() == "start":
                    yield from unfold(named)
                    continue
            yield condition

    return list(unfold(name)) if name in ad else []


_literal = lru_cache(maxsize=64, typed=True)(Expr.of)


@lru_cache(maxsize=1024)
def _clauses(side: Literal["job", "slot"], owner: str, expr: Expr) -> list[tuple[Condition, str]]:
    """Each clause, with the attribute of its own ad that is all of it, if there is one."""
    return [
        (Condition(side, owner, clause), node.name if _is_own(node := clause.node) else "")
        for clause in expr.clauses()
    ]


def _is_own(node: nodes.Node) -> TypeGuard[nodes.Reference]:
    return isinstance(node, nodes.Reference) and node.scope != "target"


def _reads_time(references: References) -> bool:
    return references.volatile or not references.slot.isdisjoint(CLOCK_ATTRIBUTES)


def _reads_changing_attributes(references: References) -> bool:
    """Prefixes are ignored, because STARTD_SLOT_ATTRS publishes another slot's State as slot2_State."""
    return any(name.rpartition("_")[2] in CHANGING_ATTRIBUTES for name in references.slot)


def _is_weekly(references: References) -> bool:
    return not references.volatile and not _reads_changing_attributes(references)


@lru_cache(maxsize=1024)
def _may_change(references: References) -> bool:
    return _reads_time(references) or _reads_changing_attributes(references)


def emptied(slots: Iterable[ClassAd], now: float) -> list[ClassAd]:
    """The static and partitionable slots, with their dynamic slots returned and any draining over."""
    by_parent: dict[object, list[ClassAd]] = {}
    for slot in slots:
        is_divided = slot.lookup("partitionableslot") is True or slot.lookup("dynamicslot") is True
        key = (slot.lookup("machine"), slot.lookup("slotid")) if is_divided else id(slot)
        by_parent.setdefault(key, []).append(slot)
    whole = []
    for siblings in by_parent.values():
        parents = [slot for slot in siblings if slot.lookup("dynamicslot") is not True]
        dynamic_slots = [slot for slot in siblings if slot.lookup("dynamicslot") is True]
        whole += [_without_claims(slot, dynamic_slots, now) for slot in parents] if parents else dynamic_slots
    return whole


def _without_claims(slot: ClassAd, dynamic_slots: list[ClassAd], now: float) -> ClassAd:
    whole = restored(slot, dynamic_slots, now) if dynamic_slots else slot
    if not dynamic_slots and slot.lookup("numdynamicslots"):  # A listing of the partitionable slots alone.
        totals = {name: slot.get(f"TotalSlot{name}") for name in resource_names(slot)}
        whole = ClassAd({name: total for name, total in totals.items() if total is not None}, slot)
    if slot.lookup("requirements") is False and "Start" in slot:
        whole = ClassAd({"Requirements": parse("START")}, whole)
    return whole
