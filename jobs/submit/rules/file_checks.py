"""Submit-time checks of a job's files. No check creates or changes a file.

A missing input or an unwritable output is refused only if SUBMIT_SKIP_FILECHECKS is false, as in HTCondor,
because the file may well be there by the time the job starts. Otherwise it is warned of.
"""

import os
import stat

from roost.config.settings import submit as settings

from ... import attributes as attr
from ..draft import Draft
from ..values import KIB, full_path, url_scheme

NULL_FILE = "/dev/null"
_SHEBANG_BYTES = 128


def executable(job: Draft, name: str, path: str) -> None:
    if not job.context.touch_files or "$$" in name or path in job.cache.sizes_kib:
        return  # A file whose size is known has passed for an earlier job.
    try:
        status = os.stat(path)
    except OSError as error:
        _fatal(job, f"Executable file {name} does not exist", _missing_executable_advice(job, name, error))
        return
    if stat.S_ISDIR(status.st_mode):
        _fatal(job, f"Executable file {name} is a directory", "Name the program in it that should run.")
    elif status.st_size == 0:
        _fatal(job, f"Executable file {name} has zero length", "")
    elif _starts_with_crlf_shebang(path):
        problem = f"Executable file {name} is a script with CRLF (DOS/Windows) line endings."
        if job.context.allow_crlf_script:
            job.warn("executable", problem)
        else:
            _fatal(job, problem, f"Linux cannot run it so. To convert it: dos2unix {name}")


def _missing_executable_advice(job: Draft, name: str, error: OSError) -> str:
    import shutil

    if not isinstance(error, FileNotFoundError):
        return f"{error.strerror}."
    if job.has(attr.WANT_CONTAINER) or job.has(attr.WANT_DOCKER):
        return "If it is a program of the image, add: transfer_executable = false"
    if found := shutil.which(name, path=job.context.environment.get("PATH")):
        return f"PATH is not searched. Write: executable = {found}"
    if " " in name:
        return "What follows the program's name belongs in `arguments`."
    return (
        f"It is looked for from {job.context.folder}. If only nodes have it, add: transfer_executable = false"
    )


def _starts_with_crlf_shebang(path: str) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        line = file.readline(_SHEBANG_BYTES)
    return line.startswith(b"#!") and line.endswith(b"\r\n")


def _fatal(job: Draft, problem: str, hint: str) -> None:
    if job.text("skip_filechecks").lower() != "warn":
        raise job.error_at("executable", problem, hint=hint)
    job.warn("executable", problem)


def readable(job: Draft, command: str, name: str) -> None:
    if _is_checked(job, name) and not os.access(path := full_path(job.string(attr.IWD), name), os.R_OK):
        cause = "Permission denied" if os.path.exists(path) else "No such file or directory"
        _report(job, command, f'Can\'t open "{path}" for reading ({cause})')


def writable(job: Draft, command: str, name: str, words: str = "Can't open") -> None:
    """Check that an output can be written. Only its folder is checked, once for all jobs that use it."""
    if not _is_checked(job, name):
        return
    path = full_path(job.string(attr.IWD), name)
    folder = path.rstrip("/").rpartition("/")[0] or "/"
    if folder in job.cache.writable_folders:
        return
    if os.path.isdir(path):
        _report(job, command, f'{words} "{path}" (Is a directory)')
    elif os.access(f"{folder}/", os.W_OK | os.X_OK):
        job.cache.writable_folders.add(folder)
    elif not os.access(path, os.W_OK):
        cause = "Permission denied" if os.path.exists(folder) else "No such file or directory"
        _report(job, command, f'{words} "{path}" ({cause})')
        job.cache.writable_folders.add(folder)  # One warning for a folder is enough.


def log(job: Draft, command: str, path: str) -> None:
    """The schedd makes a log's missing folders. As in HTCondor, strict checks refuse them all the same."""
    if _is_checked(job, path) and job.context[settings.SUBMIT_SKIP_FILECHECKS]:
        while (folder := os.path.dirname(path)) not in job.cache.writable_folders and not os.path.lexists(
            folder
        ):
            path = folder
    writable(job, command, path, "Invalid log file:")


def _is_checked(job: Draft, name: str) -> bool:
    if not job.context.check_files or name == NULL_FILE or "$$(" in name or url_scheme(name):
        return False
    skip = job.text("skip_filechecks")
    return not skip or skip.lower() == "warn" or not job.boolean("skip_filechecks")


def _report(job: Draft, command: str, problem: str) -> None:
    if job.context[settings.SUBMIT_SKIP_FILECHECKS] or job.text("skip_filechecks").lower() == "warn":
        job.warn(command, problem)
    else:
        raise job.error_at(command, problem, hint="If it will be there in time, add: skip_filechecks = true")


def size_kib(job: Draft, name: str) -> int:
    """The size of a file or of all in a folder; 0 for what cannot be seen from here."""
    if not name or not job.context.touch_files or url_scheme(name):
        return 0
    path = full_path(job.string(attr.IWD), name)
    if path not in job.cache.sizes_kib:
        job.cache.sizes_kib[path] = -(-_size(path) // KIB)
    return job.cache.sizes_kib[path]


def _size(path: str) -> int:
    try:
        if not os.path.isdir(path):
            return os.path.getsize(path)
        return sum(
            os.lstat(os.path.join(folder, name)).st_size
            for folder, _, names in os.walk(path)
            for name in names
        )
    except OSError:
        return 0
