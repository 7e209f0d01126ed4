"""The ads of job sets. The schedd only marks each set's jobs, so the counts are made from those."""

from collections import Counter

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.status import Status, Universe
from roost.protocol.messages.requests import Selection

from ..pool import Pool

_SET = (attr.OWNER, attr.JOB_SET_NAME, attr.JOB_SET_ID)
_COUNTS = [
    f"Num{kind}{what}"
    for kind in ("", "Scheduler")
    for what in ("Jobs", "Idle", "Running", "Held", "Suspended", "Completed", "Removed")
]


def job_set_ads(pool: Pool, owners: list[str]) -> list[ClassAd]:
    """An ad for each set that has a queued job. Its counts include its jobs in the history."""
    names = [*_SET, attr.JOB_UNIVERSE]
    sets: dict[tuple[object, ...], Counter[str]] = {}
    for group in pool.summary(Selection([], owners, f"isInteger({attr.JOB_SET_ID})"), names).groups:
        ad = ClassAd.from_wire(group.ad)
        for status, count in group.counts.items():
            _count(sets.setdefault(tuple(map(ad.get, _SET)), Counter()), ad, Status(status), count)
    if sets:
        ids = " || ".join(f"{attr.JOB_SET_ID} == {set_id}" for *_, set_id in sets)
        for ad in pool.history(Selection([], owners, ids), [*names, attr.JOB_STATUS]):
            if (counts := sets.get(tuple(map(ad.get, _SET)))) is not None:
                _count(counts, ad, Status(ad[attr.JOB_STATUS]), 1)
    return [
        ClassAd({"MyType": "JobSet", **dict(zip(_SET, key, strict=True)), **{n: counts[n] for n in _COUNTS}})
        for key, counts in sets.items()
    ]


def _count(counts: Counter[str], job: ClassAd, status: Status, number: int) -> None:
    prefix = "NumScheduler" if job.get(attr.JOB_UNIVERSE) == Universe.SCHEDULER else "Num"
    shown = Status.RUNNING if status is Status.TRANSFERRING_OUTPUT else status
    counts.update({f"{prefix}Jobs": number, prefix + shown.name.title(): number})
