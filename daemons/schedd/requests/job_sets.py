"""Job sets: the clusters of one owner that share a JobSetName. A set lasts while it has a queued job."""

from roost.jobs import attributes as attr
from roost.protocol.messages.requests import ClusterAds

from ..queue.job_queue import JobQueue


def join_job_sets(queue: JobQueue, owner: str, clusters: list[ClusterAds]) -> None:
    """Give each new cluster that names a set the set's id, which is that of the set's first cluster."""
    named = [(ads, name) for ads in clusters if isinstance(name := ads.shared.get(attr.JOB_SET_NAME), str)]
    if not named:
        return
    ids = {
        cluster.ad.get(attr.JOB_SET_NAME): set_id
        for cluster in queue.clusters.values()
        if cluster.owner == owner and isinstance(set_id := cluster.ad.get(attr.JOB_SET_ID), int)
    }
    for ads, name in named:
        ads.shared[attr.JOB_SET_ID] = ids.setdefault(name, ads.id)
