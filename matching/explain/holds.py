"""Why a job is held. If the hold follows from an earlier failure, that failure is reported."""

import errno
import os
import posixpath
import re
from collections.abc import Iterable, Sequence

from roost.base.spelling import nearest
from roost.base.wording import listed
from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode

from ..feasibility import may_come_true
from .failed.exit_causes import CRLF_FIX, SHEBANG_FIX
from .failed.runs import PastRun, failure, has_failed, id_of
from .findings import Finding
from .wording import written

_RAISE_LIMIT = "Allow it more: condor_qedit {job} %s, then condor_release {job}"
_OUT_OF_DISK = 104
_THEN_RELEASE = "Then run condor_release {job}"
_HOLDS: dict[int, tuple[str, str]] = {
    HoldCode.USER_REQUEST: ("Someone held it.", "condor_release {job}"),
    HoldCode.SUBMITTED_ON_HOLD: ("It was submitted with hold = true.", "condor_release {job}"),
    HoldCode.SPOOLING_INPUT: (
        "It waits until its input files have been spooled, which only its submitter can do.",
        "Let `condor_submit -spool` finish, or call Schedd.spool(). If that has stopped: condor_rm {job},"
        " and submit again.",
    ),
    HoldCode.JOB_POLICY: ("Its own policy held it.", "To run it again: condor_release {job}"),
    HoldCode.JOB_POLICY_UNDEFINED: (
        "Its policy is undefined.",
        f"Correct it with condor_qedit. {_THEN_RELEASE}",
    ),
    HoldCode.SYSTEM_POLICY: (
        "The pool's policy held it.",
        "When that rule no longer applies to it: condor_release {job}",
    ),
    HoldCode.STARTD_HELD_JOB: (
        "The machine's policy held it.",
        "When that rule no longer applies to it: condor_release {job}",
    ),
    HoldCode.TRANSFER_INPUT_ERROR: ("An input could not be sent.", ""),
    HoldCode.TRANSFER_OUTPUT_ERROR: ("An output could not be saved.", ""),
    HoldCode.UNABLE_TO_OPEN_INPUT: ("Its `input` file cannot be read.", ""),
    HoldCode.UNABLE_TO_OPEN_OUTPUT: ("Its `output` or `error` cannot be written.", ""),
    HoldCode.UNABLE_TO_INIT_USER_LOG: ("Its `log` cannot be written.", ""),
    HoldCode.IWD_ERROR: ("Its initialdir cannot be entered.", ""),
    HoldCode.FAILED_TO_CREATE_PROCESS: ("Its program could not be started.", ""),
    HoldCode.MAX_TRANSFER_INPUT_SIZE_EXCEEDED: (
        "Its inputs are too large.",
        _RAISE_LIMIT % "MaxTransferInputMB MB",
    ),
    HoldCode.MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED: (
        "Its outputs are too large.",
        _RAISE_LIMIT % "MaxTransferOutputMB MB",
    ),
    HoldCode.JOB_OUT_OF_RESOURCES: ("It used more than it asked for.", _RAISE_LIMIT % "RequestMemory MB"),
    HoldCode.JOB_DURATION_EXCEEDED: ("It ran out of time.", _RAISE_LIMIT % "AllowedJobDuration SECONDS"),
    HoldCode.JOB_EXECUTE_EXCEEDED: ("It ran out of time.", _RAISE_LIMIT % "AllowedExecuteDuration SECONDS"),
    HoldCode.MISSED_DEFERRED_EXECUTION_TIME: (
        "It missed its deferral_time.",
        "Submit it again with a later time, or with a deferral_window.",
    ),
    HoldCode.DEPENDENCY_NEVER_MET: (
        "It depends on a job that did not end as it must.",
        "To run it anyway: condor_qedit {job} DependsOn '\"\"', then condor_release {job}",
    ),
}
_UNKNOWN_HOLD = ("The pool could not go on with it.", "")
_IF_MISSING: dict[int, str] = {
    HoldCode.UNABLE_TO_OPEN_INPUT: "Create it.",
    HoldCode.UNABLE_TO_OPEN_OUTPUT: "Make its folder.",
    HoldCode.UNABLE_TO_INIT_USER_LOG: "Make its folder.",
    HoldCode.IWD_ERROR: "Create it.",
}
_BY_ERRNO = {
    errno.EACCES: "Give the job's account access to that path and the folders above it.",
    errno.ENOSPC: "Free some space on that disk.",
    errno.EDQUOT: "Free some of your quota on that disk.",
    errno.EISDIR: "A folder stands where a file is expected: move it away.",
    errno.ENOTDIR: "A file stands where a folder is expected: move it away.",
}


def hold_findings(
    job: ClassAd, runs: Sequence[PastRun], now: float, releases: Iterable[Expr] = ()
) -> list[Finding]:
    """The cause of the hold, and which of the `releases` expressions may release the job."""
    code, reason = job.integer(attr.HOLD_REASON_CODE, now, 0), job.string(attr.HOLD_REASON, now, "")
    text, fix = _HOLDS.get(code, _UNKNOWN_HOLD)
    cause = Finding("held", text, [reason] * bool(reason), fix or _file_fix(code, reason))
    last = runs[-1] if runs else None
    if code == HoldCode.FAILED_TO_CREATE_PROCESS:
        cause = _not_started(job, reason, now) or cause
    elif code == HoldCode.TRANSFER_INPUT_ERROR and (path := _missing(reason, "reading from file")):
        cause = Finding(
            "missing_input", f"Its input {path} does not exist.", fix=f"Create it. {_THEN_RELEASE}"
        )
    elif code == HoldCode.TRANSFER_OUTPUT_ERROR:
        cause = _output_failure(job, reason, last, now) or cause
    elif code == HoldCode.JOB_OUT_OF_RESOURCES and job.get(attr.HOLD_REASON_SUBCODE) == _OUT_OF_DISK:
        cause = cause._replace(fix=_RAISE_LIMIT % "RequestDisk KB")
    elif code == HoldCode.JOB_OUT_OF_RESOURCES and "processes and threads" in reason:
        cause = cause._replace(fix=f"Have it start fewer processes at once. {_THEN_RELEASE}")
    elif code == HoldCode.JOB_OUT_OF_RESOURCES and (
        advised := re.search(r"request_memory = (\d+) MB$", reason)
    ):
        cause = cause._replace(fix=_RAISE_LIMIT % f"RequestMemory {advised[1]}")
    elif code == HoldCode.JOB_DURATION_EXCEEDED and "its queue's limit" in reason:
        cause = cause._replace(fix="Submit it to a queue that allows more: `roost queues` lists them.")
    elif found := re.search(r"Cannot expand \$\$ expression \((\w+)\)", reason):
        fix = (
            f"Submit it again with a default, as in $$({found[1]}:VALUE), or require machines that define it."
        )
        cause = Finding(
            "undefined", f"Its machine does not define the {found[1]} of $$({found[1]}).", fix=fix
        )
    elif code == HoldCode.JOB_POLICY and last and last.reason == reason and has_failed(job, last, now):
        cause = failure(job, last, now)
        cause = cause._replace(details=[*cause.details, f"held for that: {reason}"], fix=cause.fix or fix)
    cause = cause._replace(fix=cause.fix.replace("{job}", id_of(job)))
    if code == HoldCode.SPOOLING_INPUT:
        return [cause]
    if release := next((rule for rule in releases if may_come_true(rule, job, now)), None):
        return [cause, Finding("release", f"It will be released when this holds: {written(release)}")]
    return [cause._replace(fatal=True)]


def _file_fix(code: int, reason: str) -> str:
    """Advice if the hold reason has a system error with one likely remedy, or else ""."""
    fixes = _BY_ERRNO | {errno.ENOENT: _IF_MISSING.get(code, "")}
    fix = next((fix for number, fix in fixes.items() if os.strerror(number) in reason), "")
    return fix and f"{fix} {_THEN_RELEASE}"


def _not_started(job: ClassAd, reason: str, now: float) -> Finding | None:
    program = posixpath.basename(job.string(attr.CMD, now, ""))
    number = job.integer(attr.HOLD_REASON_SUBCODE, now, 0)
    if "Windows line endings" in reason:
        return Finding("crlf", f"{program} has Windows (CRLF) line ends.", fix=CRLF_FIX)
    if found := re.search(r"invalid interpreter \((.*?)\)", reason):
        text = f"The #! line of {program} names {found[1]}, which the machine does not have."
        return Finding("no_interpreter", text, fix=f"Correct that line. {_THEN_RELEASE}")
    if number == errno.ENOEXEC:
        text = f"{program} has no #! line, or is a program for another kind of machine."
        return Finding("no_shebang", text, fix=f"{SHEBANG_FIX} {_THEN_RELEASE}")
    if number == errno.EACCES:
        fix = f"chmod +x {job.string(attr.CMD, now, '')}, then condor_release {{job}}"
        return Finding("not_executable", f"{program} is not executable.", fix=fix)
    if number == errno.ENOENT:
        fix = "Give the path that it has on the machines, or send it with transfer_executable = true."
        return Finding("no_program", f"The machine has no {job.string(attr.CMD, now, '')}.", fix=fix)
    return None


def _missing(reason: str, action: str) -> str:
    found = re.search(rf"{action} (.*?): \(errno {errno.ENOENT}\)", reason)
    return found[1] if found else ""


def _output_failure(job: ClassAd, reason: str, run: PastRun | None, now: float) -> Finding | None:
    if path := _missing(reason, "writing to file"):
        text = f"Its output could not be saved, because there is no folder {posixpath.dirname(path)}."
        return Finding("missing_folder", text, fix=f"Create it. {_THEN_RELEASE}")
    if not (path := _missing(reason, "reading from file")):
        return None
    named = [name.strip() for name in job.string("TransferOutput", now, "").split(",")]
    name = next((each for each in named if each and path.endswith(each)), posixpath.basename(path))
    if run and has_failed(job, run, now):
        cause = failure(job, run, now)
        text = f"{cause.text} So it never wrote {name}, and is held for the lack of that."
        return cause._replace(text=text)
    made = run.left_behind if run else []
    fix = "Have it write that file into the folder that it starts in, or correct transfer_output_files."
    if meant := next((each for each in made if each.endswith(f"/{name}")), None) or nearest(name, made):
        fix = f"Name {meant} in transfer_output_files, and submit again."
    details = [f"it did write: {listed(made, 8)}"] if made else []
    return Finding("missing_output", f"It ended without writing {name}.", details, fix)
