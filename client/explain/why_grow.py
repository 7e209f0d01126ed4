"""What the sources of borrowed nodes are doing for an idle job."""

from collections.abc import Iterator
from itertools import groupby

from roost.base.wording import counted
from roost.classads import ClassAd
from roost.matching import borrowed
from roost.matching.explain import Finding, could_run, obstacles
from roost.protocol.messages.grow import SourceList, SourceState

MAX_STATUSES_SHOWN = 3


def with_sources(found: list[Finding], job: ClassAd, listing: SourceList, now: float) -> list[Finding]:
    """Amend the reasons why no slot takes the job. None is final if a node that can be borrowed would."""
    hopeful, refusing = list[Finding](), list[Finding]()
    for source in (each for each in listing.sources if each.max_nodes):
        slots = list(map(ClassAd.from_wire, listing.slots[source.name]))
        if could_run(seen := borrowed.job_for(slots[0], job), slots, now):
            hopeful.append(_progress(source))
        else:
            refusing.append(_misfit(source, seen, slots, now))
    if hopeful and all(each.kind == "grow_failed" for each in hopeful):
        hopeful += refusing
    if hopeful:
        return [
            each for each in found if not each.fatal and each.kind not in ("no_machines", "node_down")
        ] + hopeful
    if refusing and found[0].kind == "no_machines":
        return [each._replace(fatal=True) for each in refusing]
    return found + refusing if any(each.fatal for each in found) else found


def lacks_only_time(job: ClassAd, slots: list[ClassAd], now: float) -> bool:
    """Whether a borrowed one of these slots, which all refuse the job, would take it with more time."""
    return could_run(job, _unlimited([slot for slot in slots if borrowed.SOURCE in slot]), now)


def _unlimited(slots: list[ClassAd]) -> list[ClassAd]:
    return [ClassAd({borrowed.TIME_LEFT: 2**31}, slot) for slot in slots]


def _progress(source: SourceState) -> Finding:
    queued = [each for each in source.allocations if each.state == "queued"]
    running = sum(each.state == "running" for each in source.allocations)
    details = list(_statuses(source))[:MAX_STATUSES_SHOWN]
    if source.problem:
        retry = f" It asks again in {source.retry_in_s:.0f} s." if source.retry_in_s >= 1 else ""
        text = f"The pool has trouble borrowing nodes from {source.name}.{retry}"
        fix = f"Correct the cause, and run `roost grow` again with all of the options for {source.name}."
        return Finding("grow_failed", text, [source.problem, *details], fix)
    if queued:
        return Finding(
            "grow", f"It waits for {counted(len(queued), 'allocation')} from {source.name}.", details
        )
    if running >= source.max_nodes:
        text = f"The pool has the {counted(running, 'node')} that it may borrow from {source.name}."
        return Finding("grow", text, fix="For more, raise --max-nodes.")
    return Finding(
        "grow", f"It fits a node from {source.name}, which is requested unless a slot is free soon."
    )


def _statuses(source: SourceState) -> Iterator[str]:
    queued = (each for each in source.allocations if each.state == "queued" and each.status)
    for status, alike in groupby(queued, lambda each: each.status):
        yield f"{source.engine} says of {', '.join(each.id for each in alike)}: {status}"


def _misfit(source: SourceState, job: ClassAd, slots: list[ClassAd], now: float) -> Finding:
    text = f"No node is requested from {source.name}, because it could not run there."
    unlimited = _unlimited(slots)
    if could_run(job, unlimited, now):
        detail = f"it needs more than the {slots[0][borrowed.TIME_LEFT]} s that a new node has for jobs"
        return Finding("grow_misfit", text, [detail], "Raise --walltime.")
    details = [line for each in obstacles(job, unlimited, now) for line in (each.text, *each.details)]
    return Finding("grow_misfit", text, details, "Ask for less, or give `roost grow` larger nodes.")
