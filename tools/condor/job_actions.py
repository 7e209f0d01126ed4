"""condor_rm, condor_hold, condor_release, condor_suspend, condor_continue and condor_vacate_job.

As in HTCondor, jobs named by id are acted on and reported one by one, and everything else that the command
line names is one more request. Each of the two fails only if it changes no job at all.
"""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from roost.client.pool import Pool
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Acted, JobAction, Selection

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser


class _Wording(NamedTuple):
    verb: str
    done: str
    wrong_status: str
    already_done: str
    number: int
    """HTCondor's code for the action."""


_WORDINGS: dict[JobAction, _Wording] = {
    "hold": _Wording("hold", "held", "cannot be held: it has ended", "already held", 1),
    "release": _Wording("release", "released", "not held to be released", "already released", 2),
    "remove": _Wording("remove", "marked for removal", "cannot be removed", "already marked for removal", 3),
    "force_remove": _Wording(
        "force removal of",
        "removed locally (remote state unknown)",
        "not in `X' state to be forcibly removed",
        "already marked for forced removal",
        4,
    ),
    "vacate": _Wording("vacate", "vacated", "not running to be vacated", "already vacating", 5),
    "vacate_fast": _Wording(
        "fast-vacate", "fast-vacated", "not running to be fast-vacated", "already vacating", 6
    ),
    "suspend": _Wording("suspend", "suspended", "not running to be suspended", "already suspended", 8),
    "continue": _Wording("continue", "continued", "not running to be continued", "already running", 9),
}
_VARIANTS: dict[str, JobAction] = {"forcex": "force_remove", "fast": "vacate_fast"}
# In the order of HTCondor's result codes, from 1.
_OUTCOMES = ("changed", "not_found", "wrong_status", "already_done", "denied", "limit_exceeded")


def _parser(name: str, purpose: str, *flags: Flag) -> Parser:
    return Parser(
        f"{name} [options] (CLUSTER | CLUSTER.PROC | OWNER | -constraint EXPR | -all)...\n{purpose}",
        job_selection.CONSTRAINT_FLAG,
        Flag("a|ll", help="Every job that you may change"),
        Flag("held hol|d", help="Only held jobs"),
        Flag("r|eason", "TEXT", "Record this as the reason"),
        *flags,
        Flag("tot|als", help="Count the outcomes"),
        Flag("l|ong", help="Print the outcomes as an ad"),
        *job_selection.SCHEDD_FLAGS,
        Flag("ad|dr", refused="Name the schedd with -name."),
        VERSION_FLAG,
    )


class _Action:
    """Applies one action to jobs, and prints the outcome in HTCondor's words."""

    def __init__(self, pool: Pool, action: JobAction, options: Options) -> None:
        self._pool = pool
        self._action = action
        self._options = options
        self._wording = _WORDINGS[action]
        if action == "remove" and "transfer" in options:
            self._wording = self._wording._replace(done="marked for removal after file transfer")

    def on_each(self, jobs: list[JobId]) -> bool:
        acted = self._act(Selection(jobs))
        obstacles, wording = dict(acted.unchanged), self._wording
        for job in jobs:
            match obstacles.get(job):
                case None:
                    print(f"Job {job} {wording.done}")
                case "not_found":
                    _print_error(f"Job {job} not found")
                case "denied":
                    _print_error(f"Permission denied to {wording.verb} job {job}")
                case "wrong_status":
                    _print_error(f"Job {job} {wording.wrong_status}")
                case "already_done":
                    _print_error(f"Job {job} {wording.already_done}")
                case "limit_exceeded":
                    _print_error(f"Job {job} cannot be released again: it has reached SYSTEM_MAX_RELEASES")
        return bool(acted.changed)

    def on_all(self, selection: Selection, description: str) -> bool:
        acted = self._act(selection)
        if limited := sum(obstacle == "limit_exceeded" for _, obstacle in acted.unchanged):
            _print_error(f"SYSTEM_MAX_RELEASES keeps {limited} of the {description} held")
        if acted.changed:
            print(f"All {description} have been {self._wording.done}")
            return True
        if not any(any(counts.values()) for counts in job_selection.overview(self._pool).totals.values()):
            _print_error("There are no jobs in the queue")
            return True
        _print_error(f"Couldn't find/{self._wording.verb} all {description}")
        return False

    def _act(self, selection: Selection) -> Acted:
        options = self._options
        acted = self._pool.act(
            self._action,
            selection,
            options.value("reason") or "",
            options.integer("subcode") or 0,
            "transfer" in options,
        )
        if "totals" in options:
            counts = Counter(obstacle for _, obstacle in acted.unchanged)
            print(
                f"{len(acted.changed)} Succeeded, 0 Failed, {counts['not_found']} Not Found, "
                f"{counts['wrong_status']} Bad Status, {counts['already_done']} Already Done, "
                f"{counts['denied']} Permission Denied"
            )
        elif "long" in options:
            print(f"ActionResult = {int(bool(acted.changed))}\nActionResultType = 1")
            print(f"JobAction = {self._wording.number}")
            for job, outcome in sorted([*((job, "changed") for job in acted.changed), *acted.unchanged]):
                print(f"job_{job.cluster}_{max(job.proc, 0)} = {_OUTCOMES.index(outcome) + 1}")
            print()
        return acted


def _run(parser: Parser, action: JobAction, arguments: list[str]) -> int:
    options = parser.parse(arguments)
    constraints, held = options.values("constraint"), "held" in options
    if "all" in options and (constraints or options.words):
        raise parser.error("can't mix -all with other constraints")
    if not all(text.strip() for text in constraints + options.words):
        raise parser.error("An empty constraint or name selects no jobs. For every job, use -all.")
    named = job_selection.selection_of(options.words, [*constraints, "JobStatus == 5" if held else ""])
    # HTCondor ignores a constraint for jobs named by id. Obeying it can only spare jobs.
    single = [] if named.constraint else [job for job in named.ids if job.proc != WHOLE_CLUSTER]
    rest = Selection(sorted(set(named.ids).difference(single)), named.owners, named.constraint)
    has_rest = bool(rest.ids or rest.owners or rest.constraint or "all" in options)
    if not single and not has_rest:
        raise parser.error("You did not specify any jobs")
    variant = options.last(*_VARIANTS)
    with job_selection.open_pool(options) as pool:
        request = _Action(pool, _VARIANTS[variant.name] if variant else action, options)
        succeeded = request.on_each(single) if single else True
        if has_rest:
            succeeded &= request.on_all(
                rest, ("held jobs" if held else "jobs") + _describe(rest, constraints)
            )
    return 0 if succeeded else 1


def _describe(selection: Selection, constraints: list[str]) -> str:
    match selection.ids, selection.owners, constraints:
        case [], [], []:
            return ""
        case [job], [], [] if job.proc == WHOLE_CLUSTER:
            return f" in cluster {job}"
        case [], [owner], []:
            return f' of user "{owner}"'
    clauses = list(filter(None, [*constraints, job_selection.named_clause(selection)]))
    text = clauses[0] if len(clauses) == 1 else " && ".join(f"({clause})" for clause in clauses)
    return f" matching constraint ({text})"


def _print_error(text: str) -> None:
    print(text, file=sys.stderr)


def _command(name: str, action: JobAction, purpose: str, *flags: Flag) -> Callable[[], int]:
    return command(partial(_run, _parser(name, purpose, *flags), action))


condor_rm = _command(
    "condor_rm",
    "remove",
    "Remove jobs from the queue, ending those that run.",
    Flag("f|orcex", help="Drop removed jobs at once, without waiting for their nodes"),
    Flag("tr|ansfer", help="Bring back running jobs' output files as they stand"),
)
condor_hold = _command(
    "condor_hold",
    "hold",
    "Keep jobs from running until they are released, ending those that run.",
    Flag("s|ubcode", "N", "Set HoldReasonSubCode"),
)
condor_release = _command("condor_release", "release", "Let held jobs run again.")
condor_suspend = _command("condor_suspend", "suspend", "Pause running jobs, which keep their slots.")
condor_continue = _command("condor_continue", "continue", "Resume suspended jobs.")
condor_vacate_job = _command(
    "condor_vacate_job",
    "vacate",
    "End running jobs and put them back in the queue.",
    Flag("f|ast", help="Kill them at once"),
)
