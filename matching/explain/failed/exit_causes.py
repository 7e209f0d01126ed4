"""Why a program failed, as far as its exit status and the end of its stderr tell.

Only the last line counts as evidence, because the program may have recovered from earlier errors.
"""

import posixpath
import re
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.arguments import environment_of
from roost.jobs.file_transfer import listed_inputs

NOT_EXECUTABLE, NOT_FOUND, KILLED_BASE = 126, 127, 128
"""A shell's exit codes."""

CRLF_FIX = "Convert it with dos2unix, and submit again."
SHEBANG_FIX = "Make its first line #!/bin/sh, or name whichever interpreter it needs."
PATH_FIX = "Add getenv = PATH to the submit file, or call the program by its full path."

_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "it crashed on a bad memory access",
    signal.SIGBUS: "it crashed on a bad memory access",
    signal.SIGABRT: "it aborted itself",
    signal.SIGFPE: "it crashed on an arithmetic error",
    signal.SIGILL: "it may have been built for another processor",
    signal.SIGKILL: "often the kernel's answer to a lack of memory",
}
_SANDBOX = re.compile(r"/\S*/dir_\w+_\d+\.\d+/")
_NAME = r"([^\s:'\"\u2018\u2019]+)['\"\u2019]?"
_CRLF = re.compile(r"\\r'|\r: |\^M")
_UNKNOWN_COMMAND = re.compile(rf"{_NAME}: (?:(?:command )?not found|No such file)")
_NO_INTERPRETER = re.compile(r"([^\s:]+): (?:\S+: bad interpreter|cannot execute: required file not found)")
_MISSING_FILE = re.compile(
    r"No such file or directory: '([^']+)'"
    r"|'([^']+)': (?:\[Errno 2\] )?No such file"
    rf"|{_NAME}: No such file(?! or directory: ')"
)
_UNSET = re.compile(r"(\w+): (?:unbound variable|parameter not set)|KeyError: '(HOME|USER|PATH)'")


class Cause(NamedTuple):
    kind: str
    text: str
    fix: str = ""


def cause_of(
    job: ClassAd, code: int | None, exit_signal: int | None, stderr: str, now: float
) -> Cause | None:
    """The likeliest cause for a run that exited with `code`, or was killed by `exit_signal`."""
    return _signal(code, exit_signal) or next(
        _stderr_causes(job, code, _SANDBOX.sub("", stderr.strip()), now), None
    )


def signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def _signal(code: int | None, exit_signal: int | None) -> Cause | None:
    number = exit_signal or (code or 0) - KILLED_BASE
    if number not in _SIGNALS:
        return None
    whose = "" if exit_signal else f"a program that it ran got {signal_name(number)}, "
    return Cause(
        "signal",
        whose + _SIGNALS[number],
        "If it ran out of memory, try a larger request_memory." * (number == signal.SIGKILL),
    )


def _stderr_causes(job: ClassAd, code: int | None, stderr: str, now: float) -> Iterator[Cause]:
    """The causes that stderr and the exit code suggest, the likeliest first."""
    last = stderr.rpartition("\n")[2]
    if _CRLF.search(stderr):
        yield Cause("crlf", "a script has Windows (CRLF) line ends", CRLF_FIX)
    if found := re.search(
        r"([^:\s]+): cannot open shared object file|loading shared libraries: ([^:\s]+)", last
    ):
        fix = 'Send it in transfer_input_files, and add environment = "LD_LIBRARY_PATH=."'
        yield Cause("no_library", f"the machine lacks {found[found.lastindex or 1]}", fix)
    if found := _NO_INTERPRETER.search(last):
        yield _no_interpreter(found[1])
    is_about_command = code == NOT_FOUND or last.endswith("command not found")
    if is_about_command and (found := _UNKNOWN_COMMAND.search(last)):
        yield _unknown_command(job, found[1], now)
    if code == NOT_FOUND and not stderr:
        fix = "" if _defines(job, "PATH", now) else PATH_FIX
        text = "a shell exits so when it does not find a command" + ", and the job has no PATH" * bool(fix)
        yield Cause("no_path" if fix else "no_program", text, fix)
    if code == NOT_EXECUTABLE and (found := re.search(rf"{_NAME}: Permission denied", last)):
        fix = f"Run chmod +x {found[1]}, and submit again."
        yield Cause("not_executable", f"{found[1]} is not executable", fix)
    if found := re.search(r"(?:Error|python[\d.]*): No module named '?([\w.]+)", last):
        fix = "Name the Python that has it by its full path, or send it in transfer_input_files."
        yield Cause("no_module", f"the Python that it ran has no module {found[1]}", fix)
    if (found := _UNSET.search(last)) and (name := found[1] or found[2]).isupper():
        fix = f'Add getenv = {name} to the submit file, or environment = "{name}=VALUE"'
        yield Cause("no_variable", f"the job's environment has no {name}", fix)
    if found := _MISSING_FILE.search(last):
        path = found[found.lastindex or 1]
        is_command = "raise child_exception_type" in stderr  # Python's subprocess module.
        yield _unknown_command(job, path, now) if is_command else _missing_file(job, path, now)


def _no_interpreter(script: str) -> Cause:
    text = f"the #! line of {script} names no program on that machine"
    return Cause(
        "no_interpreter", text, "Correct that line. If the script was written on Windows, run dos2unix."
    )


def _unknown_command(job: ClassAd, command: str, now: float) -> Cause:
    is_sent = _has_sandbox(job) and posixpath.normpath(command) in _input_names(job, now)
    if is_sent and "/" in command:
        return _no_interpreter(command)
    if is_sent:
        return Cause(
            "no_path", f"{command} is in the job's folder, which is not searched", f"Run ./{command}"
        )
    if "/" in command:
        return _missing_file(job, command, now)._replace(kind="no_program")
    if command == "module":
        return Cause("no_program", "only a login shell has `module`", "Begin the script with #!/bin/bash -l")
    if command == "source":
        return Cause("no_program", "this shell has no `source`", "Begin the script with #!/bin/bash")
    if not _defines(job, "PATH", now):
        return Cause("no_path", f"{command} was not found, and the job has no PATH", PATH_FIX)
    fix = "Install it there, or require machines that have it."
    return Cause("no_program", f"{command} is not on the job's PATH on that machine", fix)


def _missing_file(job: ClassAd, path: str, now: float) -> Cause:
    folder, name = posixpath.split(posixpath.normpath(path))
    if not _has_sandbox(job):
        fix = (
            ""
            if path.startswith("/")
            else f"It ran in {job.string(attr.IWD, now, '')}, which initialdir sets."
        )
    elif name in _input_names(job, now):
        fix = f"Inputs arrive at the top of its sandbox: have it open {name}" if folder else ""
    elif not folder:
        fix = f"Its sandbox has only the files that it is sent: add {name} to transfer_input_files."
    elif folder.startswith(("/", "..")):
        fix = f"If it is on your machine, add {path} to transfer_input_files, and have the job use {name}"
    elif (top := folder.partition("/")[0]) not in _input_names(job, now):
        fix = (
            f"To read from {top}, add {top} to transfer_input_files. To write there, first mkdir -p {folder}"
        )
    else:
        fix = ""
    return Cause("missing_input", f"it did not find {path}", fix)


def _has_sandbox(job: ClassAd) -> bool:
    return "TransferInFinished" in job or job.get("ShouldTransferFiles") == "YES"


def _input_names(job: ClassAd, now: float) -> set[str]:
    return {source.name.partition("/")[0] for source in listed_inputs(job, now)}


def _defines(job: ClassAd, variable: str, now: float) -> bool:
    try:
        return variable in environment_of(job, now)
    except ValueError:
        return False
