"""Run a command as a job, with no submit file: roost submit --at 16:00 -- ./analyse data.csv"""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.client.jobs.submission import needs_spool, send_inputs, submit
from roost.client.pool import Pool
from roost.config import load
from roost.jobs import attributes as attr
from roost.jobs.arguments import join_new, wrap
from roost.jobs.submit import MAX_JOBS, Context, Description, Submission, expand
from roost.jobs.submit.values import MIB, to_size
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId

from ...common.entry import warn

if TYPE_CHECKING:
    from roost.client import Job

INDEX_VARIABLE = "ROOST_ARRAY_INDEX"
SIGNAL_EXIT_BASE = 128

_EPILOG = f"""The job gets your environment and starts in this folder. On a node that cannot see the folder,
the files that the command line names are sent along, and new files come back. What the job prints goes to
roost-ID.out and roost-ID.err. Each job of an array finds its number in ${INDEX_VARIABLE}. From another
machine than the schedd's the job is spooled, and --wait or condor_transfer_data fetches its outputs."""
_COMMANDS = {
    "at": "start_after",
    "queue": "batch_queue",
    "after": "depends_on",
    "cpus": "request_cpus",
    "memory": "request_memory",
    "name": "batch_name",
}


def run(arguments: list[str]) -> int:
    options = _parse(arguments)
    indexes = None if options.array is None else array_indexes(options.array)
    description = describe(options)
    items = None if indexes is None else [{"index": index} for index in indexes]

    def make_jobs(context: Context, cluster: int) -> Submission:
        context.environment = {name: _escape_match_macros(value) for name, value in os.environ.items()}
        return expand(description, context, cluster, count=1, items=items, warn_unused=False)

    with Pool(load(subsystem="SUBMIT")) as pool:
        submission = submit(pool, make_jobs, spool=(spool := needs_spool(pool)))
        if spool:
            send_inputs(pool, submission)
    warn(submission.warnings)
    cluster = submission.cluster[attr.CLUSTER_ID]
    print(JobId(cluster, 0 if indexes is None else WHOLE_CLUSTER), flush=True)
    if spool and not options.wait:
        print(f"When it ends, fetch its outputs: condor_transfer_data {cluster}", file=sys.stderr)
    return _wait(cluster, spool) if options.wait else 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.command[:1] == ["--"]:
        del options.command[0]
    if not options.command:
        parser.error("give a command, as in: roost submit -- ./analyse data.csv")
    if options.cpus is not None and options.cpus < 1:
        parser.error("--cpus must be at least 1")
    if options.memory is not None and not to_size(options.memory, MIB):
        parser.error(f"--memory needs a size such as 512M or 4G, not '{options.memory}'")
    if options.after:
        # Each --after starts afresh: a bare id in one does not take the condition of the one before.
        options.after = ",".join(f"afterok:{spec}" if spec[:1].isdigit() else spec for spec in options.after)
    return options


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost submit",
        usage="%(prog)s [options] -- COMMAND...",
        description="Run a command as a job, with no submit file, and print the job's id.",
        epilog=_EPILOG,
    )
    parser.add_argument("--at", metavar="TIME", help="start no sooner than 16:00, 'now + 2 hours' or a date")
    parser.add_argument("--queue", metavar="NAME", help="one of the queues that `roost queues` lists")
    parser.add_argument(
        "--after", metavar="SPEC", action="append", help="jobs to wait for, as afterok:12,afterany:13.0"
    )
    parser.add_argument("--cpus", metavar="N", type=int, help="cores (default: 1)")
    parser.add_argument("--memory", metavar="SIZE", help="memory, as 512M or 4G")
    parser.add_argument("--array", metavar="RANGE", help="a job for each number in 1-100, 0-90:10 or 1,5,8-9")
    parser.add_argument("--name", help="what condor_q calls the job")
    parser.add_argument("--wait", action="store_true", help="wait for the end, and exit as the job did")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    return parser


def array_indexes(text: str) -> list[int]:
    ranges = []
    for part in text.split(","):
        found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18})(?::([1-9]\d{0,17}))?)?", part.strip())
        numbers = (
            range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)) if found else range(0)
        )
        if not numbers:
            raise UserError(f"--array {text}: '{part}' is not a range.", expected="1-100, 0-90:10 or 1,5,8-9")
        ranges.append(numbers)
    if sum(map(len, ranges)) > MAX_JOBS:
        raise UserError(f"--array {text} is over the limit of {MAX_JOBS:,} jobs in one submission.")
    return list(dict.fromkeys(index for numbers in ranges for index in numbers))


def describe(options: argparse.Namespace) -> Description:
    name, *words = options.command
    program = shutil.which(name)
    if program is None:
        raise UserError(f"{name}: command not found.", hint=_advice_for_missing(name))
    commands = {
        "executable": os.path.abspath(program),
        "arguments": wrap(join_new(words)),
        "getenv": "true",
        **{command: getattr(options, option) for option, command in _COMMANDS.items()},
    }
    if "/" not in name:
        commands["transfer_executable"] = "false"
    if files := ",".join(_named_files(words)):
        commands.update(transfer_input_files=files, preserve_relative_paths="true")
    # What the user typed is only text: a dollar sign in it starts no macro.
    literal = {
        key: _escape_match_macros(str(value)).replace("$", "$(DOLLAR)")
        for key, value in commands.items()
        if value is not None
    }
    stem = "roost-$(Cluster).$(Process)"
    if options.array is not None:
        stem = "roost-$(Cluster).$(index)"
        literal["environment"] = f'"{INDEX_VARIABLE}=$(index)"'
    return Description.of({**literal, "output": f"{stem}.out", "error": f"{stem}.err"}, "roost submit")


def _escape_match_macros(text: str) -> str:
    """Escape `$$(NAME)`, which would be filled in from the slot when the job starts."""
    return text.replace("$$(", "$$(DOLLARDOLLAR)(")


def _advice_for_missing(name: str) -> str:
    if os.path.isfile(name):
        if not os.access(name, os.X_OK):
            return f"If it is a program: chmod +x {name}. If it is a submit file: condor_submit {name}"
        return f"To run the one in this folder, write ./{name}"
    return "To run a line of shell: roost submit -- sh -c '...'" if " " in name else ""


def _named_files(words: list[str]) -> Iterator[str]:
    """The arguments, and the values in `--option=value`, that are files or folders below this one."""
    candidates = (word.partition("=")[2] if word.startswith("-") else word for word in words)
    for path in dict.fromkeys(os.path.normpath(word) for word in candidates if word):
        is_below = path.split("/")[0] not in ("", ".", "..")
        if is_below and "," not in path and path == path.strip() and os.path.exists(path):
            yield path


def _wait(cluster: int, is_spooled: bool) -> int:
    """Wait until every job has ended or is held. Returns the status of the first that did not succeed."""
    from roost.client import Client, Status

    with Client() as client:
        jobs = client.wait(cluster, until=Status.HELD, attributes=())
        if is_spooled:
            client.retrieve(cluster)
    return next(filter(None, [_status(job) for job in jobs]), 0)


def _status(job: "Job") -> int:
    if job.exit_signal:
        return SIGNAL_EXIT_BASE + job.exit_signal
    if job.exit_code is None:
        outcome = f"is held: {job.hold_reason}" if job.hold_reason else "was removed."
        print(f"Job {job.id} {outcome}", file=sys.stderr)
        return 1
    return job.exit_code
