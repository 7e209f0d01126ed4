"""Queue again the jobs of a cluster that failed or were removed."""

import argparse
import re

from roost.base.errors import UserError
from roost.base.wording import listed
from roost.client.jobs.ids import job_id
from roost.client.jobs.rerun import rerun

from ...common import job_selection
from ...common.entry import warn

MAX_JOBS_NAMED = 8

_EPILOG = """Each job keeps its arguments, inputs and outputs. A job whose rerun is queued or has succeeded is
left out."""


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    if (target := job_id(options.cluster)) is None:
        raise UserError(f"{options.cluster} is not a cluster.", expected="12, or 12.3 for one job")
    commands = dict(map(_command, options.commands))
    with job_selection.open_pool() as pool:
        done = rerun(pool, target, commands)
    warn(done.warnings)
    if not done.sources:
        print(f"No job of {target} needs to run again.")
        return 0
    print(f"Running {listed(done.sources, MAX_JOBS_NAMED)} again.")
    print(f"{len(done.sources)} job(s) submitted to cluster {done.cluster}.")
    if done.is_spooled:
        print(f"When they end, fetch their outputs: condor_transfer_data {done.cluster}")
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="roost rerun", description=__doc__, epilog=_EPILOG)
    parser.add_argument("cluster", metavar="CLUSTER", help="12, or 12.3 for one job")
    parser.add_argument(
        "commands",
        nargs="*",
        metavar="NAME=VALUE",
        help="a submit command or macro to change, as request_memory=4GB",
    )
    return parser


def _command(word: str) -> tuple[str, str]:
    if (found := re.fullmatch(r"\s*(\+?[\w.]+)\s*=(.*)", word, re.DOTALL)) is None:
        raise UserError(f"{word} is not a submit command.", expected="NAME=VALUE, as in request_memory=4GB")
    return found[1], found[2].strip()
