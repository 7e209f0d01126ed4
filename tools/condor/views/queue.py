"""condor_q's tables with a row for each job. Each is made on demand, so that the others cost nothing."""

from collections.abc import Iterable, Iterator

from roost.classads import ClassAd
from roost.jobs import attributes as attr

from ...common.options import Options
from ...output import jobs, units
from ...output.cells import Cell, number, plain, printf
from ...output.jobs import ID_COLUMN
from ...output.table import Column, Table

_OWNER = Column("OWNER", jobs.words(attr.OWNER), -14, fit=True, absent="???")
_SUBMITTED = Column("SUBMITTED", number(attr.Q_DATE, units.date), 11, absent="???")
_STATUS = Column("ST", jobs.status, -2)


def job_table(options: Options) -> Table:
    """The table that the flags ask for."""
    owner = _OWNER
    if "dag" in options:
        owner = Column("OWNER/NODENAME", jobs.owner_or_node, -17, fit=True, absent="???")
    view = options.last("hold", "hold-codes", "run", "idle", "io")
    match view and view.name:
        case "hold" | "hold-codes" as name:
            return Table([ID_COLUMN, owner, *_hold_columns(codes=name == "hold-codes")])
        case "run":
            host = Column("HOST(S)", jobs.remote_host, 0, absent="???")
            return Table([ID_COLUMN, owner, _SUBMITTED, _time_column(options), host], summary=False)
        case "idle":
            return Table([ID_COLUMN, owner, *_idle_columns()], summary=False)
        case "io":
            return Table([ID_COLUMN, owner, *_io_columns()])
    return Table(
        [
            ID_COLUMN,
            owner,
            _SUBMITTED,
            _time_column(options),
            _STATUS,
            Column("PRI", plain("JobPrio"), -3, fit=True),
            Column("SIZE", jobs.memory_mib, 4, fit=True),
            Column("CMD", jobs.description, 0),
        ]
    )


def _time_column(options: Options) -> Column:
    if "cputime" in options:
        return Column("CPU_TIME", number("RemoteUserCpu", units.duration), 12, absent=units.duration(0))
    return Column("RUN_TIME", jobs.total_run_time if "cumulative-time" in options else jobs.run_time, 12)


def _hold_columns(codes: bool) -> Iterator[Column]:
    yield Column("HELD_SINCE", number(attr.ENTERED_CURRENT_STATUS, units.date), -11, absent="???")
    if codes:
        yield Column("CODE", printf("%d", attr.HOLD_REASON_CODE), 4, absent="?")
        yield Column("/SUB", printf("/%d", attr.HOLD_REASON_SUBCODE), -4, gap="")
    yield Column("HOLD_REASON", jobs.words(attr.HOLD_REASON), 0)


def _idle_columns() -> list[Column]:
    universe = number(attr.JOB_UNIVERSE, lambda code: jobs.UNIVERSES.get(int(code), "Unknown"))
    return [
        Column("UNIVERSE", universe, -9),
        Column("CPUS", printf("%d", attr.REQUEST_CPUS), 4, absent="?"),
        Column("MEMORY", printf("%d", attr.REQUEST_MEMORY), 6, absent="?"),
        Column("STARTS", printf("%d", attr.NUM_JOB_STARTS), 6, absent="0"),
        Column("LAST_HOST", plain("LastRemoteHost"), 0),
    ]


def _io_columns() -> list[Column]:
    rate = "(BytesRecvd + BytesSent) / max({RemoteWallClockTime, 1})"
    return [
        Column("RUNS", printf("%d", attr.NUM_JOB_STARTS), 4, absent="?"),
        _STATUS,
        Column(" INPUT", number("BytesRecvd", units.size), -6, fit=True, absent="?"),
        Column(" OUTPUT", number("BytesSent", units.size), -7, fit=True, absent="?"),
        Column(" RATE", number(rate, lambda count: units.size(count) + "/s"), -10, fit=True, absent="?"),
        Column("MISC", jobs.transfers, 0),
    ]


def under_their_dags(ads: Iterable[ClassAd]) -> Iterator[ClassAd]:
    """Order jobs so that each DAG's nodes follow it, and mark each with its depth for indenting."""
    every = list(ads)
    clusters = {job.get(attr.CLUSTER_ID) for job in every}
    nodes: dict[object, list[ClassAd]] = {}
    for job in every:
        dag = job.get(attr.DAGMAN_JOB_ID)
        # A DAG is older than its nodes, which rules out a loop.
        is_node = dag in clusters and isinstance(dag, int) and dag < job.integer(attr.CLUSTER_ID, 0, 0)
        nodes.setdefault(dag if is_node else None, []).append(job)
    pending = [(job, 0) for job in reversed(nodes.pop(None, []))]
    while pending:
        job, depth = pending.pop()
        job[jobs.DAG_DEPTH] = depth
        yield job
        pending += [(node, depth + 1) for node in reversed(nodes.pop(job.get(attr.CLUSTER_ID), []))]


def history_table() -> Table:
    def seconds(job: ClassAd, now: float) -> str | None:
        total = job.integer(attr.REMOTE_WALL_CLOCK_TIME, now, 0)
        return units.duration(total) if total or job.integer(attr.NUM_JOB_STARTS, now, 0) else None

    return Table(
        [
            Column(" ID", jobs.JOB_ID, -7),
            _OWNER._replace(fit=False),
            _SUBMITTED._replace(heading="SUBMITTED  "),
            Column("RUN_TIME", Cell(seconds, (attr.REMOTE_WALL_CLOCK_TIME, attr.NUM_JOB_STARTS)), -12),
            _STATUS,
            Column("COMPLETED", number("CompletionDate", lambda when: units.date(when) if when else ""), -11),
            Column("CMD", jobs.command_line, -15),
        ]
    )
