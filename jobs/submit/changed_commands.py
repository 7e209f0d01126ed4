"""Applying submit commands to a job that exists only as an ad.

A description is expanded with the commands and without, and the difference goes into the ad. That is a few
lines made from the ad or, if the commands involve the user's own macros, the job's submit file.
"""

import os
import re
from collections.abc import Iterator, Mapping
from copy import copy

from roost.base.errors import UserError
from roost.base.spelling import nearest
from roost.classads import ClassAd, Expr, WireAd

from .. import attributes as attr
from ..arguments import environment_of, join_new
from ..provenance import clauses_of
from ..status import Universe
from .commands import BY_NAME, find_command
from .context import Context
from .description import Description, Macros
from .draft import Draft, RuleCache, Warnings
from .expansion import Submission, expand
from .extended import extended_commands
from .job_template import ABSENT
from .related_commands import related_commands
from .rules.requirements import requirements

_MACRO = re.compile(r"(?<!\$)\$(?!ENV|RANDOM)\w*\((\w+)")
_BUILT_IN = {"cluster", "clusterid", "process", "procid", "jobid", "dollar", "year", "month", "day"}
_CARRIED_OVER = {
    "initialdir": attr.IWD,
    "should_transfer_files": "ShouldTransferFiles",
    "request_memory": attr.REQUEST_MEMORY,
    "request_gpus": "RequestGPUs",
    "success_exit_code": "JobSuccessExitCode",
    "stream_output": "StreamOut",
    "stream_error": "StreamErr",
    "accounting_group": "AcctGroup",
    "kill_sig": "KillSig",
}
"""Commands whose values affect what other commands do, and the attributes that hold those values."""
_ATTRIBUTES = {
    "arguments": ("Args", "Arguments"),
    "executable": (attr.CMD, "TransferExecutable"),
    "shell": ("Args", "Arguments", "TransferExecutable"),
    "input": ("In", "TransferIn"),
    "output": ("Out", "TransferOut"),
    "error": ("Err", "TransferErr"),
    "transfer_input_files": ("TransferInput",),
    "transfer_output_files": ("TransferOutput",),
    "rank": ("Rank",),
    "concurrency_limits": ("ConcurrencyLimits",),
    "retry_request_memory": ("RetryRequestMemory",),
    "retry_request_disk": ("RetryRequestDisk",),
}
"""What a command sets, where the table of commands does not say it all."""
_IDENTIFYING = (attr.CMD, attr.IWD, "Args", "Arguments", "In", "Out", "Err", "TransferInput")
_SIZES = {"ExecutableSize", "ImageSize", "DiskUsage", "TransferInputSizeMB"}

_Pair = tuple[WireAd, WireAd]
"""A job without the commands, and with them."""


class ChangedCommands:
    """Applies the same commands to jobs of one cluster. $(Cluster) keeps the value `cluster`."""

    def __init__(self, commands: Mapping[str, str], context: Context, cluster: int) -> None:
        self.warnings: dict[str, None] = {}
        self._commands = {Macros.key(name): value for name, value in commands.items()}
        if "queue" in self._commands:
            raise UserError("`queue` cannot be changed: each job is queued once.")
        self._as_given = commands
        self._context = copy(context)
        self._context.spool = False  # The ad already has what spooling adds.
        self._without_files = copy(self._context)
        self._without_files.touch_files = self._without_files.check_files = False
        self._known = list(filter(None, map(find_command, self._commands)))
        self._cluster = cluster
        extended = extended_commands(context)
        self._defined = [
            key
            for key in self._commands
            if not (key.startswith("my.") or find_command(key) or key in extended)
        ]
        self._used = {name.lower() for value in commands.values() for name in _MACRO.findall(value)}
        self._needs_file = bool(self._defined or self._used - _BUILT_IN)
        self._from_ads: dict[object, _Pair] = {}
        self._from_file: tuple[Submission, Submission] | None = None

    def apply(self, job: WireAd, proc: int) -> WireAd:
        """The job with the commands, as if its $(Process) were `proc`. Raises UserError."""
        before, after = self._pair_from_file(job, proc) if self._needs_file else self._pair_from_ad(job, proc)
        names = {
            name for name in before.keys() | after.keys() if before.get(name) != after.get(name)
        } - _SIZES
        # A command that restores the default makes no difference, and must still replace the job's value.
        for command in self._known:
            names.update(_ATTRIBUTES.get(command.name, (command.attribute,)))
        keys = set(map(str.lower, names))
        changed = {name: value for name, value in job.items() if name.lower() not in keys}
        changed |= {name: after[name] for name in names if name in after}
        if "environment" in keys:
            changed["Environment"] = _merged_environment(job, after)
        is_replaced = "requirements" in self._commands or self._own_clauses(before) != self._own_clauses(
            after
        )
        changed["Requirements"] = self._requirements(
            changed, self._own_clauses(after if is_replaced else job)
        )
        return changed

    def _pair_from_ad(self, job: WireAd, proc: int) -> _Pair:
        lines = {"universe": Universe(job[attr.JOB_UNIVERSE]).name}
        lines |= {
            command: str(job[name])
            for command, name in _CARRIED_OVER.items()
            if isinstance(job.get(name), str | int)
        }
        lines |= related_commands(job, [command.name for command in self._known])
        lines = {command: text.replace("$", "$(DOLLAR)") for command, text in lines.items()}
        key = (*lines.items(), proc if self._used else 0)
        if key not in self._from_ads:
            program = {"executable": "unchanged", "transfer_executable": "false"}
            changed = lines if "executable" in lines | self._commands else lines | program
            before = self._expand_one(lines | program, proc, {}, self._without_files)
            after = self._expand_one(changed, proc, self._as_given, self._context)
            self.warnings |= dict.fromkeys(after.warnings)
            self._from_ads[key] = _job_of(before, 0), _job_of(after, 0)
        return self._from_ads[key]

    def _expand_one(
        self, lines: Mapping[str, str], proc: int, commands: Mapping[str, str], context: Context
    ) -> Submission:
        return expand(
            Description.of(lines),
            context,
            self._cluster,
            after=commands,
            count=1,
            first_proc=proc,
            warn_unused=False,
        )

    def _pair_from_file(self, job: WireAd, proc: int) -> _Pair:
        self._from_file = self._from_file or self._expand_file(job, proc)
        before, after = (_job_of(made, proc) for made in self._from_file)
        if differing := next((name for name in _IDENTIFYING if before.get(name) != job.get(name)), None):
            raise self._macro_error(
                f"{job['JobSubmitFile']} now gives job {self._cluster}.{proc} another {differing}"
            )
        return before, after

    def _expand_file(self, job: WireAd, proc: int) -> tuple[Submission, Submission]:
        """Expand the job's submit file. No ad records where it was submitted, so likely folders are tried."""
        name = str(job.get("JobSubmitFile", ""))
        context = copy(self._without_files)
        for folder in (self._context.folder, job[attr.IWD], os.path.dirname(job[attr.CMD])):
            context.folder = folder
            if name and os.path.isfile(path := os.path.join(context.folder, name)):
                self._check_macros(description := Description.read(path))
                before = expand(description, context, self._cluster)
                if all(_job_of(before, proc).get(each) == job[each] for each in (attr.CMD, attr.IWD)):
                    return before, expand(description, context, self._cluster, after=self._as_given)
        self._check_macros(None)
        raise self._macro_error(
            f"no {name} in this folder gives these jobs" if name else "these jobs had none"
        )

    def _check_macros(self, description: Description | None) -> None:
        """Refuse a name that would change nothing. With no file to look in, refuse only a near miss."""
        used = self._used.union(map(str.lower, _MACRO.findall(description.text if description else "")))
        for key in self._defined:
            if key not in used and ((meant := nearest(key, BY_NAME)) or description):
                hint = f"Did you mean {meant}?" if meant else ""
                raise UserError(
                    f"{key} is neither a submit command nor a macro of the submit file.", hint=hint
                )

    def _macro_error(self, cause: str) -> UserError:
        macro = min([*self._defined, *self._used - _BUILT_IN])
        return UserError(
            f"The macro {macro} needs the submit file as it was, and {cause}.",
            hint="Give submit commands that use no macros but $(Cluster) and $(Process).",
        )

    def _own_clauses(self, job: WireAd) -> list[Expr]:
        """The clauses of Requirements that submission does not add by itself."""
        added = set(_clauses(self._requirements(job, [])))
        return [clause for clause in _clauses(job.get("Requirements", True)) if clause not in added]

    def _requirements(self, job: WireAd, own: list[Expr]) -> object:
        draft = Draft(Macros(self._context, {}), (), Warnings(), RuleCache())
        draft.earlier = job
        text = " && ".join(f"({clause.text(old=True)})" for clause in own)
        requirements(sorted((name for name in job if name.startswith("Request")), key=str.lower), draft, text)
        return draft.written["Requirements"]


def _clauses(value: object) -> Iterator[Expr]:
    return map(Expr, clauses_of(Expr.of(ClassAd.from_wire({"Value": value})["Value"]).node))


def _job_of(made: Submission, index: int) -> WireAd:
    whole = made.cluster | made.jobs[index] if index < len(made.jobs) else {}
    return {name: value for name, value in whole.items() if value != ABSENT}


def _merged_environment(job: WireAd, changed: WireAd) -> str:
    """An ad does not tell which variables came from getenv, so new ones are added to the old."""
    old, new = (environment_of(ClassAd.from_wire(ad), 0) for ad in (job, changed))
    return join_new([f"{name}={value}" for name, value in (old | new).items()])
