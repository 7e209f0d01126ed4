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

Names = tuple[str, ...]


class SimilarJobs:
    """Gives equal keys to jobs that agree on all that matching and `also` read, directly or not."""

    def __init__(self, slots: Sequence[ClassAd], now: float, also: Sequence[str]) -> None:
        self._slots, self._now, self._also = slots, now, also
        self._names_read: dict[object, Names] = {}

    def of(self, job: ClassAd) -> object:
        """The key within the job's cluster."""
        return job.get(attr.CLUSTER_ID), self.across_clusters(job)

    def across_clusters(self, job: ClassAd) -> object:
        """The job's expressions decide which attributes count, and those may be further expressions."""
        names: Names = ("requirements",)
        while True:
            values = [*map(job.lookup, names)]
            types = (*map(type, values),)  # To Python, 1, 1.0 and true are equal.
            shape = names, types, *[value for value in values if type(value) is Expr]
            if (wider := self._names_read.get(shape)) is None:
                wider = self._names_read[shape] = tuple(sorted(self._read_in(job).union(names)))
            if len(wider) == len(names):
                return names, types, *values
            names = wider

    def _read_in(self, job: ClassAd) -> frozenset[str]:
        kinds, slots_hide_reads = self._kinds_of_slot
        names = Feasibility(job, kinds, self._now).significant() | job.reads(self._also).own
        if slots_hide_reads or any(type(each) is Expr and each.reads_any for each in map(job.lookup, names)):
            return frozenset(job.flattened().attrs)
        return names

    @cached_property
    def _kinds_of_slot(self) -> tuple[list[ClassAd], bool]:
        """A slot for each set of expressions and resources, and whether one's policy can read anything."""
        kinds = {}
        for slot in emptied(self._slots, self._now):
            expressions = [pair for pair in slot.flattened().attrs.items() if type(pair[1]) is Expr]
            kinds[resource_names(slot), *expressions] = slot
        policies = (slot.lookup(name) for slot in kinds.values() for name in slot.reads(["Requirements"]).own)
        return list(kinds.values()), any(type(each) is Expr and each.reads_any for each in policies)


def alike(
    jobs: Iterable[ClassAd], slots: Sequence[ClassAd], now: float, also: Sequence[str] = WAIT_ATTRIBUTES
) -> Iterator[list[ClassAd]]:
    """The jobs, in groups that share an explanation."""
    similar, groups = SimilarJobs(slots, now, also), dict[object, list[ClassAd]]()
    for job in jobs:
        groups.setdefault(similar.of(job), []).append(job)
    return iter(groups.values())
