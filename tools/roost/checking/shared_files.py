"""Advice for a job that works only where machines see the submitter's files, as a personal pool's do."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from roost.base.wording import listed
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.arguments import environment_of
from roost.jobs.file_transfer import is_url, listed_inputs, sent_path, uses_transfer
from roost.matching.explain import Finding
from roost.matching.feasibility import needs_machine

from .job_files import JobFiles, Reference, small_text
from .scripts import SCRIPT_DIR, Use, interpreter_of

MAX_JOBS_READ = 500
_KIND = "shared_files"
_NAMED_AS_OUTPUT = re.compile(r"(?i)(?<![a-z])(out|output|outfile|result|log)s?(?![a-z])")
_ELSEWHERE = ("The machines of a pool with no shared file system do not have it.",)


class PastRun(NamedTuple):
    """When and where jobs have run, which tells their inputs from their outputs."""

    began: float
    slots: Sequence[ClassAd]


def shared_file_findings(
    jobs: Sequence[ClassAd], now: float, run: PastRun | None = None
) -> Iterator[list[Finding]]:
    """The advice for each job. Scripts are parsed for each job anew, so pass at most MAX_JOBS_READ."""
    read = cache(small_text)
    all_files = [JobFiles(job, now, read) for job in jobs]
    from_nodes = {path for files in all_files for path in files.outputs}
    for files in all_files:
        promised = from_nodes if files.job.get("DAGParentNodeNames") else set()
        found = [*_program_findings(files), *_path_findings(files, promised, run)]
        yield list(dict.fromkeys(found)) if needs_machine(files.job) else []


def _program_findings(files: JobFiles) -> Iterator[Finding]:
    job, now = files.job, files.now
    if job.string("ShouldTransferFiles", now, "") == "NO":
        text = "With should_transfer_files = NO, it runs only on machines that see this one's files."
        yield Finding(_KIND, text, fix="should_transfer_files = YES")
    program = job.string(attr.CMD, now, "")
    path = files.local(program)
    if not program.startswith("/") and files.may_be_in_sandbox(os.path.normpath(program)):
        return
    if environment := files.environment_with(path):
        yield _environment_finding(f"Its executable is {program}", environment)
        return
    if not sent_path(job, attr.CMD, now) and files.is_private(path) and os.path.isfile(path):
        text = f"Its executable {program} is not transferred."
        yield Finding(_KIND, text, _ELSEWHERE, "transfer_executable = true")
    interpreter = interpreter_of(files.script_text(path))
    if interpreter and "/" not in interpreter:
        with suppress(ValueError):
            interpreter = (
                shutil.which(interpreter, path=environment_of(job, now).get("PATH", os.defpath)) or ""
            )
    subject = f"The #! line of {os.path.basename(program)} runs {interpreter}"
    if interpreter.startswith("/") and (environment := files.environment_with(interpreter)):
        yield _environment_finding(subject, environment)
    elif files.is_private(interpreter):
        fix = f"Write #!/usr/bin/env {os.path.basename(interpreter)}, if the machines have that."
        yield Finding(_KIND, f"{subject}.", _ELSEWHERE, fix)


def _path_findings(files: JobFiles, promised: set[str], run: PastRun | None) -> Iterator[Finding]:
    """`promised` are the files that other nodes write, which count although they are not there yet."""
    prepared, unsent = files.paths(Use.PREPARE), dict[str, Reference]()
    for each in files.references:
        if not each.is_outside and files.may_be_in_sandbox(each.name):
            continue
        folders = () if each.is_outside else Path(each.local).parents[: each.name.count("/")]
        is_prepared = not prepared.isdisjoint([each.local, *map(str, folders)])
        is_input = not is_prepared and _is_input(files, each, promised, run)
        is_output = each.mention.use is Use.WRITE and os.path.isdir(os.path.dirname(each.local))
        if is_input and (environment := files.environment_with(each.local)):
            yield _environment_finding(f"It uses {each.name} ({each.place})", environment)
        elif each.is_outside:
            if (is_input or is_output) and (files.is_private(each.local) or each.name.startswith("../")):
                yield _outside_finding(files, each)
        elif is_input:
            unsent.setdefault(each.name, each)
        elif is_output and folders and not is_prepared:
            yield from _folder_findings(files, each)
    if unsent:
        yield _unsent_finding(files, [unsent[name] for name in sorted(unsent)])


def _is_input(files: JobFiles, reference: Reference, promised: set[str], run: PastRun | None) -> bool:
    local, mention = reference.local, reference.mention
    if mention.use not in (Use.READ, Use.IMPORT) or local in files.outputs:
        return False
    if not mention.line and not _may_read_argument(files, reference, local in promised, run):
        return False
    if os.path.isdir(local):  # A bare word, such as `test`, is a folder's name too often by chance.
        return "/" in mention.path.text
    if local in promised:
        return True
    if not os.path.isfile(local) or mention.path.text.isdecimal():
        return False
    return run is None or os.path.getmtime(local) < max(
        run.began, files.job.integer(attr.Q_DATE, files.now, 0)
    )


def _may_read_argument(files: JobFiles, argument: Reference, is_promised: bool, run: PastRun | None) -> bool:
    """An argument may as well name an output that an earlier run left, or be only a label."""
    job = files.job
    succeeded = run and job.get(attr.EXIT_CODE) == 0 and not argument.name.startswith("/")
    if run and succeeded and all(uses_transfer(job, slot, files.now) for slot in run.slots):
        return False
    in_scripts = (each for each in files.references if each.mention.line)
    if uses := {each.mention.use for each in in_scripts if each.local == argument.local}:
        return not uses.isdisjoint((Use.READ, Use.UNKNOWN))
    return bool(run) or is_promised or not _NAMED_AS_OUTPUT.search(os.path.basename(argument.local))


def _environment_finding(subject: str, folder: str) -> Finding:
    fix = "Put the packages in an image, run its own interpreter, and write: container_image = IMAGE.sif"
    return Finding(_KIND, f"{subject}, which needs the environment {folder}.", _ELSEWHERE, fix)


def _folder_findings(files: JobFiles, output: Reference) -> Iterator[Finding]:
    folder = os.path.dirname(output.name)
    if not (files.may_be_in_sandbox(folder) or files.may_make_folders()):
        text = f"It writes into {folder} ({output.place}), and a sandbox has no such folder."
        top = folder.partition("/")[0]
        fix = f"Run `mkdir -p {folder}` in the job, and add {top} to transfer_output_files."
        yield Finding(_KIND, text, fix=fix)


def _outside_finding(files: JobFiles, reference: Reference) -> Finding:
    path = reference.local if SCRIPT_DIR in reference.mention.path.text else reference.mention.path.written
    path = path.rstrip("/")
    name = os.path.basename(path)
    if reference.local in (files.iwd, os.path.expanduser("~")):
        fix = "Stay in the folder where the job starts, and list its inputs in transfer_input_files."
    elif reference.mention.use is Use.WRITE:
        fix = f'Write {name} there, and: transfer_output_remaps = "{name} = {path}"'
    elif sent := files.sent_name(reference.local):
        fix = f"Write {sent if '/' in sent else name} there, which is its name in the sandbox."
    else:
        fix = f"Write {name} there, and: {_transfer_line(files, [path])}"
    return Finding(_KIND, f"It uses the path {path} ({reference.place}).", _ELSEWHERE, fix)


def _unsent_finding(files: JobFiles, unsent: list[Reference]) -> Finding:
    """One finding for all of a job's files, since they go in one line."""
    is_preserved = files.job.boolean("PreserveRelativePaths", files.now, False)
    paths = (os.path.normpath(s.path) for s in listed_inputs(files.job, files.now) if not is_url(s.path))
    flattened = {path for path in paths if "/" in path and not path.startswith("/") and not is_preserved}
    # Keeping paths renames every input that is in a folder, so it must suit them all.
    keeps_paths = (
        any("/" in each.name for each in unsent)
        and all(files.local(each.name) == each.local for each in unsent)
        and flattened <= {each.name for each in unsent}
    )
    if keeps_paths:
        entries = [_as_written(files, each) for each in unsent if each.name not in flattened]
    else:
        entries = [_first_part(files, each) for each in unsent]
    lines = [_transfer_line(files, entries)] * bool(entries)
    lines += ["preserve_relative_paths = true"] * (keeps_paths and not is_preserved)
    details = []
    for each in unsent:
        state = (
            f"arrives as {os.path.basename(each.name)}" if each.name in flattened else "is not transferred"
        )
        details.append(f"{_as_written(files, each)} is named in {each.place}, and {state}")
    names = listed([_as_written(files, each) for each in unsent])
    text = f"It names {names}, which it will not find on a pool with no shared file system."
    return Finding(_KIND, text, tuple(details), " and ".join(lines))


def _as_written(files: JobFiles, reference: Reference) -> str:
    """The path as the submit file would list it."""
    path = reference.mention.path
    return (
        os.path.relpath(reference.local, files.iwd)
        if SCRIPT_DIR in path.text
        else os.path.normpath(path.written)
    )


def _first_part(files: JobFiles, reference: Reference) -> str:
    """What to list so that a file arrives under its name: itself, or the first folder of that name."""
    if depth := reference.name.count("/"):
        return os.path.relpath(Path(reference.local).parents[depth - 1], files.iwd)
    return _as_written(files, reference)


def _transfer_line(files: JobFiles, entries: list[str]) -> str:
    present = files.written("transfer_input_files") or files.job.string("TransferInput", files.now, "")
    return f"transfer_input_files = {', '.join(dict.fromkeys(filter(None, [present, *entries])))}"
