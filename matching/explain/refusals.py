"""Machines that have what a job asks for and still do not take it: for good, or until something changes."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from ...classads import ClassAd, Expr, nodes
from ...classads.references import free_references
from ..feasibility import Condition, Survey
from .demands import then_matching
from .findings import Finding
from .repairs import comparisons, unquoted, wrong_calls
from .wording import both_sides, counted, listed, machines_of, moment, nearest, written

MOST_GROUPS = 3
MOST_WINDOWS_SEARCHED = 12

Group = tuple[Condition | None, list[ClassAd]]


def refusals_for_good(survey: Survey) -> list[Finding]:
    """For a job that no slot could ever take, although some have all that it asks for."""
    suitable = filter(survey.suits, survey.slots)
    return [
        _refusal(survey, condition, slots) if condition else _never_open(survey, slots)
        for condition, slots in _by_first_failure(survey, suitable, survey.may_hold)[:MOST_GROUPS]
    ]


def refusals_for_now(survey: Survey, slots: list[ClassAd]) -> list[Finding]:
    """For slots that could take the job at another time. The one that opens first comes first."""
    groups = _by_first_failure(survey, slots, survey.holds)[:MOST_WINDOWS_SEARCHED]
    share = MOST_WINDOWS_SEARCHED // max(len(groups), 1)
    waits = [_wait(survey, condition, alike, share) for condition, alike in groups if condition]
    return [finding for _, finding in sorted(waits, key=lambda wait: wait[0])[:MOST_GROUPS]]


def _by_first_failure(
    survey: Survey, slots: Iterable[ClassAd], test: Callable[[Condition, ClassAd], bool]
) -> list[Group]:
    """The largest group first."""
    groups: dict[Condition | None, list[ClassAd]] = {}
    for slot in slots:
        conditions = chain(survey.terms(slot), survey.demands)
        groups.setdefault(next((each for each in conditions if not test(each, slot)), None), []).append(slot)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _values(survey: Survey, condition: Condition, slots: list[ClassAd]) -> list[str]:
    return both_sides(condition.clause, survey.job, slots, survey.now, of_slot=condition.side == "slot")


def _source(condition: Condition) -> str:
    if condition.side != "slot":
        return "the job's requirements"
    return "START" if condition.name.lower() == "start" else condition.name


def _refusal(survey: Survey, condition: Condition, slots: list[ClassAd]) -> Finding:
    machines = machines_of(slots)
    verb = "refuses" if len(machines) == 1 else "refuse"
    text = (
        f"{listed(machines)} {verb} it, by this clause of {_source(condition)}: {written(condition.clause)}"
    )
    mistakes = [mistake.text for mistake in wrong_calls(condition.clause, slots[0], survey.now)]
    fix = next(_remedies(survey, condition.clause, slots[0]), "Only a change to that policy would let it in.")
    return Finding("refused", text, mistakes + _values(survey, condition, slots), fix, fatal=True)


def _remedies(survey: Survey, clause: Expr, slot: ClassAd) -> Iterator[str]:
    """Attributes that the job could be given. Who its owner is, is not the job's to say."""
    job = survey.job
    read = [node for node in free_references(clause.node) if node.scope == "target" or node.name not in slot]
    wanted: list[tuple[str, object]] = [
        (attribute.name, value.value)
        for _, attribute, value in comparisons(clause)
        if attribute in read and isinstance(value, nodes.Literal)
    ]
    for node in read:
        yield from (mistake.fix for mistake in unquoted(node, job, slot))
    for name, value in wanted + [(node.name, True) for node in read if node.name not in job]:
        if name.lower() not in ("owner", "user") and (count := then_matching(survey, {name: value})):
            is_request = name.lower().startswith("request")
            command = f"request_{name[len('request') :].lower()}" if is_request else f"+{name}"
            similar = None if name in job else nearest(name, job.keys(), 0.75)
            instead = f" (the job has {similar})" if similar else ""
            yield f"With {command} = {written(value)}{instead}, {counted(count, 'machine')} would take it."


def _never_open(survey: Survey, slots: list[ClassAd]) -> Finding:
    return Finding(
        "never_open",
        f"There is no minute of the week in which all of this holds on {listed(machines_of(slots))}:",
        [f"{_source(each)}: {written(each.clause)}" for each in survey.timed(slots[0])],
        "ClockMin runs from 0 to 1439 and ClockDay from 0 to 6. Hours across midnight need || and not &&.",
        fatal=True,
    )


def _wait(survey: Survey, condition: Condition, slots: list[ClassAd], most: int) -> tuple[float, Finding]:
    reach, now, machines = survey.reach(condition), survey.now, listed(machines_of(slots))
    details = [f"{_source(condition)}: {written(condition.clause)}", *_values(survey, condition, slots)]
    kinds = {(survey.likeness(reach, slot), slot.lookup("timezone")): slot for slot in reversed(slots)}
    is_timed = condition in survey.timed(slots[0])
    openings = [(survey.opens_at(slot), slot) for slot in list(kinds.values())[:most] if is_timed]
    if known := [(when, slot) for when, slot in openings if when is not None]:
        when, slot = min(known, key=lambda opening: opening[0])
        opens = moment(when, now, slot.string("TimeZone", now, ""))
        return when, Finding(
            "window", f"It fits {machines}, but not at this hour: not until {opens}.", details
        )
    text = f"It fits {machines}, but not {'within a week' if is_timed else 'at present'}, as things stand."
    return float("inf"), Finding("not_now", text, details)
