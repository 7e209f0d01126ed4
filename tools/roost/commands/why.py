"""Say why a job waits, is held or failed, and what to do about it."""

import argparse

from roost.base.errors import UserError
from roost.base.wording import counted
from roost.classads import ClassAd
from roost.client.explain.why import Explainer
from roost.client.jobs.ids import job_id
from roost.client.pool import ALL_JOBS
from roost.config import Config
from roost.jobs import attributes as attr
from roost.jobs.policy import JobPolicy
from roost.matching.explain import Report, obstacles
from roost.matching.explain.reports import JobFacts, job_report
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId

from ...common import job_selection
from ._reports import add_json_option, read_machines, read_saved, show

MAX_GROUPS_SHOWN = 10
SAVED_JOBS_SHOWN = 20


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    job = job_id(options.job) if options.job else None
    if options.job and job is None:
        hint = f"For a submit file: roost check {options.job}"
        raise UserError(f"{options.job} is not a job's id.", expected="12.3, or 12 for a cluster", hint=hint)
    if options.job_ad or options.machines:
        reports = _from_files(job, options.job_ad, options.machines)
    else:
        with job_selection.open_pool() as pool:
            reports = [_from_pool(Explainer(pool), job, options.node)]
    show(reports, options.json, as_list=len(reports) > 1)
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="roost why", description=__doc__)
    parser.add_argument(
        "job", nargs="?", metavar="JOB", help="12.3, or 12 for a cluster or a DAG (default: all that wait)"
    )
    parser.add_argument("node", nargs="?", metavar="NODE", help="one node of that DAG")
    parser.add_argument("--job-ad", metavar="FILE", help="the job as `condor_q -long` or -json printed it")
    parser.add_argument("--machines", metavar="DUMP", help="the slots as `condor_status -long` or -json did")
    add_json_option(parser)
    return parser


def _from_pool(explainer: Explainer, job: JobId | None, node: str | None) -> Report:
    if job is None:
        return _queue_report(explainer)
    if node is not None:
        from roost.client.explain.why_dag import node_report

        return node_report(explainer, job.cluster, node)
    return explainer.cluster(job.cluster) if job.proc == WHOLE_CLUSTER else explainer.job(job)


def _queue_report(explainer: Explainer) -> Report:
    groups = explainer.waiting_groups(ALL_JOBS)
    if not groups:
        return Report("", "queue", "No job is idle or held. For one that has ended: roost why JOB")
    findings = [finding for ids in groups[:MAX_GROUPS_SHOWN] for finding in explainer.group_findings(ids)]
    total = sum(map(len, groups))
    rest = f" These are the {MAX_GROUPS_SHOWN} largest groups of {len(groups):,}." * (
        len(groups) > MAX_GROUPS_SHOWN
    )
    return Report(
        "", "queue", f"{counted(total, 'job')} {'waits' if total == 1 else 'wait'}.{rest}", findings
    )


def _from_files(wanted: JobId | None, job_file: str | None, dump: str | None) -> list[Report]:
    """Whichever of the job and the machines has no file comes from the pool."""
    if dump:
        slots, now = read_machines(dump)
    else:
        with job_selection.open_pool() as pool:
            slots, now = pool.ads(), pool.now
    reports, policy = [], JobPolicy.from_config(Config())
    for job in _jobs(wanted, job_file)[:SAVED_JOBS_SHOWN]:
        facts = JobFacts(job, waits=obstacles(job, slots, now), releases=policy.release_rules(job, now))
        reports.append(job_report(facts, now))
    return reports


def _jobs(wanted: JobId | None, job_file: str | None) -> list[ClassAd]:
    if job_file is None:
        if wanted is None:
            raise UserError("--machines needs a job.", hint="Name one, or give its ad with --job-ad FILE.")
        with job_selection.open_pool() as pool:
            return [ClassAd.from_wire(pool.explain(wanted._replace(proc=max(wanted.proc, 0))).ad)]
    jobs = read_saved(job_file, "Job", "Requirements", "condor_q -long JOB")
    if wanted is not None:
        jobs = [job for job in jobs if wanted in _names_of(job)]
    if not jobs:
        raise UserError(f"{job_file} has no job {wanted}.")
    return jobs


def _names_of(job: ClassAd) -> list[JobId]:
    return [JobId(job.get(attr.CLUSTER_ID), proc) for proc in (job.get(attr.PROC_ID), WHOLE_CLUSTER)]
