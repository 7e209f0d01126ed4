"""condor_q -jobset: the job sets that have a queued job."""

from roost.jobs import attributes as attr

from ...output import jobs
from ...output.cells import printf
from ...output.table import Column, Table

_COUNTS = {
    "COMPLETE": "Completed",
    "REMOVED": "Removed",
    "IDLE": "Idle",
    "RUNNING": "Running",
    "HELD": "Held",
}


def job_set_table() -> Table:
    return Table(
        [
            Column("JOBSETID", printf("%d", attr.JOB_SET_ID), 8),
            Column("NAME", jobs.words(attr.JOB_SET_NAME), -4, fit=True),
            Column("OWNER", jobs.words(attr.OWNER), -5, fit=True),
            *(Column(heading, printf("%d", f"Num{name}"), 8) for heading, name in _COUNTS.items()),
        ],
        summary=False,
    )
