"""Which jobs are alike, so that one explanation serves for all of them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr

from ..feasibility import Feasibility, emptied
from ..resources import resource_names

WAIT_ATTRIBUTES = (
    "jobstatus",
    "holdreasoncode",
    "holdreasonsubcode",
    "dependson",
    "startafter",
    "deferraltime",
    "concurrencylimits",
    "batchqueue",
)
"""The attributes, beyond those that matching reads, that can make one job wait where another does not."""


class SimilarJobs:
    """Gives equal keys to jobs that agree on all that matching reads, and on `also`."""

    def __init__(self, slots: Sequence[ClassAd], now: float, also: Sequence[str]) -> None:
        self._slots, self._now, self._also = slots, now, also
        self._names: dict[object, tuple[str, ...]] = {}

    def of(self, job: ClassAd) -> object:
        """The key within the job's cluster."""
        return job.get(attr.CLUSTER_ID), self.across_clusters(job)

    def across_clusters(self, job: ClassAd) -> object:
        usual = self._names_for(cluster := job.get(attr.CLUSTER_ID), job)
        values = [*map(job.lookup, usual)]
        # A job that has other expressions than its cluster's first may read other attributes.
        names = self._names_for((cluster, *[value for value in values if type(value) is Expr]), job)
        return names, *(values if names == usual else map(job.lookup, names))

    def _names_for(self, shape: object, job: ClassAd) -> tuple[str, ...]:
        if shape not in self._names:
            names = Feasibility(job, self._kinds_of_slot, self._now).significant()
            if any(isinstance(value, Expr) and value.calls_eval for value in map(job.lookup, names)):
                names |= job.flattened().attrs.keys()
            self._names[shape] = *self._also, *sorted(names)
        return self._names[shape]

    @cached_property
    def _kinds_of_slot(self) -> list[ClassAd]:
        """What a slot reads of a job depends only on its expressions and on which resources it has."""
        kinds = {}
        for slot in emptied(self._slots, self._now):
            expressions = [pair for pair in slot.flattened().attrs.items() if type(pair[1]) is Expr]
            kinds[resource_names(slot), *expressions] = slot
        return list(kinds.values())


def alike(
    jobs: Iterable[ClassAd], slots: Sequence[ClassAd], now: float, also: Sequence[str] = WAIT_ATTRIBUTES
) -> Iterator[list[ClassAd]]:
    """The jobs, in groups that share an explanation."""
    similar, groups = SimilarJobs(slots, now, also), dict[object, list[ClassAd]]()
    for job in jobs:
        groups.setdefault(similar.of(job), []).append(job)
    return iter(groups.values())
