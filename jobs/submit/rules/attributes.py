"""Submit rules for defaults, commands copied straight to attributes, `+Name` lines and SUBMIT_ATTRS."""

from collections.abc import Callable, Iterable, Iterator

from roost.base.text import split_list
from roost.base.version import VERSION_STRING
from roost.classads import ClassAd, ParseError
from roost.config.literals import literal_boolean
from roost.config.settings import submit as settings

from ... import attributes as attr
from ...provenance import ADDED_BY_POOL
from ...status import Universe
from ..commands import REFUSED, TRUE_BY_DEFAULT, WARNS, Command
from ..draft import Attributes, Draft
from ..extended import DISABLED
from ..ignored import ignored_attributes, is_ignored
from ..values import WireValue, full_path, to_wire, unquoted
from . import file_checks

_COUNTERS = """CommittedSlotTime CommittedSuspensionTime CommittedTime CumulativeSlotTime
    CumulativeSuspensionTime CurrentHosts ExitStatus JobPrio LastSuspensionTime NumCkpts NumJobCompletions
    NumJobStarts NumRestarts NumSystemHolds TotalSuspensions"""
_TIMES = "CumulativeRemoteSysCpu CumulativeRemoteUserCpu RemoteSysCpu RemoteUserCpu RemoteWallClockTime"
DEFAULTS: Attributes = {
    "MyType": "Job",
    "TargetType": "Machine",
    "MinHosts": 1,
    "MaxHosts": 1,
    attr.EXIT_BY_SIGNAL: False,
    "LeaveJobInQueue": False,
    "JobSubmitMethod": 0,
    **dict.fromkeys(_COUNTERS.split(), 0),
    **dict.fromkeys(_TIMES.split(), 0.0),
}
_NUMBERING = ("clusterid", "procid")


def defaults(job: Draft) -> None:
    job.written.update(DEFAULTS)
    job["CondorVersion"] = VERSION_STRING
    job["CondorPlatform"] = f"$CondorPlatform: {job.context.macro('ARCH')}-Linux $"
    if path := job.macros.built_in["submit_file"]:
        job["JobSubmitFile"] = path
    job.written.update(_configured(job, forced=False))


def forced_by_configuration(job: Draft) -> None:
    job.written.update(_configured(job, forced=True))


def _configured(job: Draft, forced: bool) -> Iterator[tuple[str, WireValue]]:
    context = job.context
    for setting in (settings.SUBMIT_ATTRS, settings.SUBMIT_EXPRS, settings.SYSTEM_SUBMIT_ATTRS):
        for entry in context[setting]:
            name = entry[len("my.") :] if entry.lower().startswith("my.") else entry.removeprefix("+")
            if (name != entry) != forced or not (text := context.macro(name)):
                continue
            try:
                value = to_wire(text)
            except ParseError:
                where = context.config.where(name)
                job.warnings.add(f"{setting.name} leaves out {name}: {text} at {where} is not an expression.")
                continue
            for warning in _if_ignored(name, value):
                job.warnings.add(f"{warning}\n  At {context.config.where(name)}, by {setting.name}.")
            yield name, value


def appended_requirements(job: Draft) -> None:
    is_vanilla = job.get(attr.JOB_UNIVERSE) == Universe.VANILLA
    text = (is_vanilla and job.context[settings.APPEND_REQ_VANILLA]) or job.context[
        settings.APPEND_REQUIREMENTS
    ]
    if text and "my.requirements" not in job.lines:
        job[ADDED_BY_POOL] = job.expression("requirements", "Requirements", f"({text})")


def may_be_set(job: Draft, key: str, attribute: str) -> bool:
    """Whether a `+Name` line counts. Jobs are always numbered in order, whatever the description says."""
    if not (attribute.isascii() and attribute.isidentifier()):
        raise job.error_at(key, f"'{attribute}' is not an attribute name.", expected="letters, digits and _")
    return attribute.lower() not in _NUMBERING


def custom(attributes: dict[str, str], job: Draft) -> None:
    for key, attribute in attributes.items():
        job[attribute] = value = job.expression(key, attribute, job.text(key) or "undefined")
        for warning in _if_ignored(attribute, value):
            job.warn(key, warning)


def _if_ignored(attribute: str, value: WireValue) -> Iterable[str]:
    if not is_ignored(attribute):
        return ()
    return ignored_attributes({attribute: ClassAd.from_wire({attribute: value})[attribute]})


def from_table(key: str, command: Command, job: Draft) -> None:
    if command.support == REFUSED:
        if (text := job.text(key)) and literal_boolean(text) is not False:
            raise job.error_at(key, f"Roost does not support {key}.", hint=command.note)
    elif command.support == WARNS:
        if _asks_for_something(job, key, command):
            job.warn(key, f"{key} has no effect in Roost. {command.note}")
    elif not command.kind:
        job.macros.used.add(job.lines[key].name.lower())
    if command.kind and (value := _KINDS[command.kind](job, command)) is not None:
        job[command.attribute] = value


def extended(command: Command, job: Draft) -> None:
    if command.kind != DISABLED:
        from_table(command.name, command, job)
    elif text := job.text(command.name):
        raise job.error_at(
            command.name, f"{command.attribute}={text} has been disabled by the administrator."
        )


def _asks_for_something(job: Draft, key: str, command: Command) -> bool:
    text = job.text(key)
    if not text:
        return False
    truth = job.boolean(key) if command.kind == "boolean" else literal_boolean(text)
    return truth is not (command.attribute.lower() in TRUE_BY_DEFAULT)


def _expression(job: Draft, command: Command) -> WireValue | None:
    text = job.text(command.name)
    return job.expression(command.name, command.attribute, text) if text else None


def _count(job: Draft, command: Command) -> int | None:
    number = job.integer(command.name)
    if number is not None and number < 0:
        problem = f"{command.name}={number} is invalid, must eval to a non-negative integer."
        raise job.error_at(command.name, problem)
    return number


def _path(job: Draft, command: Command) -> str | None:
    text = job.text(command.name)
    return full_path(job.string(attr.IWD), text) if text else None


def _log(job: Draft, command: Command) -> str | None:
    if path := _path(job, command):
        file_checks.log(job, command.name, path)
    return path


_KINDS: dict[str, Callable[[Draft, Command], WireValue | None]] = {
    "text": lambda job, command: job.text(command.name) or None,
    "name": lambda job, command: unquoted(job.text(command.name)) or None,
    "list": lambda job, command: ",".join(split_list(unquoted(job.text(command.name)))) or None,
    "boolean": lambda job, command: job.boolean(command.name),
    "integer": lambda job, command: job.integer(command.name),
    "count": _count,
    "expression": _expression,
    "path": _path,
    "log": _log,
}
