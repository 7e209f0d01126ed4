"""TransferInputStats and TransferOutputStats, from a node's reports on a run's URLs."""

import re
from itertools import islice

from roost.classads import ClassAd, portable
from roost.protocol.messages.claims import UrlReport

MAX_COUNTERS = 32
_COUNTER = re.compile(r"[A-Z][A-Z0-9]{0,39}(FilesCount|SizeBytes)")


def add_statistics(job: ClassAd, report: UrlReport, now: float) -> None:
    """Each counter has its LastRun value and its Total, as in HTCondor."""
    attribute = f"Transfer{report.direction}Stats"
    earlier = job.evaluate(attribute, now)
    if not report.totals and isinstance(earlier, ClassAd):
        return
    items = earlier.items() if isinstance(earlier, ClassAd) else []
    statistics = {name: value for name, value in items if name.endswith("Total") and type(value) is int}
    for name, amount in islice(report.totals.items(), MAX_COUNTERS):
        if _COUNTER.fullmatch(name) and amount >= 0:
            total = statistics.get(f"{name}Total", 0) + amount
            statistics |= {f"{name}LastRun": min(amount, 2**62), f"{name}Total": min(total, 2**62)}
    job[attribute] = portable(ClassAd(statistics))
