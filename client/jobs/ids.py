"""Job ids, expressions and the names of daemons, as people type them."""

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, ParseError, parse
from roost.config import Config
from roost.jobs import attributes as attr
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId

MAX_ID_DIGITS = 10
NO_JOB = JobId(0, 0)
"""Selects nothing, where an empty list of ids would select every job."""


def job_id(text: str) -> JobId | None:
    """Parse "12.3", or "12" for the whole cluster. Returns None for anything else."""
    parts = text.removesuffix(".").split(".")
    if len(parts) > 2 or not all(part.isdecimal() and len(part) <= MAX_ID_DIGITS for part in parts):
        return None
    return JobId(int(parts[0]), int(parts[1]) if parts[1:] else WHOLE_CLUSTER)


def id_clause(job: JobId) -> str:
    cluster = f"ClusterId == {job.cluster}"
    return cluster if job.proc == WHOLE_CLUSTER else f"({cluster} && ProcId == {job.proc})"


def id_of(job: ClassAd) -> JobId:
    return JobId(job[attr.CLUSTER_ID], job[attr.PROC_ID])


def constraint(where: str | Expr | None) -> str:
    """Convert a constraint in the old syntax, as -constraint takes it, to the syntax that the pool takes."""
    if not where:
        return ""
    try:
        return (where if isinstance(where, Expr) else parse(where, old=True)).wire.decode()
    except ParseError as error:
        raise UserError(f'Parse error in constraint expression "{where}"', outcome=str(error)) from None


def is_named(full_name: str, name: str) -> bool:
    """Whether `name` is "slot1@host.domain" or its host, with or without the domain."""
    prefix, _, host = full_name.lower().rpartition("@")
    hosts = (host, host.partition(".")[0])
    return name.lower() in (*hosts, *(f"{prefix}@{each}" for each in hosts))


def check_is_selected(config: Config, pool: str) -> None:
    """Raise UserError unless `pool` names the pool of `config`, the only one that Roost's clients reach."""
    hosts = config.expand("localhost $(HOSTNAME) $(FULL_HOSTNAME) $(CONDOR_HOST)").lower().split()
    if pool.lower().partition(":")[0] not in hosts:
        raise UserError(
            f"{pool} is not the selected pool.",
            hint="Select a pool by setting CONDOR_CONFIG to its condor_config.",
        )
