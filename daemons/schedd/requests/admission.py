"""What a user may put in a job's ad, at submission and afterwards."""

from collections.abc import Callable

from msgspec import msgpack

from roost.base.errors import UserError
from roost.classads import UNDEFINED, ClassAd
from roost.jobs.clock_moves import SHIFT_KEYS
from roost.jobs.hold_codes import RESTORED_COPY_MARK
from roost.jobs.status import ENDED_MARK
from roost.matching.queues import QUEUE_ATTRIBUTES, NamedQueue
from roost.protocol.messages.common import JobId, WireAd

from ..queue.job import Cluster

MAX_AD_BYTES = 16 << 20

_IDENTITY = {"owner", "user", "osuser", "clusterid", "procid", "globaljobid", "qdate", "mytype", "targettype"}
# Time limits count from these.
_RUN_TIMES = {"jobcurrentstartdate", "jobcurrentstartexecutingdate", "uncommittedsuspensiontime"}
SCHEDD_ONLY = frozenset(
    {"avoidedmachines", "remotehost", "publicclaimid", ENDED_MARK.lower(), *QUEUE_ATTRIBUTES, *_RUN_TIMES}
    - {"batchqueue"}
).union(SHIFT_KEYS, [RESTORED_COPY_MARK.lower()])
"""Attributes that a user may never set."""
NOT_EDITABLE = SCHEDD_ONLY | _IDENTITY | {"jobstatus", "jobuniverse", "lastsuspensiontime"}
SET_AT_SUBMIT = frozenset(_IDENTITY - {"procid", "mytype", "targettype"})


def refuse_forgery(ad: ClassAd, owner: str) -> None:
    if forged := SCHEDD_ONLY & ad.attrs.keys():
        raise UserError(f"{ad.spelling(min(forged))} is set by the schedd, and a job may not bring its own.")
    if isinstance(claimed := ad.attrs.get("owner"), str) and claimed != owner:
        raise UserError(f'Setting Owner to "{claimed}" is not allowed: the pool knows you as {owner}.')


def size_of(ad: WireAd) -> int:
    return len(msgpack.encode(ad))


def refuse_too_large(job: JobId, shared: WireAd, own: WireAd) -> None:
    """Enforce MAX_AD_BYTES. All of `shared` counts, since it travels even where `own` overrides it."""
    if (size := size_of(shared) + size_of(own)) > MAX_AD_BYTES:
        largest, _ = max((*shared.items(), *own.items()), key=lambda pair: size_of(dict([pair])))
        raise UserError(
            f"The ad of job {job} would take {size / 2**20:.1f} MiB, and the limit is"
            f" {MAX_AD_BYTES >> 20} MiB. Its largest attribute is {largest}.",
            hint="Put a long value in a file that the job reads, or transfer a folder in place of its files.",
        )


def place_in_queue(ad: ClassAd, queue: NamedQueue) -> None:
    """Give an ad its queue's attributes, and hide those that it inherits from another queue."""
    for key in QUEUE_ATTRIBUTES:
        ad.pop(key)
        if key in ad:
            ad[ad.spelling(key)] = UNDEFINED
    ad.update(queue.attributes)


def refresh_queues(cluster: Cluster, find: Callable[[str], NamedQueue | None]) -> None:
    """Bring queued jobs in line with their queues' present settings."""
    for ad in (cluster.ad, *(job.ad for job in cluster.members())):
        if isinstance(name := ad.attrs.get("batchqueue"), str) and (queue := find(name)):
            place_in_queue(ad, queue)
