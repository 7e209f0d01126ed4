"""Advice for a job that works only where machines see the submitter's files, as those of a personal pool do.

It compares the paths that the job's command and scripts name with what its sandbox would hold.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_of, environment_of
from roost.jobs.file_transfer import inputs_of, is_url, listed_inputs, parse_remaps, sent_path, uses_transfer
from roost.matching.explain import Finding
from roost.matching.explain.wording import listed
from roost.matching.feasibility import needs_machine

from . import scripts
from .scripts import SCRIPT_DIR, Mention, Use, Word

MAX_JOBS_READ = 500
MAX_SCRIPTS_PER_JOB = 30
MAX_SCRIPT_BYTES = 200_000
_NAMED_AS_OUTPUT = re.compile(r"(?i)(?<![a-z])(out|output|outfile|result|log)s?(?![a-z])")
_CONTAINER_ATTRIBUTES = ("ContainerImage", "DockerImage", "SingularityImage")
_ELSEWHERE = "The machines of a pool with no shared file system do not have it."


class _Reference(NamedTuple):
    """A path that a job names."""

    mention: Mention
    script: str
    """The script that names it. Empty for the submit file."""
    local: str
    """The absolute path on this machine."""
    name: str
    """Where the job would look in its sandbox. It is absolute, or begins with .., if that is outside."""

    @property
    def place(self) -> str:
        return f"line {self.mention.line} of {self.script}" if self.script else "the submit file"


def shared_file_findings(
    jobs: Sequence[ClassAd], now: float, began: float | None = None, slots: Sequence[ClassAd] = ()
) -> Iterator[list[Finding]]:
    """The advice for each job. Their scripts are read for each anew, so pass at most MAX_JOBS_READ.

    For jobs that have run, `began` is the time before they did. A file that is newer was written by them.
    One that succeeded, on `slots` that all gave it a sandbox, did not need the files that its arguments name.
    """
    read, read_description = cache(_script_text), cache(_small_text)
    all_files = [
        _JobFiles(job, read_description(job.string("JobSubmitFile", now, "")), now, read) for job in jobs
    ]
    from_nodes = {path for files in all_files if "DAGNodeName" in files.job for path in files.outputs}
    for files in all_files:
        is_sandboxed = all(uses_transfer(files.job, slot, now) for slot in slots)
        files.succeeded_in_sandbox = files.job.get(attr.EXIT_CODE) == 0 and is_sandboxed
        promised = from_nodes if files.job.get("DAGParentNodeNames") else set()
        yield list(dict.fromkeys(files.findings(promised, began))) if needs_machine(files.job) else []


def in_container(job: ClassAd) -> bool:
    return any(name in job for name in _CONTAINER_ATTRIBUTES)


class _JobFiles:
    """The paths that one job names, and what its sandbox would hold."""

    def __init__(self, job: ClassAd, description: str, now: float, read: Callable[[str], str]) -> None:
        self.job = job
        self.succeeded_in_sandbox = False
        self._description = description
        self._now = now
        self._read = read
        self._iwd = job.string(attr.IWD, now, "/")
        inputs = inputs_of(job, now)
        self._sent = [(source.name, self._local(source.path)) for source in inputs.files]
        self._fetched = {source.name for source in inputs.urls}
        self._unpacks_urls = any("pack=" in source.path for source in inputs.urls)
        self._scripts: set[str] = set()
        self._references: list[_Reference] = []
        with suppress(ValueError):  # Other checks report arguments that cannot be read.
            self._read_command()
        declared = [job.string(name, now, "") for name in ("Out", "Err", attr.USER_LOG)]
        declared += job.string("TransferOutput", now, "").split(",")
        remaps = parse_remaps(job.string("TransferOutputRemaps", now, ""))
        declared += [*remaps, *remaps.values()]
        self.outputs = {self._local(path.strip()) for path in declared if path} | self._paths(Use.WRITE)

    def findings(self, promised: set[str], began: float | None) -> Iterator[Finding]:
        """`promised` are the files that other nodes write, which count although they are not there yet."""
        if self.job.string("ShouldTransferFiles", self._now, "") == "NO":
            text = "With should_transfer_files = NO, it runs only on machines that see this one's files."
            yield Finding("shared_files", text, fix="should_transfer_files = YES")
        yield from self._program_findings()
        prepared, unsent = self._paths(Use.PREPARE), []
        for each in self._references:
            is_input = each.mention.use in (Use.READ, Use.IMPORT) and self._is_input(each, promised, began)
            is_output = each.mention.use is Use.WRITE and os.path.isdir(os.path.dirname(each.local))
            is_outside = each.name.startswith(("/", "../"))
            if not (is_input or is_output) or (not is_outside and self._is_in_sandbox(each.name)):
                continue
            if is_input and (environment := self._environment_of(each.local)):
                yield _environment_finding(f"It uses {each.mention.path.text} ({each.place})", environment)
            elif is_outside:
                if self._is_private(each.local) or each.name.startswith("../"):
                    yield self._outside_finding(each)
            elif prepared.isdisjoint(
                map(str, (each.local, *Path(each.local).parents[: each.name.count("/")]))
            ):
                if is_input:
                    unsent.append(each)
                elif (folder := os.path.dirname(each.name)) and not self._may_have_folder(folder):
                    text = f"It writes {each.name} ({each.place}), but a sandbox has no folder {folder}."
                    top = folder.partition("/")[0]
                    fix = f"Run `mkdir -p {folder}` in the job, and add {top} to transfer_output_files."
                    yield Finding("shared_files", text, fix=fix)
        if unsent:
            yield self._unsent_finding(unsent)

    def _read_command(self) -> None:
        program = self.job.string(attr.CMD, self._now, "")
        texts = arguments_of(self.job, self._now)
        written = self._written("arguments").strip('"').split()
        is_same_split = len(written) == len(texts)
        words = [
            Word(text, written[index] if is_same_split and "$" in written[index] else text)
            for index, text in enumerate(texts)
        ]
        if os.path.basename(program) in scripts.SHELLS and texts[:1] == ["-c"] and len(texts) > 1:
            self._add(scripts.shell_mentions(texts[1], words[3:]), "", "", "")
            return
        self._read_script(self._local(program), os.path.basename(program), words)
        self._add(scripts.command_mentions([Word(program, program), *words], 0), "", "", "")

    def _read_script(self, path: str, name: str, arguments: Sequence[Word]) -> None:
        if path not in self._scripts and len(self._scripts) < MAX_SCRIPTS_PER_JOB:
            self._scripts.add(path)
            if not self._environment_of(path):
                mentions = scripts.script_mentions(path, self._read(path), arguments)
                self._add(mentions, os.path.basename(path), os.path.dirname(path), os.path.dirname(name))

    def _add(self, mentions: Iterable[Mention], script: str, folder: str, sandbox_folder: str) -> None:
        """Record the paths of a script that is in `folder` here, and read those that are scripts too."""
        for mention in mentions:
            text = mention.path.text
            if not text or is_url(text) or re.search(r"[$`*?\0]", text):
                continue
            local = self._local(text.replace(SCRIPT_DIR, folder or "."))
            name = os.path.normpath(text.replace(SCRIPT_DIR, sandbox_folder or "."))
            if mention.use is Use.IMPORT and not os.path.isfile(f"{local}/__init__.py"):
                local, name = f"{local}.py", f"{name}.py"
            if name not in (".", "..", "/"):
                self._references.append(_Reference(mention, script, local, name))
                source = next((path for sent, path in self._sent if sent == name), local)
                if mention.use in (Use.READ, Use.IMPORT) and (name[0] != "/" or self._is_private(local)):
                    self._read_script(source, name, mention.arguments)

    def _is_input(self, reference: _Reference, promised: set[str], began: float | None) -> bool:
        local, text = reference.local, reference.mention.path.text
        if local in self.outputs:
            return False
        if not reference.mention.line:
            if self.succeeded_in_sandbox and not reference.name.startswith("/"):
                return False
            uses = {
                each.mention.use for each in self._references if each.local == local and each.mention.line
            }
            is_unclear = not uses and began is None and local not in promised
            if (uses and uses.isdisjoint((Use.READ, Use.UNKNOWN))) or (
                is_unclear and _NAMED_AS_OUTPUT.search(os.path.basename(local))
            ):
                return False
        if os.path.isdir(local):  # A bare word, such as `test`, is a folder's name too often by chance.
            return "/" in text
        if local in promised:
            return True
        if not os.path.isfile(local) or text.isdecimal():
            return False
        return began is None or os.path.getmtime(local) < max(
            began, self.job.integer(attr.Q_DATE, self._now, 0)
        )

    def _is_in_sandbox(self, name: str) -> bool:
        if self._unpacks_urls or name.partition("/")[0] in self._fetched:
            return True
        for sent, path in self._sent:
            if "$$" in path or name == sent or name.startswith(f"{sent}/") or sent.startswith(f"{name}/"):
                return True
            if not sent and os.path.lexists(os.path.join(path, name)):
                return True
        return False

    def _may_have_folder(self, name: str) -> bool:
        makes_folders = (re.search(r"mkdir|makedirs|dir\.create", self._read(path)) for path in self._scripts)
        return self._is_in_sandbox(name) or any(makes_folders)

    def _is_private(self, path: str) -> bool:
        """Whether a path is in the submitter's home or the job's folder. An image has a home of its own."""
        folders = [self._iwd] if in_container(self.job) else [self._iwd, os.path.expanduser("~")]
        return any(folder != "/" and Path(path).is_relative_to(folder) for folder in folders)

    def _environment_of(self, path: str) -> str:
        """The folder of this machine's virtual or conda environment that has the program, or ""."""
        folder = os.path.dirname(os.path.dirname(path))
        if (
            in_container(self.job)
            or path.startswith("/cvmfs/")
            or os.path.basename(os.path.dirname(path)) != "bin"
        ):
            return ""
        marks = (os.path.join(folder, name) for name in ("pyvenv.cfg", "conda-meta"))
        return folder if any(map(os.path.exists, marks)) else ""

    def _program_findings(self) -> Iterator[Finding]:
        program = self.job.string(attr.CMD, self._now, "")
        path = self._local(program)
        if not program.startswith("/") and self._is_in_sandbox(os.path.normpath(program)):
            return
        if environment := self._environment_of(path):
            yield _environment_finding(f"Its executable is {program}", environment)
            return
        if not sent_path(self.job, attr.CMD, self._now) and self._is_private(path) and os.path.isfile(path):
            text = f"Its executable {program} is not transferred."
            yield Finding("shared_files", text, (_ELSEWHERE,), "transfer_executable = true")
        interpreter = scripts.interpreter_of(self._read(path))
        if interpreter and "/" not in interpreter:
            with suppress(ValueError):
                search_path = environment_of(self.job, self._now).get("PATH", os.defpath)
                interpreter = shutil.which(interpreter, path=search_path) or ""
        subject = f"The #! line of {os.path.basename(program)} runs {interpreter}"
        if environment := self._environment_of(interpreter):
            yield _environment_finding(subject, environment)
        elif self._is_private(interpreter):
            fix = f"Write #!/usr/bin/env {os.path.basename(interpreter)}, if the machines have that."
            yield Finding("shared_files", f"{subject}.", (_ELSEWHERE,), fix)

    def _outside_finding(self, reference: _Reference) -> Finding:
        path, base = reference.mention.path.text.replace(SCRIPT_DIR, "."), os.path.basename(reference.local)
        text = f"It uses the path {path} ({reference.place})."
        sent = next((name for name, local in self._sent if local == reference.local and name), "")
        if sent:
            fix = f"Write {sent} there, which is its name in the sandbox."
        elif reference.local == self._iwd or reference.local == os.path.expanduser("~"):
            fix = "Stay in the folder where the job starts, and list its inputs in transfer_input_files."
        elif reference.mention.use is Use.WRITE:
            fix = f'Write {base} there, and: transfer_output_remaps = "{base} = {reference.local}"'
        else:
            written = (
                reference.local
                if SCRIPT_DIR in reference.mention.path.text
                else reference.mention.path.written
            )
            entry = written.rstrip("/")
            fix = f"Write {os.path.basename(entry)} there, and: {self._transfer_line([entry])}"
        return Finding("shared_files", text, (_ELSEWHERE,), fix)

    def _unsent_finding(self, unsent: list[_Reference]) -> Finding:
        """One finding for all of a job's files, since they go in one line."""
        by_name = {each.name: each for each in reversed(unsent)}
        unsent = sorted(by_name.values(), key=lambda each: each.name)
        sources = listed_inputs(self.job, self._now)
        is_preserved = self.job.boolean("PreserveRelativePaths", self._now, False)
        flattened = {
            os.path.normpath(s.path)
            for s in sources
            if not is_url(s.path) and "/" in s.path.lstrip(".")[1:] and s.path[0] != "/"
        }
        nested = [each for each in unsent if "/" in each.name]
        preserves = bool(nested) and all(self._local(each.name) == each.local for each in unsent)
        preserves &= is_preserved or flattened <= by_name.keys()
        entries = [
            self._entry(each, preserves) for each in unsent if not (preserves and each.name in flattened)
        ]
        lines = [self._transfer_line(entries)] * bool(entries)
        lines += ["preserve_relative_paths = true"] * (preserves and not is_preserved)
        names = listed([self._entry(each, preserves=True) for each in unsent])
        text = f"It names {names}, which it will not find on a pool with no shared file system."
        details = tuple(
            f"{self._entry(each, preserves=True)} is named in {each.place}, and "
            + (
                f"is transferred as {os.path.basename(each.name)}"
                if each.name in flattened
                else "is not transferred"
            )
            for each in unsent
        )
        return Finding("shared_files", text, details, " and ".join(lines))

    def _entry(self, reference: _Reference, preserves: bool) -> str:
        """What to list so that the file arrives under its name: itself, or that name's first folder."""
        path = reference.mention.path
        is_plain = SCRIPT_DIR not in path.text
        entry = os.path.normpath(path.written) if is_plain else os.path.relpath(reference.local, self._iwd)
        if preserves or "/" not in reference.name:
            return entry
        return os.path.relpath(Path(reference.local).parents[reference.name.count("/") - 1], self._iwd)

    def _transfer_line(self, entries: list[str]) -> str:
        present = self._written("transfer_input_files") or self.job.string("TransferInput", self._now, "")
        return f"transfer_input_files = {', '.join(dict.fromkeys(filter(None, [present, *entries])))}"

    def _written(self, command: str) -> str:
        """A command's value with its macros, if the submit file gives it once."""
        values = re.findall(rf"(?im)^[ \t]*{command}[ \t]*=(.*)$", self._description)
        return values[0].strip() if len(values) == 1 and not values[0].endswith("\\") else ""

    def _paths(self, use: Use) -> set[str]:
        return {each.local for each in self._references if each.mention.use is use}

    def _local(self, path: str) -> str:
        return os.path.normpath(os.path.join(self._iwd, path))


def _environment_finding(subject: str, folder: str) -> Finding:
    fix = "Put the packages in an image, run its own interpreter, and write: container_image = IMAGE.sif"
    return Finding("shared_files", f"{subject}, which needs the environment {folder}.", (_ELSEWHERE,), fix)


def _script_text(path: str) -> str:
    """The text of a file that may be a script, and otherwise ""."""
    text = _small_text(path)
    return text if text.startswith("#!") or path.lower().endswith((".sh", ".bash", ".py", ".r")) else ""


def _small_text(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= MAX_SCRIPT_BYTES:
            return Path(path).read_text(encoding="utf-8", errors="replace").replace("\0", "")
    return ""
