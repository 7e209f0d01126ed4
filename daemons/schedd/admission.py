"""What a user may put in a job's ad, at submission and afterwards."""

from collections.abc import Callable

from ...classads import UNDEFINED, ClassAd
from ...config.errors import UserError
from ...jobs.status import ENDED_MARK
from ...matching.queues import QUEUE_ATTRIBUTES, Queue
from .job import Cluster

_IDENTITY = {"owner", "user", "osuser", "clusterid", "procid", "globaljobid", "qdate", "mytype", "targettype"}
# Time limits count from these.
_RUN_TIMES = {"jobcurrentstartdate", "jobcurrentstartexecutingdate", "uncommittedsuspensiontime"}
SCHEDD_ONLY = frozenset(
    {"avoidedmachines", "remotehost", "publicclaimid", ENDED_MARK.lower(), *QUEUE_ATTRIBUTES, *_RUN_TIMES}
    - {"batchqueue"}
)
"""Never a user's to set."""
NOT_EDITABLE = SCHEDD_ONLY | _IDENTITY | {"jobstatus", "jobuniverse", "lastsuspensiontime"}
SET_AT_SUBMIT = frozenset(_IDENTITY - {"procid", "mytype", "targettype"})


def refuse_forgery(ad: ClassAd, owner: str) -> None:
    if forged := SCHEDD_ONLY & ad.attrs.keys():
        raise UserError(f"{ad.spelling(min(forged))} is set by the schedd, and a job may not bring its own.")
    if isinstance(claimed := ad.attrs.get("owner"), str) and claimed != owner:
        raise UserError(f'Setting Owner to "{claimed}" is not allowed: the pool knows you as {owner}.')


def place_in_queue(ad: ClassAd, queue: Queue) -> None:
    """Give an ad its queue's attributes, and hide those that it inherits from another queue."""
    for key in QUEUE_ATTRIBUTES:
        ad.pop(key)
        if key in ad:
            ad[ad.spelling(key)] = UNDEFINED
    ad.update(queue.attributes)


def refresh_queues(cluster: Cluster, find: Callable[[str], Queue | None]) -> None:
    """Bring queued jobs in line with their queues' present settings."""
    for ad in (cluster.ad, *(job.ad for job in (*cluster.jobs.values(), *(cluster.dormant or ())))):
        if isinstance(name := ad.attrs.get("batchqueue"), str) and (queue := find(name)):
            place_in_queue(ad, queue)
