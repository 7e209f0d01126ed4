"""Show who submitted, changed or removed what, and what administrators did."""

import argparse
import json
from typing import Any

from roost.base.errors import UserError
from roost.client.admin.personal_pool import PersonalPool
from roost.client.jobs.ids import job_id
from roost.daemons.common import audit_log
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId

from ._pool import pool_parser

_COLUMNS = ("time", "who", "action")


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    job = job_id(options.job) if options.job else None
    if options.job and job is None:
        raise UserError(f"'{options.job}' is not a job.", expected="CLUSTER or CLUSTER.PROC")
    for entry in audit_log.entries(PersonalPool(options.dir).config()):
        people = (None, entry["who"], entry["who"].rpartition("@")[0], entry.get("sudo_user"))
        if options.user in people and (job is None or _concerns(entry, job)):
            print(json.dumps(entry) if options.json else _line(entry))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("audit", "Print this machine's audit log, oldest first. Only the pool's owner may.")
    parser.add_argument("--user", help="only what this user did")
    parser.add_argument("--job", metavar="ID", help="only what concerns this job or cluster")
    parser.add_argument("--json", action="store_true", help="print an object on each line")
    return parser


def _concerns(entry: dict[str, Any], job: JobId) -> bool:
    """Whether the entry lists the job, as "12", "12.3" or within "12.0-99"."""
    for listed in (*entry.get("jobs", ()), *entry.get("denied", ())):
        cluster, _, procs = listed.partition(".")
        first, _, last = procs.partition("-")
        if cluster == str(job.cluster) and (
            not first or job.proc == WHOLE_CLUSTER or int(first) <= job.proc <= int(last or first)
        ):
            return True
    return False


def _line(entry: dict[str, Any]) -> str:
    """Details are printed as JSON, so that no user's text can forge a line or control the terminal."""
    details = {name: value for name, value in entry.items() if value and name not in (*_COLUMNS, "format")}
    return " ".join(
        [*map(entry.__getitem__, _COLUMNS), *(f"{n}={json.dumps(v)}" for n, v in details.items())]
    )
