"""The answer of `roost why` for each job of a whole queue."""

from functools import cached_property

from roost.classads import ClassAd
from roost.client.explain.why import Explainer
from roost.client.jobs.ids import id_of
from roost.client.pool import Pool
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.matching.explain import Finding
from roost.matching.explain.similar_jobs import WAIT_ATTRIBUTES, SimilarJobs
from roost.protocol.messages.common import JobId

_ALSO_EXPLAINED = ("avoidedmachines", "jobuniverse", "accountinggroup", "jobprio")


class QueueExplainer(Explainer):
    """Explains job after job, without going through the pool's slots and queue again for each."""

    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._first_waiting: dict[object, JobId] = {}
        self._busy: dict[object, list[Finding]] = {}

    @cached_property
    def _similar(self) -> SimilarJobs:
        return SimilarJobs(self.slots, self.pool.now, (*WAIT_ATTRIBUTES, *_ALSO_EXPLAINED))

    def text(self, job: ClassAd) -> str:
        job_id = id_of(job)
        is_new = job.get(attr.JOB_STATUS) == Status.IDLE and attr.JOB_CURRENT_START_DATE not in job
        if is_new and (first := self._first_waiting.get(self._similar.of(job))):
            return f"Job {job_id} waits as job {first} does."
        report = self.job(job_id)
        if is_new and report.status == "idle":
            self._first_waiting[self._similar.of(job)] = job_id
        return "\n".join(report.lines())

    def obstacles(self, job: ClassAd, now: float) -> list[Finding]:
        """Reuse a similar job's findings if they only say that machines are busy. Others quote the job."""
        if (found := self._busy.get(kind := self._similar.across_clusters(job))) is None:
            found = super().obstacles(job, now)
            if all(finding.kind == "busy" for finding in found):
                self._busy[kind] = found
        return list(found)
