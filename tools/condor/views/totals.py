"""condor_q -totals as an ad, for the output flags that scripts use."""

from collections.abc import Iterable, Mapping

from roost.classads import ClassAd
from roost.client.jobs.batches import BatchGroup
from roost.jobs import attributes as attr
from roost.jobs.status import Universe

from .batches import by_state, sum_counts


def summary_ad(scopes: Mapping[str, Iterable[BatchGroup]], now: float) -> ClassAd:
    """The totals ad. Attributes are prefixed by scope, and scheduler-universe jobs are counted apart."""
    ad = ClassAd({"MyType": "Summary", "ServerTime": int(now), "ErrorCode": 0})
    for scope, groups in scopes.items():
        kinds: dict[str, list[Mapping[int, int]]] = {"": [], "Scheduler": []}
        for group in groups:
            kinds["Scheduler" if group.ad.get(attr.JOB_UNIVERSE) == Universe.SCHEDULER else ""].append(
                group.counts
            )
        for kind, each in kinds.items():
            counts = sum_counts(each)
            totals = {"jobs": counts.total(), **by_state(counts)}
            ad.update({f"{scope}{kind}{name.title()}": count for name, count in totals.items()})
        ad.pop(f"{scope}SchedulerSuspended")  # HTCondor has none.
    return ad
