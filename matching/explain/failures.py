"""Why a job is held or failed. Where one trouble follows from another, the first is named."""

import errno
import posixpath
import re
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Protocol

from ...classads import ClassAd, Expr
from ...jobs.arguments import environment_of
from ...jobs.status import HoldCode
from ...jobs.transfer import succeeded
from ..feasibility import may_come_true
from .findings import Finding
from .wording import counted, listed, nearest, shortened, span, written

RUNS_SHOWN = 5
STDERR_LINES_SHOWN = 5
NOT_FOUND, NOT_EXECUTABLE, KILLED_BASE = 127, 126, 128
"""A shell's exit codes."""

CRLF_FIX = "Convert it with dos2unix, and submit again."
SHEBANG_FIX = "Make its first line #!/bin/sh, or name whichever interpreter it needs."
PATH_FIX = "Add getenv = PATH to the submit file, or call the program by its full path."

_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "it crashed on a bad memory access",
    signal.SIGBUS: "it crashed on a bad memory access",
    signal.SIGABRT: "it aborted itself",
    signal.SIGFPE: "it crashed on an arithmetic error",
    signal.SIGILL: "it was built for another processor",
    signal.SIGKILL: "often the kernel's answer to a lack of memory",
}
_LONGER = "Allow it longer: condor_qedit {job} %s SECONDS, then condor_release {job}"
_AGAIN = "Then run condor_release {job}"
_HOLDS: dict[int, tuple[str, str]] = {
    HoldCode.USER_REQUEST: ("Someone held it.", "condor_release {job}"),
    HoldCode.SUBMITTED_ON_HOLD: ("It was submitted with hold = true.", "condor_release {job}"),
    HoldCode.SPOOLING_INPUT: ("Its input files are still being sent.", ""),
    HoldCode.JOB_POLICY: ("Its own policy held it.", "To run it again: condor_release {job}"),
    HoldCode.JOB_POLICY_UNDEFINED: ("Its policy is undefined.", f"Correct it with condor_qedit. {_AGAIN}"),
    HoldCode.SYSTEM_POLICY: ("The pool's policy held it.", f"Bring it within that rule. {_AGAIN}"),
    HoldCode.STARTD_HELD_JOB: ("The machine's policy held it.", f"Bring it within that rule. {_AGAIN}"),
    HoldCode.TRANSFER_INPUT_ERROR: ("An input could not be sent.", f"Put that right. {_AGAIN}"),
    HoldCode.TRANSFER_OUTPUT_ERROR: ("An output could not be saved.", f"Put that right. {_AGAIN}"),
    HoldCode.UNABLE_TO_OPEN_INPUT: ("Its `input` file cannot be read.", f"Create it. {_AGAIN}"),
    HoldCode.UNABLE_TO_OPEN_OUTPUT: (
        "Its `output` or `error` cannot be written.",
        f"Make its folder. {_AGAIN}",
    ),
    HoldCode.UNABLE_TO_INIT_USER_LOG: ("Its `log` cannot be written.", f"Make its folder. {_AGAIN}"),
    HoldCode.IWD_ERROR: ("Its initialdir cannot be entered.", f"Create it. {_AGAIN}"),
    HoldCode.FAILED_TO_CREATE_PROCESS: ("Its program could not be started.", f"Put that right. {_AGAIN}"),
    HoldCode.JOB_OUT_OF_RESOURCES: (
        "It used more than it asked for.",
        f"Raise RequestMemory or RequestDisk with condor_qedit. {_AGAIN}",
    ),
    HoldCode.JOB_DURATION_EXCEEDED: ("It ran out of time.", _LONGER % "AllowedJobDuration"),
    HoldCode.JOB_EXECUTE_EXCEEDED: ("It ran out of time.", _LONGER % "AllowedExecuteDuration"),
    HoldCode.MISSED_DEFERRED_EXECUTION_TIME: (
        "It missed its deferral_time.",
        "Submit it again with a later time, or with a deferral_window.",
    ),
    HoldCode.DEPENDENCY_NEVER_MET: (
        "It depends on a job that did not end as it must.",
        "To run it anyway: condor_qedit {job} DependsOn '\"\"', then condor_release {job}",
    ),
}
_UNKNOWN_HOLD = ("The pool could not go on with it.", f"Put that right. {_AGAIN}")


class Run(Protocol):
    """One finished attempt, as the schedd keeps it."""

    number: int
    slot: str
    started: float
    ended: float
    exit_code: int | None
    exit_signal: int | None
    reason: str
    stderr_tail: str
    left_behind: list[str]

    @property
    def outcome(self) -> str: ...


def id_of(job: ClassAd) -> str:
    return f"{job.get('ClusterId', '?')}.{job.get('ProcId', 0)}"


def node_of(run: Run) -> str:
    return run.slot.partition("@")[2] or "the access point"


def has_failed(job: ClassAd, run: Run, now: float) -> bool:
    """A run that was evicted or lost did not fail."""
    if run.outcome != "exited":
        return run.outcome == "failed"
    return not succeeded(job, (run.exit_code or 0, run.exit_signal is not None), now)


def ending(run: Run) -> str:
    if run.outcome != "exited":
        return "could not start" if run.outcome == "failed" else run.outcome
    return f"exit {run.exit_code}" if run.exit_signal is None else signal_name(run.exit_signal)


def signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def hold_findings(
    job: ClassAd, runs: Sequence[Run], now: float, releases: Iterable[Expr] = ()
) -> list[Finding]:
    """`releases` are the rules that may release it."""
    code, reason = job.integer("HoldReasonCode", now, 0), job.string("HoldReason", now, "")
    text, fix = _HOLDS.get(code, _UNKNOWN_HOLD)
    cause = Finding("held", text, [reason] * bool(reason), fix)
    last = runs[-1] if runs else None
    if code == HoldCode.FAILED_TO_CREATE_PROCESS:
        cause = _not_started(job, reason, now) or cause
    elif code == HoldCode.TRANSFER_INPUT_ERROR and (path := _missing(reason, "reading from file")):
        cause = Finding("missing_input", f"Its input {path} does not exist.", fix=f"Create it. {_AGAIN}")
    elif code == HoldCode.TRANSFER_OUTPUT_ERROR:
        cause = _output_trouble(job, reason, last, now) or cause
    elif code == HoldCode.JOB_POLICY and last and last.reason == reason and has_failed(job, last, now):
        cause = failure(job, last, now)
        cause = cause._replace(details=[*cause.details, f"held for that: {reason}"], fix=cause.fix or fix)
    cause = cause._replace(fix=cause.fix.replace("{job}", id_of(job)))
    if code == HoldCode.SPOOLING_INPUT:
        return [cause]
    if release := next((rule for rule in releases if may_come_true(rule, job, now)), None):
        return [cause, Finding("release", f"It will be released when this holds: {written(release)}")]
    return [cause._replace(fatal=True)]


def _not_started(job: ClassAd, reason: str, now: float) -> Finding | None:
    program = posixpath.basename(job.string("Cmd", now, ""))
    number = job.integer("HoldReasonSubCode", now, 0)
    if "Windows line endings" in reason:
        return Finding("crlf", f"{program} has Windows (CRLF) line ends.", fix=CRLF_FIX)
    if found := re.search(r"invalid interpreter \((.*?)\)", reason):
        text = f"The #! line of {program} names {found[1]}, which the machine does not have."
        return Finding("no_interpreter", text, fix=f"Correct that line. {_AGAIN}")
    if number == errno.ENOEXEC:
        text = f"{program} has no #! line, or is a program for another kind of machine."
        return Finding("no_shebang", text, fix=f"{SHEBANG_FIX} {_AGAIN}")
    if number == errno.EACCES:
        fix = f"chmod +x {job.string('Cmd', now, '')}, then condor_release {{job}}"
        return Finding("not_executable", f"{program} is not executable.", fix=fix)
    if number == errno.ENOENT:
        fix = "Give the path that it has on the machines, or send it with transfer_executable = true."
        return Finding("no_program", f"The machine has no {job.string('Cmd', now, '')}.", fix=fix)
    return None


def _missing(reason: str, action: str) -> str:
    found = re.search(rf"{action} (.*?): \(errno {errno.ENOENT}\)", reason)
    return found[1] if found else ""


def _output_trouble(job: ClassAd, reason: str, run: Run | None, now: float) -> Finding | None:
    if path := _missing(reason, "writing to file"):
        text = f"Its output could not be saved, because there is no folder {posixpath.dirname(path)}."
        return Finding("missing_folder", text, fix=f"Create it. {_AGAIN}")
    if not (path := _missing(reason, "reading from file")):
        return None
    named = [name.strip() for name in job.string("TransferOutput", now, "").split(",")]
    name = next((each for each in named if each and path.endswith(each)), posixpath.basename(path))
    if run and has_failed(job, run, now):
        cause = failure(job, run, now)
        text = f"{cause.text} So it never wrote {name}, and is held for the lack of that."
        return cause._replace(text=text, fix=cause.fix or f"Put right what made it fail. {_AGAIN}")
    made = run.left_behind if run else []
    fix = "Have it write that file into the folder that it starts in, or correct transfer_output_files."
    if meant := next((each for each in made if each.endswith(f"/{name}")), None) or nearest(name, made, 0.6):
        fix = f"Name {meant} in transfer_output_files, and submit again."
    details = [f"it did write: {listed(made, 8)}"] if made else []
    return Finding("missing_output", f"It ended without writing {name}.", details, fix)


def failure(job: ClassAd, run: Run, now: float) -> Finding:
    """The cause of a run that failed, with the end of its stderr."""
    if run.outcome != "exited":
        return Finding("not_started", f"It could not start on {node_of(run)}.", [run.reason])
    lines = [line for line in run.stderr_tail.split("\n") if line.strip()][-STDERR_LINES_SHOWN:]
    kind, cause, fix = next(_causes(job, run, now), ("failed", "", ""))
    how = "was killed by" if run.exit_signal is not None else "failed with"
    text = f"It {how} {ending(run)} on {node_of(run)}{cause and ': ' + cause}."
    if not (lines or fix) and job.string("Err", now, "/dev/null") == "/dev/null":
        fix = "Its stderr was thrown away. To see it, add error = job.$(Process).err and submit again."
    return Finding(kind, text, [f"stderr: {shortened(line)}" for line in lines], fix)


def _causes(job: ClassAd, run: Run, now: float) -> Iterator[tuple[str, str, str]]:
    """The kind, the cause and the fix, the likeliest first."""
    said = run.stderr_tail
    if re.search(r"\\r'|\r: |\^M", said):
        yield "crlf", "a script has Windows (CRLF) line ends", CRLF_FIX
    if found := re.search(r"error while loading shared libraries: ([^:\s]+)", said):
        yield "no_library", f"the machine lacks {found[1]}", "Send it along, or link the program statically."
    if run.exit_code == NOT_FOUND and (command := _unknown_command(said)) is not None:
        if "/" in command:
            yield "no_program", f"{command} is not there", "Add it to transfer_input_files."
        if not has_path(job, now):
            yield "no_path", f"{command or 'a command'} was not found, and the job has no PATH", PATH_FIX
        fix = "Install it there, or require machines that have it."
        yield "no_program", f"{command or 'a command'} is not on the job's PATH on that machine", fix
    if run.exit_code == NOT_EXECUTABLE:
        yield "not_executable", "a file that it ran is not executable", "Run chmod +x on that file."
    if found := re.search(r"No module named '?([\w.]+)", said):
        fix = "Name the Python that has it by its full path, or send it in transfer_input_files."
        yield "no_module", f"the Python that it ran has no module {found[1]}", fix
    found = re.search(r"""No such file or directory: '([^'\n]+)'|([^\s:'"]+)['"]?: No such file""", said)
    if (
        found
        and job.string("ShouldTransferFiles", now, "") != "NO"
        and not (found[1] or found[2]).startswith("/")
    ):
        name = found[1] or found[2]
        fix = f"A job that runs in a sandbox has only the files that transfer_input_files names: add {name}"
        yield "missing_input", f"it did not find {name}", fix
    number = run.exit_signal or (run.exit_code or 0) - KILLED_BASE
    if number in _SIGNALS:
        whose = "" if run.exit_signal else f"a program that it ran got {signal_name(number)}, "
        yield "signal", whose + _SIGNALS[number], "Try a larger request_memory." * (number == signal.SIGKILL)


def _unknown_command(said: str) -> str | None:
    """Empty if stderr is, and None if it tells of something else."""
    found = re.search(r"([^\s:'\u2018\u2019]+)['\u2019]?: (?:(?:command )?not found|No such file)", said)
    return found[1] if found else None if said.strip() else ""


def has_path(job: ClassAd, now: float) -> bool:
    try:
        return "PATH" in environment_of(job, now)
    except ValueError:
        return False


def history(runs: Sequence[Run]) -> Finding:
    shown = runs[-RUNS_SHOWN:]
    width = max(len(node_of(run)) for run in shown)
    details = [
        f"{run.number}. {node_of(run):<{width}}  {ending(run)} after {span(run.ended - run.started)}"
        + (f": {shortened(run.reason)}" if run.outcome in ("evicted", "lost") and run.reason else "")
        for run in shown
    ]
    latest = f", and these are the last {len(shown)}" if runs[-1].number > len(shown) else ""
    return Finding("attempts", f"It has had {counted(runs[-1].number, 'attempt')}{latest}:", details)


def left_behind(run: Run) -> list[Finding]:
    if not run.left_behind:
        return []
    text = f"It wrote files that were not brought back, and are gone: {listed(run.left_behind, 8)}"
    tops = ", ".join(dict.fromkeys(name.partition("/")[0] for name in run.left_behind[:3]))
    return [Finding("left_behind", text, fix=f"To keep them, add to transfer_output_files: {tops}")]
