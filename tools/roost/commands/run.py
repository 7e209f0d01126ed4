"""Run one submit file or DAG on a throw-away pool, and show its progress."""

import argparse
import os
import signal
import sys
import time
from contextlib import suppress
from itertools import islice
from types import FrameType

from roost.base.errors import UserError
from roost.base.wording import counted, listed
from roost.client.api.temporary import TemporaryPool
from roost.client.explain.why import Explainer, jobs_label
from roost.client.jobs.submission import submit
from roost.client.pool import ALL_JOBS, Pool
from roost.config.timezone import use_timezone
from roost.jobs import attributes as attr
from roost.jobs.dag.detection import is_dag_file
from roost.jobs.submit import Description, expand
from roost.matching.explain import Finding, Report
from roost.matching.explain.wording import machines_of, span
from roost.protocol.messages.common import JobId

from ...common.entry import warn
from ..running.advice import shared_file_advice
from ..running.monitor import MAX_GROUPS_SHOWN, RunMonitor
from ..running.progress import display
from ._sites import add_like_option, mention_likeness

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SIGNAL_EXIT_BASE = 128
REMOVAL_TIMEOUT_S = 3
MAX_FAILURES_READ = 1000


class _Stopped(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    description = None if is_dag_file(options.file) else Description.read(options.file)
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _stop)
    temporary = TemporaryPool(config=options.config, like=options.like)
    mention_likeness(options.like)
    try:
        temporary.start()
        try:
            status = _run(temporary, options.file, description)
        finally:
            _remove_remaining_jobs(temporary)
        if status and not (options.config or options.like):
            _mention_configuration(options.file)
        return status
    except _Stopped as stopped:
        print("Interrupted. The jobs that had not ended were removed.", file=sys.stderr)
        return _SIGNAL_EXIT_BASE + stopped.number
    finally:
        _ignore_signals()
        temporary.close()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost run", description=f"{__doc__} Exits with 0 if all succeeded."
    )
    parser.add_argument("file", metavar="FILE", help="a submit file or a DAG")
    parser.add_argument("--config", metavar="FOLDER", help="a folder with pool.conf, nodes/HOST.conf or both")
    add_like_option(parser)
    return parser


def _stop(number: int, _: FrameType | None) -> None:
    _ignore_signals()
    raise _Stopped(number)


def _ignore_signals() -> None:
    """Ignore the stop signals, so that clean-up is not cut short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _remove_remaining_jobs(temporary: TemporaryPool) -> None:
    """Remove the jobs, so that each has a last event and a DAG leaves a rescue file and no lock."""
    _ignore_signals()
    with suppress(UserError), Pool(temporary.config) as pool:
        if pool.act("remove", ALL_JOBS, "roost run ended").changed:
            temporary.wait(timeout=REMOVAL_TIMEOUT_S, attributes=())


def _run(temporary: TemporaryPool, path: str, description: Description | None) -> int:
    warn(temporary.warnings)
    use_timezone(temporary.config)
    os.environ["CONDOR_CONFIG"] = temporary.config_path  # For jobs that take it along with getenv.
    began, began_at = time.monotonic(), time.time()
    with temporary.borrow() as pool:
        with display(os.path.basename(path)) as progress:
            monitor = RunMonitor(pool, progress, is_dag=description is None)
            cluster, size = _submit(temporary, pool, path, description)
            what = counted(size, "job") if description else "the DAG"
            machines = listed(machines_of(pool.ads(attributes=["Machine"])))
            progress.print_line(f"Running {what} on {machines}." if machines else f"Running {what}.")
            stuck = monitor.follow(cluster, size)
        result, failed = monitor.outcome(), monitor.failed_jobs()
        if description is None and result.failed:
            failed = [JobId(cluster, 0)]  # Even while it still waits for nodes that can never run.
        findings = _failures(Explainer(pool), failed, is_dag=description is None)
        findings += [finding for finding in stuck if finding not in findings]
        if advice := shared_file_advice(pool, began_at):
            print(*Report(path, "advice", "Before you take it to a big pool:", advice).lines(), sep="\n")
    noun, took = "job" if description else "node", span(time.monotonic() - began)
    if not (failed or stuck) and result.succeeded == result.total:
        whole = f"The {noun}" if result.total == 1 else f"All {counted(result.total, noun)}"
        print(f"{whole} succeeded in {took}.")
        return 0
    left = result.total - result.succeeded - result.failed
    counts = {"succeeded": result.succeeded, "failed": result.failed, "can never run": left}
    summary = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
    print(
        *Report(path, "failed", f"Of {counted(result.total, noun)}: {summary}.", findings).lines(), sep="\n"
    )
    if any("condor_" in finding.fix for finding in findings):
        print(
            "This pool ends here, so in place of condor_release or condor_qedit, run the mended file again."
        )
    return 1


def _submit(
    temporary: TemporaryPool, pool: Pool, path: str, description: Description | None
) -> tuple[int, int]:
    """The cluster's id, and how many jobs it has."""
    if description is None:
        dag = temporary.submit_dag(path, update_submit=True)
        warn(dag.warnings)
        return dag.id, dag.size
    # This is a trial, so a factory's rows are all checked before anything runs.
    submission = submit(pool, lambda context, cluster: expand(description, context, cluster), late=False)
    warn(submission.warnings)
    if not submission.jobs:
        raise UserError(f"{path} queues no jobs.")
    return submission.cluster[attr.CLUSTER_ID], submission.size


def _failures(explainer: Explainer, failed: list[JobId], is_dag: bool) -> list[Finding]:
    """Explain each kind of failure now, because the pool will be gone afterwards."""
    if is_dag:
        return [finding for job in failed for finding in explainer.job(job).findings]
    groups: dict[object, tuple[Report, list[JobId]]] = {}
    for job in failed[:MAX_FAILURES_READ]:
        report = explainer.job(job)
        groups.setdefault(report.findings[0].text if report.findings else "", (report, []))[1].append(job)
    return [
        each
        for report, ids in islice(groups.values(), MAX_GROUPS_SHOWN)
        for each in report.about(jobs_label(ids))
    ]


def _mention_configuration(path: str) -> None:
    folder = os.path.dirname(path) or os.curdir
    if os.path.exists(os.path.join(folder, "pool.conf")) or os.path.isdir(os.path.join(folder, "nodes")):
        print(f"This ran on one plain node. To use the pool beside the file, add `--config {folder}`.")
