"""The files that a user names, as batches of jobs. Nothing is written, and no job's own files need exist."""

import os
import re
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config
from roost.config.timezone import zone_of
from roost.jobs import attributes as attr
from roost.jobs.dag.detection import is_dag_file
from roost.jobs.submit import Context, Description, expand
from roost.protocol.messages.common import WireAd

from ..daemons.dagman import dag_job
from ..daemons.job_process import LINEAGE, MAX_NUMBER, ensure_runtimes
from .batch import Batch
from .dag_check import check_dag
from .history import HistoryWorkload, read_history
from .swf import RecordedFigures, SwfWorkload, is_swf, read_swf

OWNER = "SimulatedOwner"
ARRIVAL = "SimulatedArrival"

_SNIFFED_CHARS = 1 << 16
_DUMP = re.compile(r"\A\s*[\[{<]|^\s*(QDate|MyType|GlobalJobId) = ", re.MULTILINE)
_QUEUE = re.compile(r"^\s*queue\b(?!\s*=)", re.MULTILINE | re.IGNORECASE)

_PAST_JOBS: dict[str, Callable[[str], HistoryWorkload | SwfWorkload]] = {
    "history": read_history,
    "trace": read_swf,
}


class Workload(NamedTuple):
    start: float
    batches: list[Batch]
    warnings: list[str]
    recorded: list[RecordedFigures]


def read_workload(
    paths: Sequence[str], config: Config, start: float | None, runtime_s: int | None
) -> Workload:
    """Read submit files, DAGs, histories and traces. `runtime_s` is for jobs that give none."""
    kinds = {path: _kind_of(path) for path in paths}
    histories = {path: _PAST_JOBS[kind](path) for path, kind in kinds.items() if kind in _PAST_JOBS}
    origin = min((past.began for past in histories.values() if past.began is not None), default=None)
    if start is None:
        start = _next_monday(config) if origin is None else origin
    context = Context(config, now=start, touch_files=False)
    workload = Workload(start, [], [], [])
    for path in paths:
        if path in histories:
            _add_history(workload, histories[path], origin or 0)
        elif kinds[path] == "dag":
            workload.warnings.extend(check_dag(path, "", config, runtime_s))
            workload.batches.append(_batch(path, context, dag_job(path, "", runtime_s), [{}]))
        else:
            _add_description(workload, path, context, runtime_s)
    workload.batches.sort(key=lambda batch: batch.after_s)
    for number, batch in enumerate(workload.batches, 1):
        batch.shared[LINEAGE] = number
    return workload


def _next_monday(config: Config) -> float:
    """The default start: the same on every day of a week, so that a run can be repeated."""
    today = datetime.now(zone := zone_of(config)).date()
    return datetime.combine(today + timedelta(7 - today.weekday()), time(), zone).timestamp()


def _kind_of(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            head = file.read(_SNIFFED_CHARS)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if not os.path.isfile(path):
        raise UserError(
            f"{path} is not a regular file, and must be read twice.", hint="Save it in one first."
        )
    if is_swf(path, head):
        return "trace"
    if is_dag_file(path):
        return "dag"
    return "history" if _DUMP.search(head) and not _QUEUE.search(head) else "description"


def _add_history(workload: Workload, history: HistoryWorkload | SwfWorkload, origin: float) -> None:
    workload.batches.extend(history.batches(origin, workload.start))
    if isinstance(history, SwfWorkload):
        workload.recorded.append(history.figures())
    if history.skipped:
        workload.warnings.append(
            f"{history.path}: jobs that never ran there are left out: {history.skipped:,}."
        )


def _add_description(workload: Workload, path: str, context: Context, runtime_s: int | None) -> None:
    shared, procs, warnings, *_ = expand(Description.read(path), context, len(workload.batches) + 1)
    workload.warnings.extend(warnings)
    if not procs:
        raise UserError(f"{path} queues no jobs.", hint="End it with a line such as `queue 10`.")
    ensure_runtimes(path, shared, procs, runtime_s)
    shared.pop(attr.USER_LOG, None)
    workload.batches.append(_batch(path, context, shared, procs))


def _batch(path: str, context: Context, shared: WireAd, procs: list[WireAd]) -> Batch:
    for name in (OWNER, ARRIVAL, attr.OWNER):
        if any(key.lower() == name.lower() for proc in procs for key in proc):
            raise UserError(
                f"{path}: {name} differs between its jobs, which are submitted together.",
                hint="Give each submission a file of its own, or make jobs wait with start_after.",
            )
    ad = ClassAd.from_wire(shared)
    owner = ad.string(OWNER if OWNER in ad or attr.OWNER not in ad else attr.OWNER, context.now, "")
    if not re.fullmatch(r"[\w.$-]{1,100}", owner) and (OWNER in ad or attr.OWNER in ad):
        raise UserError(
            f"{path}: {OWNER} is no user's name.", expected='a name in double quotes, such as "ada"'
        )
    after_s = ad.real(ARRIVAL, context.now, -1.0) if ARRIVAL in ad else 0.0
    if not 0 <= after_s <= MAX_NUMBER:
        raise UserError(
            f"{path}: {ARRIVAL} is not valid.", expected="seconds after the start, up to ten years"
        )
    return Batch(path, owner or context.owner, after_s, shared, procs)
