"""Submit rules for the universe, the executable with its arguments and environment, and kill signals."""

import os
from collections.abc import Mapping

from roost.base.text import split_list
from roost.classads.expr import is_utf8
from roost.config.literals import evaluate
from roost.config.settings import submit as settings

from ... import arguments as syntax
from ... import attributes as attr
from ...status import Universe
from ..draft import Draft
from ..values import full_path
from . import containers, file_checks

UNIVERSES = {universe.name.lower(): int(universe) for universe in Universe}
_ON_ONE_NODE = "Use the vanilla universe with request_cpus, and run mpirun on one node from the job's script."
OTHER_UNIVERSES = {
    "standard": "Use the vanilla universe. A job that saves its own state can set checkpoint_exit_code.",
    "java": "Use the vanilla universe, with the java command as the executable and the class in `arguments`.",
    "parallel": _ON_ONE_NODE,
    "mpi": _ON_ONE_NODE,
    "grid": "Use the vanilla universe, and add the other machines to this pool as nodes.",
    "vm": "Use the vanilla universe, and start the virtual machine from the job's script.",
}
_UNIVERSE_NUMBERS = {
    **{str(number): name for name, number in UNIVERSES.items()},
    "1": "standard",
    "8": "mpi",
    "9": "grid",
    "10": "java",
    "11": "parallel",
    "13": "vm",
}
_SIGNAL_COMMANDS = {"kill_sig": "KillSig", "remove_kill_sig": "RemoveKillSig", "hold_kill_sig": "HoldKillSig"}
_ARGUMENTS_ADVICE = """To keep words together, write: arguments = "one 'two words' three" """.strip()
_ENVIRONMENT_ADVICE = """Write: environment = "A=1 B='two words'" """.strip()


def universe(job: Draft) -> None:
    text = (job.text("universe") or job.context[settings.DEFAULT_UNIVERSE] or "vanilla").strip()
    name = _UNIVERSE_NUMBERS.get(text, text.lower())
    if name in OTHER_UNIVERSES:
        raise job.error_at("universe", f"'{name}' is not a supported universe.", hint=OTHER_UNIVERSES[name])
    if name in containers.UNIVERSES:
        job[containers.UNIVERSES[name]], name = True, "vanilla"
    if name not in UNIVERSES:
        problem = f"I don't know about the '{text}' universe."
        raise job.error_at("universe", problem, expected="vanilla, container, docker, local or scheduler")
    job[attr.JOB_UNIVERSE] = UNIVERSES[name]


def initial_dir(job: Draft) -> None:
    folder = job.macros.folder = job.context.folder
    text = job.text("initialdir")
    path = job[attr.IWD] = job.macros.folder = full_path(folder, text) if text else folder
    if text and job.context.touch_files and not os.access(path + "/.", os.X_OK):
        raise job.error_at("initialdir", f"No such directory: {path}", hint=f"To make it: mkdir -p {path}")


def executable(job: Draft) -> None:
    if job.text("shell"):
        job[attr.CMD], job["TransferExecutable"] = "/bin/sh", False
        return
    name = job.text("executable")
    if not name and not containers.has_image(job):
        raise job.error_at(
            "", "No 'executable' parameter was provided", hint="Add a line: executable = PROGRAM"
        )
    # HTCondor looks only at the first letter, and so transfers the program when told `no` or `0`.
    transfer = job.text("transfer_executable").strip()
    if not name or (transfer[0] in "fF" if transfer else containers.executable_is_in_image(job, name)):
        job[attr.CMD], job["TransferExecutable"] = name, False
        return
    if transfer.lower() in ("no", "0"):
        job.warn("transfer_executable", "The executable will be transferred. Only `false` leaves it behind.")
    path = job[attr.CMD] = full_path(job.context.folder, name)
    file_checks.executable(job, name, path)


def arguments(job: Draft) -> None:
    if "shell" in job.lines and (line := job.text("shell")):
        job["Arguments"] = syntax.join_new(["-c", line])
        return
    text = job.text("arguments")
    try:
        if not text:
            job["Arguments"] = ""
        elif '"' not in text and text.isprintable():
            job["Args"] = " ".join(text.split())
        elif text.lstrip().startswith('"'):
            job["Arguments"] = syntax.join_new(syntax.split_new(syntax.unwrap(text.lstrip())))
        else:
            job["Args"] = " ".join(syntax.split_old(syntax.unescape_old(text)))
    except ValueError as error:
        problem = f"{error}\nThe full arguments you specified were: {text}"
        raise job.error_at("arguments", problem, hint=_ARGUMENTS_ADVICE) from None


def environment(job: Draft) -> None:
    command = "environment" if "environment" in job.lines else "env"
    text = job.text(command).strip()
    is_new = text.startswith('"')
    try:
        given = (
            syntax.split_new_environment(syntax.unwrap(text))
            if is_new
            else syntax.split_typed_environment(text)
        )
    except ValueError as error:
        problem = f"{error}\nThe environment you specified was: '{text}'"
        raise job.error_at(command, problem, hint=_ENVIRONMENT_ADVICE) from None
    getenv = job.text("getenv")
    if command == "env" and text and not is_new and ";" not in "".join(given.values()):
        variables = sorted({**inherited_variables(job, getenv), **given}.items())
        job["Env"] = ";".join(f"{name}={value}" for name, value in variables if ";" not in value)
        job["EnvDelim"] = ";"
        return
    if getenv not in job.cache.inherited_entries:
        job.cache.inherited_entries[getenv] = _entries(inherited_variables(job, getenv))
    job["Environment"] = " ".join((job.cache.inherited_entries[getenv] | _entries(given)).values())


def _entries(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: syntax.join_new([f"{name}={value}"]) for name, value in sorted(variables.items())}


def inherited_variables(job: Draft, text: str) -> Mapping[str, str]:
    """The submitter's variables that `getenv` lets in: all, none, or those that fit a list of patterns.

    As in HTCondor, multi-line values are left out. So are values that are not UTF-8.
    """
    if not text:
        return {}
    wanted = text.lower() == "true" or evaluate(text)
    if not isinstance(wanted, int | float):
        patterns = split_list(text.replace(";", ","))
    elif not wanted:
        return {}
    elif job.context[settings.SUBMIT_ALLOW_GETENV]:
        patterns = []
    else:
        raise job.error_at(
            "getenv",
            "getenv = true command not allowed because administrator has set SUBMIT_ALLOW_GETENV = false",
            hint="List the variables that the job needs, as in: getenv = PATH, HOME",
        )
    allowed = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    denied = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return {
        name: value
        for name, value in job.context.environment.items()
        if _matches_any(name, allowed)
        and not _matches_any(name, denied)
        and "\n" not in value
        and is_utf8(name + value)
    }


def _matches_any(name: str, patterns: list[str]) -> bool:
    from fnmatch import fnmatchcase

    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def signals(job: Draft) -> None:
    if job.get(attr.JOB_UNIVERSE) != Universe.VANILLA:
        job["KillSig"] = "SIGTERM"
    for command, attribute in _SIGNAL_COMMANDS.items():
        if text := job.text(command).strip():
            from signal import Signals

            try:
                job[attribute] = (Signals(int(text)) if text.isdecimal() else Signals[text.upper()]).name
            except (KeyError, ValueError):
                expected = "a number, or a name such as SIGTERM"
                raise job.error_at(command, f"invalid signal {text}", expected=expected) from None
