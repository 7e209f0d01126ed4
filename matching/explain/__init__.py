"""Why a job waits, is held or failed. Ads and the time go in, and findings come out.

Whether a job fits a slot is always `match.obstacle`'s answer. What is here only says why.

findings.py   findings and reports, as lines and as JSON
obstacles.py  why no slot takes a job now
demands.py    what the job asks that no machine has
repairs.py    mistakes in a clause, and the clause as it was probably meant
refusals.py   machines that refuse the job, for good or until some time
failures.py   the cause of a hold or of a failed run
reports.py    one job's report, made of those
outcomes.py   a cluster's runs, by machine
traps.py      what would go wrong with a job that is not submitted yet
"""

from ..feasibility import could_run
from .findings import Finding, Report
from .obstacles import obstacles

__all__ = ["Finding", "Report", "could_run", "obstacles"]
