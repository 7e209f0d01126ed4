"""Which jobs are alike, so that one explanation serves for all of them."""

from collections.abc import Iterable, Iterator, Sequence

from roost.classads import ClassAd
from roost.jobs import attributes as attr

from ..feasibility import Feasibility

WAIT_ATTRIBUTES = (
    "jobstatus",
    "holdreasoncode",
    "holdreasonsubcode",
    "dependson",
    "startafter",
    "batchqueue",
)
"""The attributes, beyond those that matching reads, that can make one job wait where another does not."""


class SimilarJobs:
    """Gives equal keys to jobs of one cluster that agree on all that matching reads, and on `also`."""

    def __init__(self, slots: Sequence[ClassAd], now: float, also: Sequence[str]) -> None:
        self._slots, self._now, self._also = slots, now, also
        self._names: dict[object, tuple[str, ...]] = {}

    def of(self, job: ClassAd) -> object:
        shape = job.get(attr.CLUSTER_ID), job.lookup("requirements")
        if shape not in self._names:
            self._names[shape] = (*self._also, *Feasibility(job, self._slots, self._now).significant())
        return shape, *map(job.lookup, self._names[shape])


def alike(
    jobs: Iterable[ClassAd], slots: Sequence[ClassAd], now: float, also: Sequence[str] = WAIT_ATTRIBUTES
) -> Iterator[list[ClassAd]]:
    """The jobs, in groups that share an explanation."""
    similar, groups = SimilarJobs(slots, now, also), dict[object, list[ClassAd]]()
    for job in jobs:
        groups.setdefault(similar.of(job), []).append(job)
    return iter(groups.values())
