"""Making the jobs of one queue statement, for a submission and for late materialization alike."""

from collections.abc import Iterator
from typing import NamedTuple

from roost.base.errors import UserError
from roost.classads import WireAd
from roost.config.macros import WORKING_FOLDER

from .. import attributes as attr
from .description import Macros
from .draft import Draft, RuleCache, Warnings
from .job_template import ABSENT, JobTemplate, difference
from .queue import QueueRows
from .rules import rules_for

JOB_NUMBERS = ("process", "procid", "step", "row", "itemindex")


class Recipe(NamedTuple):
    """What a factory's jobs are made from, as `recipe.py` encodes it. A job needs `shared` and one part."""

    shared: bytes
    parts: dict[int, bytes]
    """The rows, by the ProcId of each part's first job."""
    varying: list[str]
    """The attributes in which the jobs may differ."""
    jobs_per_row: int
    """0 unless there is one queue statement, and it has rows."""


class JobMaker:
    """Makes jobs from the macros, in which the statement's variables must already be defined.

    A job holds its ProcId and what differs from `cluster`. If that is empty, the first job fills it.
    """

    def __init__(
        self, macros: Macros, queued: QueueRows, cluster: WireAd, warnings: Warnings, cache: RuleCache
    ) -> None:
        self._macros = macros
        self.queued = queued
        self._cluster = cluster
        self._keys = [Macros.key(name) for name in queued.names]
        varying = {*JOB_NUMBERS, *self._keys, WORKING_FOLDER} if queued.size > 1 else ()
        self.draft = Draft(macros, varying, warnings, cache)
        self._template: JobTemplate | None = None
        self._common: WireAd = {}

    def jobs(self, first_proc: int, skipped: int = 0) -> Iterator[WireAd]:
        """Yield the jobs after the first `skipped`. Raises UserError, which names the row at fault."""
        queued, numbers = self.queued, self._macros.built_in
        first_row, first_step = divmod(skipped, queued.count_)
        for row in range(first_row, len(queued.items)):
            values = queued.values(row)
            self._macros.row = dict(zip(self._keys, values, strict=True))
            numbers["row"] = numbers["itemindex"] = str(queued.indexes[row])
            try:
                for step in range(first_step if row == first_row else 0, queued.count_):
                    numbers["step"] = str(step)
                    yield self._job(first_proc + row * queued.count_ + step)
            except UserError as error:
                if values and self.draft.read_varying:
                    pairs = ", ".join(map(" = ".join, zip(queued.names, values, strict=True)))
                    error.problem += f"\n  For {queued.describe(row)}: {pairs}"
                raise

    def varying_attributes(self) -> set[str]:
        return {*self._common, *(self._template.varying_attributes() if self._template else ())}

    def _job(self, proc: int) -> WireAd:
        numbers = self._macros.built_in
        numbers["process"] = numbers["procid"] = str(proc)
        if self._template is None:
            self._template = JobTemplate(self.draft, rules_for(self.draft, self._cluster))
            first = self._template.first
            first[attr.CLUSTER_ID] = int(numbers["cluster"])
            if self._cluster:
                self._common = difference(first, self._cluster)
            else:
                self._cluster.update(first)
            return {attr.PROC_ID: proc, **self._common}
        job = {attr.PROC_ID: proc, **self._common}
        for name, value in self._template.changes().items():
            if value is not None:
                job[name] = value
            elif name in self._cluster:
                job[name] = ABSENT
            else:
                job.pop(name, None)
        return job
