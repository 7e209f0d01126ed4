"""condor_q -factory: clusters with late materialization (max_materialize or max_idle)."""

from roost.jobs import attributes as attr

from ...output import jobs, units
from ...output.cells import number, printf
from ...output.table import Column, Table

_MODE = '{"Norm", "Held", "Done", "Gone"}[JobMaterializePaused]'


def factory_table() -> Table:
    counts = {
        "LIMIT": "JobMaterializeLimit ?: TotalSubmitProcs",
        "PRESNT": "JobsPresent",
        "RUN ": "JobsRunning",
        "IDLE": "JobsIdle",
        "HOLD": "JobsHeld",
        "NEXTID": "JobMaterializeNextProcId",
    }
    return Table(
        [
            Column(" ID", printf("%4d.", attr.CLUSTER_ID), -8, fit=True),
            Column("OWNER", jobs.words(attr.OWNER), -14, fit=True, absent="???"),
            Column("SUBMITTED", number(attr.Q_DATE, units.date), 11, absent="???"),
            *(Column(heading, printf("%d", source), 6) for heading, source in counts.items()),
            Column("MODE", printf("%s", _MODE), -4),
            Column("DIGEST", printf("%s", "JobSubmitFile")),
        ],
        summary=False,
    )
