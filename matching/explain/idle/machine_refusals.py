"""Machines that meet a job's requirements but refuse it, permanently or for now, usually through START."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice

from roost.base.spelling import nearest
from roost.base.wording import counted, listed
from roost.classads import ClassAd, Expr, nodes
from roost.classads.references import BUILT_IN_NAMES, free_references
from roost.classads.values import MAX_INTEGER

from ...feasibility import Condition, Feasibility
from ..expression_checks import comparisons, is_set_later, unquoted, wrong_calls
from ..findings import Finding
from ..wording import attribute_values, machines_of, moment, request_line, written
from .unmet_requirements import machines_matching_with

MAX_GROUPS = 3
MAX_WINDOWS_SEARCHED = 12
MAX_CANDIDATES = 20
_NOT_SETTABLE = BUILT_IN_NAMES | {
    "owner",
    "user",
    "jobuniverse",
    "imagesize",
    "diskusage",
    "clusterid",
    "procid",
}

Group = tuple[Condition | None, list[ClassAd]]


def permanent_refusals(feasibility: Feasibility) -> list[Finding]:
    """Findings for a job that no slot could ever take, although some meet all its conditions."""
    suitable = filter(feasibility.meets_job_conditions, feasibility.slots)
    return [
        _refusal(feasibility, condition, slots) if condition else _never_open(feasibility, slots)
        for condition, slots in _by_first_failure(feasibility, suitable, feasibility.may_hold)[:MAX_GROUPS]
    ]


def temporary_refusals(feasibility: Feasibility, slots: list[ClassAd]) -> list[Finding]:
    """Findings for the slots that could take the job at another time, the earliest first."""
    groups = _by_first_failure(feasibility, slots, feasibility.holds)[:MAX_WINDOWS_SEARCHED]
    share = MAX_WINDOWS_SEARCHED // max(len(groups), 1)
    waits = [_wait(feasibility, condition, alike, share) for condition, alike in groups if condition]
    return [finding for _, finding in sorted(waits, key=lambda wait: wait[0])[:MAX_GROUPS]]


def _by_first_failure(
    feasibility: Feasibility, slots: Iterable[ClassAd], test: Callable[[Condition, ClassAd], bool]
) -> list[Group]:
    """The slots grouped by the first condition that fails `test`, the largest group first."""
    groups: dict[Condition | None, list[ClassAd]] = {}
    for slot in slots:
        conditions = chain(feasibility.slot_conditions(slot), feasibility.job_conditions)
        groups.setdefault(next((each for each in conditions if not test(each, slot)), None), []).append(slot)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _values(feasibility: Feasibility, condition: Condition, slots: list[ClassAd]) -> list[str]:
    return attribute_values(
        condition.clause, feasibility.job, slots, feasibility.now, of_slot=condition.side == "slot"
    )


def _source(condition: Condition) -> str:
    if condition.side != "slot":
        return "the job's requirements"
    return "START" if condition.name.lower() == "start" else condition.name


def _refusal(feasibility: Feasibility, condition: Condition, slots: list[ClassAd]) -> Finding:
    machines = machines_of(slots)
    verb = "refuses" if len(machines) == 1 else "refuse"
    text = (
        f"{listed(machines)} {verb} it, by this clause of {_source(condition)}: {written(condition.clause)}"
    )
    mistakes = [mistake.text for mistake in wrong_calls(condition.clause, slots[0], feasibility.now)]
    fix = _fix_for(feasibility, condition, slots[0])
    return Finding("refused", text, mistakes + _values(feasibility, condition, slots), fix, fatal=True)


def _fix_for(feasibility: Feasibility, condition: Condition, slot: ClassAd) -> str:
    job, settable = feasibility.job, _settable(condition.clause, slot)
    if mistake := next((each for node in settable for each in unquoted(node, job, slot)), None):
        return mistake.fix
    changes = _changes_that_satisfy(feasibility, slot)
    if changes and (count := machines_matching_with(feasibility, changes)):
        commands = listed((_command(job, name, value) for name, value in changes.items()), len(changes))
        return f"With {commands}, {counted(count, 'machine')} would take it."
    if settable:
        return f"Give the job a value of {listed(node.name for node in settable)} that meets it."
    return "Only a change to that policy would let it in."


def _settable(clause: Expr, slot: ClassAd) -> list[nodes.Reference]:
    """The job's attributes that a slot's clause reads, if they are the job's to choose."""
    read = (node for node in free_references(clause.node) if node.scope != "my")
    return [
        node
        for node in read
        if (node.scope or node.name not in slot)
        and node.key not in _NOT_SETTABLE
        and not is_set_later(node.name)
    ]


def _changes_that_satisfy(feasibility: Feasibility, slot: ClassAd) -> dict[str, object]:
    """For each clause of the slot that refuses the job, an attribute with which it would not."""
    changes: dict[str, object] = {}
    for term in feasibility.slot_conditions(slot):
        trials = (changes | {name: value} for name, value in _candidates(term.clause, slot, feasibility.now))
        for trial in () if feasibility.may_hold(term, slot) else chain([changes], trials):
            if Feasibility(ClassAd(trial, feasibility.job), [slot], feasibility.now).may_hold(term, slot):
                changes = trial
                break
    return changes


def _candidates(clause: Expr, slot: ClassAd, now: float) -> Iterator[tuple[str, object]]:
    settable, compared = _settable(clause, slot), set()
    for _, _, attribute, other in islice(comparisons(clause), MAX_CANDIDATES):
        if any(node.key == attribute.key for node in settable):
            compared.add(attribute.key)
            match Expr(other).evaluate(slot, None, now):
                case bool(truth):
                    yield from ((attribute.name, value) for value in (truth, not truth))
                case int(number) | float(number) if abs(number) < MAX_INTEGER:
                    yield from ((attribute.name, number + step) for step in (0, -1, 1))
                case str(text):
                    yield attribute.name, text
    yield from ((node.name, True) for node in settable if node.key not in compared)


def _command(job: ClassAd, name: str, value: object) -> str:
    if name.lower().startswith("request") and isinstance(value, int | float):
        return request_line(name[len("request") :], value)
    similar = None if name in job else nearest(name, job.keys())
    return f"+{name} = {written(value)}" + f" (the job has {similar})" * bool(similar)


def _never_open(feasibility: Feasibility, slots: list[ClassAd]) -> Finding:
    return Finding(
        "never_open",
        f"It fits {listed(machines_of(slots))}, but no minute of the week meets all the conditions on time.",
        [f"{_source(each)}: {written(each.clause)}" for each in feasibility.timed(slots[0])],
        "ClockMin runs from 0 to 1439 and ClockDay from 0 to 6. Hours across midnight need || and not &&.",
        fatal=True,
    )


def _wait(
    feasibility: Feasibility, condition: Condition, slots: list[ClassAd], max_searches: int
) -> tuple[float, Finding]:
    references, now, machines = feasibility.references(condition), feasibility.now, listed(machines_of(slots))
    details = [f"{_source(condition)}: {written(condition.clause)}", *_values(feasibility, condition, slots)]
    kinds = {
        (feasibility.fingerprint(references, slot), slot.lookup("timezone")): slot for slot in reversed(slots)
    }
    is_timed = condition in feasibility.timed(slots[0])
    openings = [
        (feasibility.opens_at(slot), slot) for slot in list(kinds.values())[:max_searches] if is_timed
    ]
    if known := [(when, slot) for when, slot in openings if when is not None]:
        when, slot = min(known, key=lambda opening: opening[0])
        opens = moment(when, now, slot.string("TimeZone", now, ""))
        return when, Finding(
            "window", f"It fits {machines}, but not at this hour: not until {opens}.", details
        )
    text = f"It fits {machines}, but not {'within a week' if is_timed else 'at present'}, as things stand."
    return float("inf"), Finding("not_now", text, details)
