"""condor_q -factory: clusters with late materialization (max_materialize or max_idle)."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE, Status

from ...output import jobs, units
from ...output.cells import number, printf
from ...output.table import Column, Table

IS_FACTORY = "JobMaterializeLimit =!= undefined || JobMaterializeMaxIdle =!= undefined"
COUNTED_FROM = (attr.CLUSTER_ID, attr.PROC_ID, attr.JOB_STATUS)


def factory_table() -> Table:
    counts = {
        "LIMIT": "JobMaterializeLimit ?: TotalSubmitProcs",
        "PRESNT": "JobsPresent",
        "RUN": "JobsRunning",
        "IDLE": "JobsIdle",
        "HOLD": "JobsHeld",
        "NEXTID": "JobMaterializeNextProcId",
    }
    return Table(
        [
            Column(" ID", printf("%4d.", attr.CLUSTER_ID), -8, fit=True),
            Column("OWNER", jobs.words(attr.OWNER), -14, fit=True, absent="???"),
            Column("SUBMITTED", number(attr.Q_DATE, units.date), 11, absent="???"),
            *(Column(heading, printf("%d", source), 6) for heading, source in counts.items()),
            Column("MODE", printf("%s", '"Norm"'), -4),
        ],
        summary=False,
    )


def factories_of(queued: Iterable[ClassAd]) -> Iterator[ClassAd]:
    """An ad for each cluster: that of its latest job, with the counts. `queued` is in order of id."""
    for _, members in groupby(queued, key=lambda job: job.get(attr.CLUSTER_ID)):
        cluster = list(members)
        statuses = [job.integer(attr.JOB_STATUS, 0, 0) for job in cluster]
        counts = {
            "JobsPresent": len(cluster),
            "JobsRunning": sum(status in ACTIVE for status in statuses),
            "JobsIdle": statuses.count(Status.IDLE),
            "JobsHeld": statuses.count(Status.HELD),
            "JobMaterializeNextProcId": cluster[-1].integer(attr.PROC_ID, 0, 0) + 1,
        }
        yield ClassAd(counts, cluster[-1].flattened())
