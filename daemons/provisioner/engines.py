"""Engines: the commands with which a batch system submits, lists and cancels allocations.

A command is split into words before its placeholders are filled, and no shell runs it, so a value is always
one argument. An allocation is known by the name that Roost gives it and not by the engine's id, so it is
found again even if the provisioner died while it was being submitted.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from roost.base.errors import UserError
from roost.config import Config
from roost.config.settings import Setting, grow

SUBMIT_PLACEHOLDERS = (
    *("name", "script", "output", "options", "host", "tunnel"),
    *("cpus", "memory", "gpus", "seconds", "minutes", "walltime"),
)
MAX_STATUS_CHARS = 300

_PLACEHOLDER = re.compile(r"(?<![$%])\{([a-z]+)\}")
_FIELDS = (grow.SUBMIT, grow.STATE, grow.CANCEL, grow.STUCK, grow.PROLOGUE)

BUILT_IN: dict[str, dict[Setting[str], str]] = {
    "slurm": {
        grow.SUBMIT: "sbatch --nodes=1 --ntasks=1 --cpus-per-task={cpus} --mem={memory}M --gres=gpu:{gpus}"
        " --time={minutes} --no-requeue --output={output} {options} --job-name={name}",
        grow.STATE: "squeue --me --all --noheader '--format=%j %A %T %R'",
        grow.CANCEL: "scancel {ids}",
        grow.STUCK: "launch.failed|PartitionTimeLimit|MaxWallDurationPerJob|BadConstraints",
        grow.PROLOGUE: "ROOST_CPUS=$SLURM_CPUS_ON_NODE ROOST_MEMORY=$SLURM_MEM_PER_NODE\n"
        'ROOST_END_TIME=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format=%e)',
    },
    "htcondor": {
        grow.SUBMIT: "condor_submit executable={script} output={output} should_transfer_files=YES"
        " 'transfer_output_files=\"\"' request_cpus={cpus} request_memory={memory} request_gpus={gpus}"
        " MY.MaxRuntime={seconds} {options} -batch-name {name} -queue 1",
        grow.STATE: "condor_q -af JobBatchName ClusterId"
        """ '{"", "idle", "running", "removed", "completed", "held:", "running", "suspended"}[JobStatus]'"""
        """ 'HoldReason ?: ""'""",
        grow.CANCEL: "condor_rm {ids}",
        grow.STUCK: "^held:",
        grow.PROLOGUE: """given() { sed -n "s/^$1 = //p" "$_CONDOR_MACHINE_AD"; }\n"""
        "ROOST_CPUS=$(given Cpus) ROOST_MEMORY=$(given Memory)",
    },
    "ssh": {
        grow.SUBMIT: "ssh -T -o BatchMode=yes -o ExitOnForwardFailure=yes -o ConnectTimeout=30"
        " -o ServerAliveInterval=15 -o ServerAliveCountMax=8 -R {tunnel} {options} {host} sh",
    },
}


class Engine(Struct, frozen=True):
    """An engine's table. With no `state`, an allocation lasts for as long as its `submit` command runs."""

    name: str
    submit: tuple[str, ...]
    state: tuple[str, ...] = ()
    cancel: tuple[str, ...] = ()
    stuck: str = ""
    prologue: str = ""
    environment: tuple[str, ...] = ()
    """NAME=VALUE for each variable that its commands get besides the daemon's."""

    def uses(self, placeholder: str) -> bool:
        return any(placeholder in _PLACEHOLDER.findall(word) for word in self.submit)

    def is_stuck(self, status: str) -> bool:
        return bool(self.stuck and re.search(self.stuck, status))


class Listed(NamedTuple):
    """One line of an engine's state command."""

    name: str
    id: str
    status: str


def engine_names(config: Config) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *map(str.lower, config.members(grow.SUBMIT))]))


def read_engine(config: Config, name: str, environment: tuple[str, ...] = ()) -> Engine:
    """The built-in table of this name, with the fields that the configuration sets. Raises UserError."""
    table = {field: config[field.named(name)] or BUILT_IN.get(name, {}).get(field, "") for field in _FIELDS}

    def command(field: Setting[str], placeholders: Sequence[str]) -> tuple[str, ...]:
        words = split_words(config, field.named(name), table[field])
        if unknown := set(_PLACEHOLDER.findall(table[field])).difference(placeholders):
            known = ", ".join(f"{{{each}}}" for each in placeholders) or "no placeholder"
            raise invalid(config, field.named(name), f"there is no placeholder {{{min(unknown)}}}", known)
        return words

    engine = Engine(
        name,
        command(grow.SUBMIT, SUBMIT_PLACEHOLDERS),
        command(grow.STATE, ()),
        command(grow.CANCEL, ("ids",)),
        table[grow.STUCK],
        table[grow.PROLOGUE],
        environment,
    )
    if engine.state and not engine.uses("name"):
        raise invalid(config, grow.SUBMIT.named(name), "it must give the allocation the name {name}")
    if engine.state and "{ids}" not in engine.cancel:
        raise invalid(config, grow.CANCEL.named(name), "it must be a command with the argument {ids}")
    if engine.cancel and not engine.state:
        raise invalid(config, grow.CANCEL.named(name), f"it needs {grow.STATE.named(name).name} too")
    try:
        re.compile(engine.stuck)
    except re.error as error:
        raise invalid(config, grow.STUCK.named(name), str(error)) from None
    return engine


def split_words(config: Config, setting: Setting[str], text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise invalid(config, setting, str(error).lower()) from None


def invalid(config: Config, setting: Setting[object], cause: str, expected: str = "") -> UserError:
    return UserError(
        f"{config.where(setting.name)}: {setting.name} is not valid: {cause}.", expected=expected
    )


def filled(command: Sequence[str], values: Mapping[str, str | Sequence[str]]) -> list[str]:
    """The command's arguments. A list takes the place of a whole word, and an empty value drops its word."""
    arguments: list[str] = []
    for word in command:
        used = [values[name] for name in _PLACEHOLDER.findall(word)]
        if lists := [value for value in used if not isinstance(value, str)]:
            arguments += lists[0]
        elif all(used):
            arguments.append(_PLACEHOLDER.sub(lambda found: str(values[found[1]]), word))
    return arguments


def read_listing(output: str) -> list[Listed]:
    """The lines that have a name and an id. Those of the user's other jobs are among them."""
    rows = (line.split() for line in output.splitlines())
    return [Listed(row[0], row[1], " ".join(row[2:])[:MAX_STATUS_CHARS]) for row in rows if len(row) > 1]
