"""condor_run: run a shell command as a job, wait for it, and pass on its output and exit status."""

import os
import shutil
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from roost.base.errors import UserError
from roost.classads import unparse
from roost.client.jobs.submission import submit
from roost.client.pool import Pool
from roost.client.transport.identity import user_name
from roost.jobs import attributes as attr
from roost.jobs.events import ENDINGS, Code, JobEvent, LogFollower
from roost.jobs.submit import Context, Description, Submission, expand
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from ..common import job_selection
from ..common.advice import warn_of_unmatchable
from ..common.entry import command, warn
from ..common.options import VERSION_FLAG, Flag, Options, Parser

PARSER = Parser(
    "condor_run [options] COMMAND...\n"
    "Run a shell command as a job in this folder, and wait for its output and exit status.\n"
    "CONDOR_REQUIREMENTS, CONDOR_ARCH and CONDOR_OPSYS in the environment choose the machine.",
    Flag("u|niverse", "UNIVERSE", "Run in this universe"),
    Flag("a|ppend", "COMMAND", "Add a submit command, such as request_memory=2G"),
    Flag("getenv", help="Give the job this environment"),
    VERSION_FLAG,
    options_first=True,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    if not options.words:
        raise PARSER.error("condor_run needs a command.")
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, signal.default_int_handler)
    # The files are in this folder, which a node that shares the file system can see.
    with job_selection.open_pool() as pool, TemporaryDirectory(prefix=".condor_run.", dir=".") as name:
        folder = Path(os.path.abspath(name))
        job = _submit(pool, options, folder)
        try:
            ending = _wait(folder / "log")
        except (KeyboardInterrupt, UserError):
            pool.act("remove", Selection([job]), "condor_run has ended")
            raise
        for path, stream in ((folder / "out", sys.stdout), (folder / "err", sys.stderr)):
            if path.exists():
                with path.open("rb") as file:
                    shutil.copyfileobj(file, stream.buffer)
    return _exit_status(ending)


def _submit(pool: Pool, options: Options, folder: Path) -> JobId:
    script = folder / "command"
    script.write_bytes(os.fsencode(f"#!{os.environ.get('SHELL') or '/bin/sh'}\n{' '.join(options.words)}\n"))
    script.chmod(0o700)
    place = str(folder).replace("$", "$(DOLLAR)")
    commands = {
        "executable": f"{place}/{script.name}",
        "log": f"{place}/log",
        "output": f"{place}/out",
        "error": f"{place}/err",
        "universe": options.value("universe"),
        "getenv": "getenv" in options,
        "requirements": _requirements(),
    }
    description = Description.of({name: value for name, value in commands.items() if value}, "condor_run")
    appended = Description.parse("\n".join(options.values("append")), "-a")

    def make_job(context: Context, cluster: int) -> Submission:
        made = expand(description, context, cluster, after=appended, count=1)
        if made.cluster.get(attr.USER_LOG) != str(folder / "log"):
            raise UserError(
                "condor_run follows the job in a log of its own, so -append cannot set `log`.",
                hint="To keep a log, use condor_submit.",
            )
        return made

    submission = submit(pool, make_job)
    # A warning's other lines give its place in a submit file, and there is none.
    warn(warning.partition("\n")[0] for warning in submission.warnings)
    warn_of_unmatchable(pool, user_name(pool.config), submission.cluster, submission.jobs)
    return JobId(int(submission.cluster[attr.CLUSTER_ID]), 0)


def _requirements() -> str:
    clauses = [f"({text})"] if (text := os.environ.get("CONDOR_REQUIREMENTS")) else []
    for name in ("Arch", "OpSys"):
        if value := os.environ.get(f"CONDOR_{name.upper()}"):
            clauses.append(f"{name} == {unparse(value)}")
    return " && ".join(clauses)


def _wait(log: Path) -> JobEvent:
    with LogFollower(log) as follower:
        while True:
            for event in follower.wait():
                if event.code == Code.JOB_HELD:
                    reason = event.details.get(attr.HOLD_REASON)
                    warn([f"Job {event.cluster}.0 is held: {reason}\n  Release it, or press Ctrl-C."])
                elif event.code in ENDINGS:
                    return event


def _exit_status(ending: JobEvent) -> int:
    if ending.code == Code.JOB_ABORTED:
        raise UserError(f"The job was aborted: {ending.details.get('Reason', 'no reason was given')}")
    if number := ending.details.get("TerminatedBySignal"):
        print(f"Condor job killed by signal {number}.", file=sys.stderr)
        return 128 + int(number)
    return int(ending.details["ReturnValue"])


main = command(run)
