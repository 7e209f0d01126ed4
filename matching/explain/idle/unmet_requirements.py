"""What a job asks that no machine has: one clause, one request, or several that no machine meets together."""

import math
from functools import reduce
from itertools import combinations, islice
from operator import and_

from roost.base.spelling import nearest
from roost.base.wording import counted, listed
from roost.classads import ERROR, ClassAd, Expr, nodes
from roost.classads.references import free_references
from roost.jobs.provenance import may_lack_unit

from ...feasibility import Condition, Feasibility
from ...resources import device_list, requested, resource_names
from ..expression_checks import is_set_later
from ..findings import Finding
from ..wording import (
    NOT_DEFINED,
    TO_SMALLER_UNITS,
    attribute_values,
    machine_of,
    machines_of,
    request_line,
    size,
    unit_of,
    written,
)
from .clause_repairs import ClauseRepairer
from .origins import POOL, Origin, origin_of

MAX_FINDINGS = 5
MAX_SETS_TRIED = 50_000
_CHANGE_IT = "Change that clause, or leave it out."


def unmet_requirements(feasibility: Feasibility) -> list[Finding]:
    """The job's conditions that no slot meets, alone or together. Empty if some slot meets them all."""
    if any(map(feasibility.meets_job_conditions, feasibility.slots)):
        return []
    masks = {condition: _mask(feasibility, condition) for condition in feasibility.job_conditions}
    impossible = {_resource_of(each, feasibility) or each: each for each, mask in masks.items() if not mask}
    if not impossible:
        return [_conflict(feasibility, _smallest_conflict(masks), masks)]
    repairer = ClauseRepairer(feasibility)
    return [
        _too_large(feasibility, subject)
        if isinstance(subject, str)
        else _impossible(feasibility, condition, repairer)
        for subject, condition in islice(impossible.items(), MAX_FINDINGS)
    ]


def machines_matching_with(feasibility: Feasibility, changes: dict[str, object]) -> int:
    """How many machines could take the job if it had these attributes."""
    changed = Feasibility(ClassAd(changes, feasibility.job), feasibility.slots, feasibility.now)
    return len(machines_of(filter(changed.could_ever_fit, changed.slots)))


def _largest_that_runs(feasibility: Feasibility, resource: str) -> str:
    """Advice such as "request_cpus = 4 fits 2 machines". Empty if asking for less would not help."""

    def available(slot: ClassAd) -> int:
        return slot.integer(resource, feasibility.now, 0)

    request = f"Request{resource}"
    minimal = Feasibility(ClassAd({request: 1}, feasibility.job), feasibility.slots, feasibility.now)
    fitting = filter(minimal.could_ever_fit, sorted(minimal.slots, key=available, reverse=True))
    if not (maximum := available(next(fitting, ClassAd()))):
        return ""
    largest = Feasibility(
        feasibility.job, [slot for slot in feasibility.slots if available(slot) >= maximum], feasibility.now
    )
    count = machines_matching_with(largest, {request: maximum})
    return f"{request_line(resource, maximum)} fits {counted(count, 'machine')}" if count else ""


def _mask(feasibility: Feasibility, condition: Condition) -> int:
    """A bit for each slot that could meet the condition."""
    return int(
        "".join(["01"[feasibility.may_hold(condition, slot)] for slot in reversed(feasibility.slots)]), 2
    )


def _resource_of(condition: Condition, feasibility: Feasibility) -> str:
    """The resource whose request is all that a condition tests, as in the clauses that submit adds."""
    match condition.clause.node:
        case nodes.Binary(">=", nodes.Reference(name, "target"), nodes.Reference(request)):
            return name if request.lower() == f"request{name.lower()}" and request in feasibility.job else ""
        case nodes.Binary(">=", nodes.Call("countmatches"), nodes.Reference(request)):
            return request[len("Request") :] if request.lower().startswith("request") else ""
    return ""


def _too_large(feasibility: Feasibility, resource: str) -> Finding:
    job, now, command, unit = (
        feasibility.job,
        feasibility.now,
        f"request_{resource.lower()}",
        unit_of(resource),
    )
    largest = max(feasibility.slots, key=lambda slot: slot.real(resource, now, 0.0))
    maximum, asked = largest.real(resource, now, 0.0), requested(job, largest, resource, now)
    if math.isinf(asked) or job.real(f"Request{resource}", now, None, largest) is None:
        return _bad_request(command, job.get(f"Request{resource}"), "2 GB" if unit else "1")
    noun = {"cpus": "cores", "gpus": "GPU" if asked == 1 else "GPUs"}.get(resource.lower(), resource)
    wanted = f"{size(asked, unit)} of {resource.lower()}" if unit else f"{size(asked, '')} {noun}"
    if asked <= maximum:
        return _no_such_device(feasibility, resource, wanted)
    if not maximum:
        fix = f"Leave out {command}, or use a pool that has some."
        offered = {
            name for slot in feasibility.slots for name in resource_names(slot) if slot.real(name, now, 0.0)
        }
        if meant_resource := nearest(resource, offered - {resource}):
            fix = f"You may mean request_{meant_resource.lower()}"
        details = [f"machines offer: {listed(sorted(offered), 8)}"]
        return Finding("too_large", f"It asks for {wanted}, and no machine has any.", details, fix, True)
    text = f"It asks for {wanted}, and the most on offer is {size(maximum, unit)}, on {machine_of(largest)}."
    fix = f"Ask for less: {_largest_that_runs(feasibility, resource) or request_line(resource, maximum)}."
    if resource == "Disk" and job.integer("DiskUsage", now, 0) > maximum:
        fix = "Its program and inputs alone take more than that. Send less."
    elif asked > 1024 and may_lack_unit(job, resource) and (meant := _in_smaller_unit(asked, unit, maximum)):
        fix += f" With no unit it counts {unit}. You may mean {request_line(resource, meant)}"
        return Finding("wrong_unit", text, fix=fix, fatal=True)
    return Finding("too_large", text, fix=fix, fatal=True)


def _bad_request(command: str, request: object, example: str) -> Finding:
    text = f"{command} = {written(request)} is not a number."
    fix = f"Write a number{' with no quotes' * isinstance(request, str)}, as in {command} = {example}"
    if later := next(
        (each for each in free_references(Expr.of(request).node) if is_set_later(each.name)), None
    ):
        text += f" The job has no {later.name} until it has run."
        fix = f"Give it a value for the first run, as in ({later.name} ?: 1024)"
    return Finding("bad_request", text, fix=fix, fatal=True)


def _in_smaller_unit(asked: float, unit: str, maximum: float) -> int:
    return next(
        (math.ceil(asked / factor) for factor in TO_SMALLER_UNITS[unit] if asked / factor <= maximum), 0
    )


def _no_such_device(feasibility: Feasibility, resource: str, wanted: str) -> Finding:
    test = Expr.of(feasibility.job.get(f"Require{resource}"))
    devices = (
        (slot, Expr(device).evaluate(slot, None, feasibility.now))
        for slot in feasibility.slots
        for device in device_list(slot, resource)
    )
    ads = [ClassAd({"Machine": machine_of(slot)}, ad) for slot, ad in devices if isinstance(ad, ClassAd)]
    return Finding(
        "too_large",
        f"It asks for {wanted} where {written(test)}, and no machine has that.",
        attribute_values(test, ClassAd(), ads, feasibility.now, of_slot=False) if ads else (),
        f"Loosen require_{resource.lower()}, or the commands that it is made from.",
        fatal=True,
    )


def _impossible(feasibility: Feasibility, condition: Condition, repairer: ClauseRepairer) -> Finding:
    job, clause, now = feasibility.job, condition.clause, feasibility.now
    values = attribute_values(clause, job, feasibility.slots, now, of_slot=False)
    origin = origin_of(condition, job)
    if origin and condition.name == "QueueRequirements":
        text = (
            f"Its queue, {job.get('BatchQueue')}, runs jobs only where {written(clause)}, which is nowhere."
        )
        return Finding("queue_machines", text, values, origin.fix, True)
    if origin:
        return _unmet_added_clause(feasibility, clause, origin, values)
    is_error = clause.evaluate(job, feasibility.slots[0], now) is ERROR
    lead = "This requirement is an error" if is_error else "No machine meets this requirement"
    text = f"{lead}: {written(clause)}"
    repaired, mistakes = repairer.repair(clause)
    if not mistakes:
        return Finding("no_match", text, values, _CHANGE_IT, fatal=True)
    values += attribute_values(repaired, job, feasibility.slots, now, of_slot=False)
    details = [mistake.text for mistake in mistakes]
    details += [line for line in dict.fromkeys(values) if not line.endswith(NOT_DEFINED)]
    fix = next((mistake.fix for mistake in mistakes if mistake.fix), _CHANGE_IT)
    if repaired != clause and (effect := _repair_effect(feasibility, condition, repaired)):
        fix = f"Write {written(repaired)}{effect}"
    elif repaired != clause:
        details.append(f"No machine would meet {written(repaired)} either.")
    return Finding(mistakes[0].kind, text, details, fix, fatal=True)


def _unmet_added_clause(feasibility: Feasibility, clause: Expr, origin: Origin, values: list[str]) -> Finding:
    fix = origin.fix
    match clause.node:
        case nodes.Binary("==", nodes.Reference("Arch" | "OpSys" as name, "target")) if origin != POOL:
            fix += f" Add requirements = TARGET.{name} == {written(feasibility.slots[0].get(name))}"
    text = f"No machine meets this requirement ({origin.who}): {written(clause)}"
    return Finding("no_match", text, values, fix, fatal=True)


def _repair_effect(feasibility: Feasibility, condition: Condition, repaired: Expr) -> str:
    """How many machines the repaired clause would match, as the end of a sentence. Empty if none."""
    terms = (each for each in feasibility.job_conditions if each.side == "job")
    clauses = tuple(
        nodes.Parentheses((repaired if each == condition else each.clause).node) for each in terms
    )
    whole = Expr(nodes.Logical("&&", (*clauses, nodes.Literal(True))))
    matching, total = (
        machines_matching_with(feasibility, {"Requirements": whole}),
        len(machines_of(feasibility.slots)),
    )
    if matching:
        return f", and {matching:,} of {counted(total, 'machine')} would match."
    meeting = machines_of(
        slot for slot in feasibility.slots if feasibility.holds(condition._replace(clause=repaired), slot)
    )
    if not meeting:
        return ""
    return f", which {len(meeting):,} of {counted(total, 'machine')} would meet."


def _smallest_conflict(masks: dict[Condition, int]) -> list[Condition]:
    """The fewest conditions that no slot meets together. Of those with equal masks, the first is used."""
    by_mask = {mask: condition for condition, mask in reversed(masks.items())}
    candidates = [mask for mask, condition in reversed(by_mask.items())]
    sets = (chosen for count in range(2, len(candidates) + 1) for chosen in combinations(candidates, count))
    smallest = next((chosen for chosen in islice(sets, MAX_SETS_TRIED) if not reduce(and_, chosen)), None)
    if smallest is None:  # Settle for a set from which none can be left out.
        for mask in list(candidates):
            if not reduce(and_, (other for other in candidates if other != mask), -1):
                candidates.remove(mask)
    kept = {by_mask[mask] for mask in smallest or candidates}
    return [condition for condition in masks if condition in kept]


def _conflict(feasibility: Feasibility, conditions: list[Condition], masks: dict[Condition, int]) -> Finding:
    details = []
    for condition in conditions:
        bits = reversed(f"{masks[condition]:b}")
        meeting = machines_of(slot for slot, bit in zip(feasibility.slots, bits, strict=False) if bit == "1")
        details.append(
            f"{_as_written(feasibility, condition)}{_origin(feasibility, condition)}: only {listed(meeting)}"
        )
    together = listed((_as_written(feasibility, condition) for condition in conditions), MAX_FINDINGS)
    text = f"No machine meets {'both' if len(conditions) == 2 else 'all of'} {together}."
    resources = filter(None, (_resource_of(condition, feasibility) for condition in conditions))
    ways = ", and ".join(filter(None, (_largest_that_runs(feasibility, resource) for resource in resources)))
    own = [_as_written(feasibility, each) for each in conditions if not origin_of(each, feasibility.job)]
    which = "one of them" if len(own) == len(conditions) else " or ".join(own[:MAX_FINDINGS])
    fix = f"Loosen {which}{ways and ': ' + ways}." if own else ""
    return Finding("conflict", text, details, fix, fatal=True)


def _as_written(feasibility: Feasibility, condition: Condition) -> str:
    if resource := _resource_of(condition, feasibility):
        amount = requested(feasibility.job, feasibility.slots[0], resource, feasibility.now)
        return f"request_{resource.lower()} = {size(amount, unit_of(resource))}"
    return written(condition.clause)


def _origin(feasibility: Feasibility, condition: Condition) -> str:
    origin = origin_of(condition, feasibility.job)
    return f" ({origin.who})" if origin else ""
