"""Say what would go wrong with a submit file or a DAG, without submitting it."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from functools import cache, partial
from itertools import chain

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.admin.configured_slots import folder_config, has_startd_cron, slots_of
from roost.client.explain.why import Explainer
from roost.client.pool import Pool
from roost.config import Config, load
from roost.config.pool_paths import pool_is_running
from roost.config.settings.pool import BROKER_URL
from roost.config.timezone import use_timezone
from roost.jobs.dag.detection import is_dag_file
from roost.jobs.dependencies import Dependency
from roost.jobs.submit import Context
from roost.matching.explain import Finding, Report, obstacles
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from ...common import job_selection
from ..checking.dags import check_dag
from ..checking.jobs import Checker, check_description
from ._reports import add_json_option, read_machines, show
from ._sites import add_like_option, mention_likeness

_NOT_MATCHED = Finding(
    "no_machines",
    "That pool has no node of its own, so the requests and requirements were not checked.",
    fix="Save the nodes that join it with `condor_status -long > machines.txt`, and use --machines.",
)


def run(arguments: list[str]) -> int:
    options = (parser := make_parser()).parse_args(arguments)
    if options.machines and options.like:
        parser.error("argument --like: not allowed with argument --machines")
    if options.machines:
        report = _check(options.file, _checker(load(), *read_machines(options.machines), rules=False))
    elif options.config or options.like or not _has_pool():
        with folder_config(options.config, options.like) as config:
            use_timezone(config)
            checker = _checker(config, slots_of(config, now := time.time()), now, rules=True)
            checker.ads_may_grow = has_startd_cron(config)
            report = _check(options.file, checker)
        mention_likeness(options.like)
        if not (options.config or options.like):
            print("No pool is running, so this is for the one that `roost run` would start.", file=sys.stderr)
    else:
        report = _against_the_pool(options.file)
    show([report], options.json)
    return int(report.never)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost check", description=f"{__doc__} Exits with 1 if a job could never run."
    )
    parser.add_argument("file", metavar="FILE", help="a submit file or a DAG")
    against = parser.add_mutually_exclusive_group()
    against.add_argument("--config", metavar="FOLDER", help="against the pool that this folder describes")
    against.add_argument("--machines", metavar="DUMP", help="against saved `condor_status -long` or -json")
    add_like_option(parser)
    add_json_option(parser)
    return parser


def _has_pool() -> bool:
    """Whether the user has chosen a pool, or the default one is running."""
    return bool(os.environ.get("CONDOR_CONFIG") or (config := load())[BROKER_URL] or pool_is_running(config))


def _checker(config: Config, slots: Sequence[ClassAd], now: float, rules: bool) -> Checker:
    def obstacles_to(job: ClassAd, now: float) -> list[Finding]:
        return [_NOT_MATCHED if f.kind == _NOT_MATCHED.kind else f for f in obstacles(job, slots, now)]

    return Checker(Context(config, now=now), slots, obstacles_to, rules)


def _against_the_pool(path: str) -> Report:
    with job_selection.open_pool() as pool:
        explainer = Explainer(pool)
        try:
            slots = explainer.slots
        except UserError as error:
            error.outcome = "To check with no pool running, add --config FOLDER or --machines DUMP."
            raise
        checker = Checker(Context(pool.config, now=pool.now), slots, explainer.obstacles, rules=True)
        checker.has_job = cache(partial(_has_job, pool))
        return _check(path, checker)


def _has_job(pool: Pool, named: Dependency) -> bool:
    """A job that its cluster has yet to make counts too."""
    whole = Selection([JobId(named.cluster, WHOLE_CLUSTER)])
    samples = chain.from_iterable(look(whole, ["TotalSubmitProcs"], 1) for look in (pool.jobs, pool.history))
    return any((named.proc or 0) < sample.integer("TotalSubmitProcs", pool.now, 1) for sample in samples)


def _check(path: str, checker: Checker) -> Report:
    return (check_dag if is_dag_file(path) else check_description)(path, checker)
