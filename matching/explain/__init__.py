"""Why a job waits, is held or failed. Ads and the time go in, and findings come out.

Whether a job fits a slot is always `match.obstacle`'s answer. What is here only says why.

findings.py   findings and reports, as lines and as JSON
obstacles.py  why no slot takes a job now
demands.py    what the job asks that no machine has
origins.py    clauses that the user did not write
gpus.py       machines whose GPUs could not be detected
mistakes.py   what is wrong with an expression wherever it stands
repairs.py    a job's clause as it was probably meant
guesses.py    other things that a clause may have been meant to say
refusals.py   machines that refuse the job, for good or until some time
causes.py     why a program failed, from its exit status and stderr
runs.py       what became of a job's runs
holds.py      why a job is held
reports.py    one job's report, made of those
kinds.py      which jobs are alike
outcomes.py   a cluster's runs, by machine
traps.py      what would go wrong with a job that is not submitted yet
"""

from ..feasibility import could_run
from .findings import Finding, Report
from .idle.obstacles import obstacles

__all__ = ["Finding", "Report", "could_run", "obstacles"]
