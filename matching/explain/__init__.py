"""Why a job is idle, is held or failed. Ads and the time go in, and findings come out.

`idle/`, `holds` and `failed/` each explain one state, and `reports` puts a job's findings together.
`job_checks` finds mistakes before a job is submitted. Whether a job fits a slot is always decided by
`match.obstacle`: this package only says why.
"""

from ..feasibility import could_run
from .findings import Finding, Report
from .idle.obstacles import obstacles

__all__ = ["Finding", "Report", "could_run", "obstacles"]
