"""Every start of some runs, as CSV."""

import csv
import io
from collections.abc import Sequence

from roost.client.reports.formats import csv_text

from .simulator import SimulationResult
from .summary import Summary

_HEADS = ("config", "job", "user", "slot", "cores", "submitted_s", "began_s", "ended_s", "ending")


def trace(runs: Sequence[tuple[SimulationResult, Summary]]) -> str:
    table = csv.writer(out := io.StringIO(), lineterminator="\n")
    table.writerow(_HEADS)
    for result, summary in runs:
        for start in result.starts:
            job = start.job
            times = (f"{at_s:.2f}" for at_s in (job.submitted_s, start.began_s, start.ended_s))
            names = map(csv_text, (summary.config, job.name, job.user, start.slot))
            table.writerow([*names, start.cores, *times, start.ending])
    return out.getvalue()
