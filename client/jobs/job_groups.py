"""Jobs counted in groups whose attributes are alike, as autoscalers ask for them."""

from collections.abc import Sequence

from roost.classads import ClassAd, unparse
from roost.protocol.messages.requests import Selection

from ..pool import Pool

MATCHING_ATTRIBUTES = ("Requirements", "Rank", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGPUs")


def job_groups(pool: Pool, selection: Selection, names: Sequence[str]) -> list[ClassAd]:
    """An ad for each distinct set of values of `names`, with those values, an Id and a JobCount.

    An expression is given as its value where it has one in the job alone.
    """
    groups: dict[tuple[str, ...], ClassAd] = {}
    for part in pool.summary(selection, names).groups:
        job = ClassAd.from_wire(part.ad)
        ad = ClassAd({name: _value(job, name, pool.now) for name in names if name in job})
        key = tuple(unparse(ad[name]) if name in ad else "" for name in names)
        if key not in groups:
            groups[key] = ad
            ad.update({"Id": len(groups), "JobCount": 0})
        groups[key]["JobCount"] += sum(part.counts.values())
    return list(groups.values())


def _value(job: ClassAd, name: str, now: float) -> object:
    value = job.evaluate(name, now)
    return value if isinstance(value, int | float | str) else job[name]
