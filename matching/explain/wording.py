"""Formatting of sizes, times and attribute values for explanations."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from roost.base.wording import MAX_NAMED, counted
from roost.classads import UNDEFINED, ClassAd, Expr, Value, nodes, unparse
from roost.classads.references import free_references

MAX_TEXT = 200
NOT_DEFINED = "is not defined"
UNITS = {"memory": "MB", "disk": "KB"}
"""What an attribute counts in, by how its name ends."""
TO_SMALLER_UNITS = {"MB": (1024, 1024**2), "KB": (1024,)}
"""The factors down to bytes."""
_LARGER = {"KB": "MB", "MB": "GB", "GB": "TB"}


def machine_of(slot: ClassAd) -> str:
    return str(slot.lookup("machine") or slot.lookup("name") or "a machine with no name")


def machines_of(slots: Iterable[ClassAd]) -> list[str]:
    return list(dict.fromkeys(map(machine_of, slots)))


def written(value: object) -> str:
    """A value or an expression as it would stand in a submit file."""
    return shortened(unparse(value, old=True).strip())


def shortened(text: str) -> str:
    return text if len(text) <= MAX_TEXT else text[: MAX_TEXT - 3] + "..."


def unit_of(attribute: str) -> str:
    return next((unit for ending, unit in UNITS.items() if attribute.lower().endswith(ending)), "")


def size(amount: float, unit: str) -> str:
    """An amount with its unit. A larger unit is used if that is exact, or if the number would be long."""
    while unit in _LARGER and amount >= 1024 and (amount % 1024 == 0 or amount >= 100_000):
        amount, unit = amount / 1024, _LARGER[unit]
    return f"{amount:.1f}".removesuffix(".0") + (unit and f" {unit}")


def request_line(resource: str, amount: float) -> str:
    """The submit command that asks for this much. An amount that would be long is rounded down."""
    unit, whole = unit_of(resource), int(amount)
    while unit in _LARGER and whole >= 1024 and (whole % 1024 == 0 or whole >= 100_000):
        whole, unit = whole // 1024, _LARGER[unit]
    return f"request_{resource.lower()} = {whole} {unit}".rstrip()


def span(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"), (seconds, "s")]
    while len(parts) > 1 and not parts[0][0]:
        del parts[0]
    return " ".join(f"{number} {unit}" for number, unit in parts[:2] if number) or "under 1 s"


def moment(when: float, now: float, zone: str = "") -> str:
    """A time such as "Mon 2027-01-04 17:00 CET, in 3 h 20 min". The default zone is this process's."""
    return f"{_local(when, zone)}, in {span(when - now)}"


def past_moment(when: float, now: float) -> str:
    """A time such as "Mon 2027-01-04 17:00 CET, 3 h 20 min ago"."""
    return f"{_local(when, '')}, {span(now - when)} ago"


def _local(when: float, zone: str) -> str:
    return f"{datetime.fromtimestamp(when).astimezone(ZoneInfo(zone) if zone else None):%a %Y-%m-%d %H:%M %Z}"


def attribute_values(
    clause: Expr, job: ClassAd, slots: Sequence[ClassAd], now: float, of_slot: bool
) -> list[str]:
    """A line with the value of each attribute that the clause reads. `of_slot`: the clause is a slot's."""
    lines = []
    machines = machines_of(slots)
    label = f"{machines[0]}:" if len(machines) == 1 else "machines:"
    for reference in free_references(clause.node):
        name = reference.name
        if _is_the_jobs(reference, job, slots, of_slot):
            lines.append(f"job: {_definition(name, job, slots[0], now)}")
        else:
            lines.append(f"{label} {name} {_spread(name, job, slots, now)}")
    return list(dict.fromkeys(lines))


def _is_the_jobs(reference: nodes.Reference, job: ClassAd, slots: Sequence[ClassAd], of_slot: bool) -> bool:
    if reference.scope:
        return (reference.scope == "target") == of_slot
    return not any(reference.name in slot for slot in slots) if of_slot else reference.name in job


def _definition(name: str, job: ClassAd, slot: ClassAd, now: float) -> str:
    if name not in job:
        return f"{name} {NOT_DEFINED}"
    text, value = written(job[name]), written(job.evaluate(name, now, slot))
    return f"{name} = {text}" + (f", which is {value}" if value != text else "")


def _spread(name: str, job: ClassAd, slots: Sequence[ClassAd], now: float) -> str:
    values = [value for slot in slots if (value := slot.evaluate(name, now, job)) is not UNDEFINED]
    if not values:
        return NOT_DEFINED
    undefined = len(slots) - len(values)
    return _range(name, values) + f" (not defined on {counted(undefined, 'slot')})" * bool(undefined)


def _range(name: str, values: Sequence[Value]) -> str:
    numbers = {value for value in values if isinstance(value, int | float) and not isinstance(value, bool)}
    if len(numbers) > MAX_NAMED:
        return f"is from {written(min(numbers))} to {written(max(numbers))} {unit_of(name)}".rstrip()
    counts = Counter(value if isinstance(value, str | int | float) else Expr.of(value) for value in values)
    texts = [written(value) for value, _ in counts.most_common(MAX_NAMED)]
    others = f" or {len(counts) - MAX_NAMED:,} more" if len(counts) > MAX_NAMED else ""
    return f"= {' or '.join(texts)}{others} {unit_of(name) if numbers else ''}".rstrip()


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].removesuffix(".") + "."
