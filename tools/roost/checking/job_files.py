"""The paths that a job's command and scripts name, and which of them its sandbox would hold."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_of
from roost.jobs.file_transfer import inputs_of, is_url, parse_remaps

from . import scripts
from .scripts import SCRIPT_DIR, Mention, Use, Word

MAX_SCRIPTS_PER_JOB = 30
MAX_SCRIPT_BYTES = 200_000
_CONTAINER_ATTRIBUTES = ("ContainerImage", "DockerImage", "SingularityImage")
_ENVIRONMENT_FOLDERS = ("bin", "condabin", "etc", "lib", "lib64")


class Reference(NamedTuple):
    """A path that a job names."""

    mention: Mention
    script: str
    """The script that names it. Empty for the submit file."""
    local: str
    """The absolute path on this machine."""
    name: str
    """Where the job would look for it, from its sandbox."""

    @property
    def place(self) -> str:
        return f"line {self.mention.line} of {self.script}" if self.script else "the submit file"

    @property
    def is_outside(self) -> bool:
        return self.name.startswith(("/", "../"))


class JobFiles:
    """One job's `references` and `outputs`. `read` is `small_text`, with any cache."""

    def __init__(self, job: ClassAd, now: float, read: Callable[[str], str]) -> None:
        self.job = job
        self.now = now
        self.iwd = job.string(attr.IWD, now, "/")
        self.references: list[Reference] = []
        self._read = read
        self._inputs = inputs_of(job, now)
        self._sent = [(source.name, self.local(source.path)) for source in self._inputs.files]
        self._scripts: set[str] = set()
        with suppress(ValueError):  # Other checks report arguments that cannot be read.
            self._read_command()
        declared = [job.string(name, now, "") for name in ("Out", "Err", attr.USER_LOG)]
        declared += job.string("TransferOutput", now, "").split(",")
        remaps = parse_remaps(job.string("TransferOutputRemaps", now, ""))
        declared += [*remaps, *remaps.values()]
        self.outputs = {self.local(path.strip()) for path in declared if path} | self.paths(Use.WRITE)

    def local(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.iwd, path))

    def paths(self, use: Use) -> set[str]:
        return {each.local for each in self.references if each.mention.use is use}

    def written(self, command: str) -> str:
        """A command's value with its macros, if the submit file gives it once."""
        description = self._read(self.job.string("JobSubmitFile", self.now, ""))
        values = re.findall(rf"(?im)^[ \t]*{command}[ \t]*=(.*)$", description)
        return values[0].strip() if len(values) == 1 and not values[0].endswith("\\") else ""

    def script_text(self, path: str) -> str:
        """The text of a file that may be a script, and otherwise ""."""
        text = self._read(path)
        return text if text.startswith("#!") or path.lower().endswith((".sh", ".bash", ".py", ".r")) else ""

    def sent_name(self, path: str) -> str:
        """The name in the sandbox of a file of this machine, or "" if it is not listed."""
        return next((name for name, local in self._sent if local == path), "")

    def may_be_in_sandbox(self, name: str) -> bool:
        if any("pack=" in url.path or name.partition("/")[0] == url.name for url in self._inputs.urls):
            return True
        for sent, path in self._sent:
            if "$$" in path or name == sent or name.startswith(f"{sent}/") or sent.startswith(f"{name}/"):
                return True
            if not sent and os.path.lexists(os.path.join(path, name)):
                return True
        return False

    def may_make_folders(self) -> bool:
        return any(re.search(r"mkdir|makedirs|dir\.create", self.script_text(path)) for path in self._scripts)

    def is_private(self, path: str) -> bool:
        """Whether a path is in the submitter's home or the job's folder. An image has a home of its own."""
        folders = [self.iwd] if in_container(self.job) else [self.iwd, os.path.expanduser("~")]
        return any(folder != "/" and Path(path).is_relative_to(folder) for folder in folders)

    def environment_with(self, path: str) -> str:
        """The folder of this machine's virtual or conda environment of which the path is a part, or ""."""
        if path.startswith("/cvmfs/") or (in_container(self.job) and not self.is_private(path)):
            return ""
        for part in (Path(path), *Path(path).parents):
            marks = (part.parent / name for name in ("pyvenv.cfg", "conda-meta"))
            if part.name in _ENVIRONMENT_FOLDERS and any(map(os.path.exists, marks)):
                return str(part.parent)
        return ""

    def _read_command(self) -> None:
        program, texts = self.job.string(attr.CMD, self.now, ""), arguments_of(self.job, self.now)
        written = self.written("arguments").strip('"').split()
        is_same_split = len(written) == len(texts)
        words = [
            Word(text, written[index] if is_same_split and "$" in written[index] else text)
            for index, text in enumerate(texts)
        ]
        if os.path.basename(program) in scripts.SHELLS and texts[:1] == ["-c"] and len(texts) > 1:
            self._add(scripts.shell_mentions(texts[1], words[3:]))
        else:
            self._read_script(self.local(program), os.path.basename(program), words)
            self._add(scripts.command_mentions([Word(program, program), *words], 0))

    def _read_script(self, path: str, name: str, arguments: Sequence[Word]) -> None:
        if path in self._scripts or len(self._scripts) >= MAX_SCRIPTS_PER_JOB:
            return
        if (text := self.script_text(path)) and not self.environment_with(path):
            self._scripts.add(path)
            self._add(scripts.script_mentions(path, text, arguments), path, name)

    def _add(self, mentions: Iterable[Mention], script: str = "", script_name: str = "") -> None:
        """Record a script's paths, and read those that are scripts too. `script_name` is in the sandbox."""
        for mention in mentions:
            text = mention.path.text
            if not text or is_url(text) or re.search(r"[$`*?\0]", text):
                continue
            local = self.local(text.replace(SCRIPT_DIR, os.path.dirname(script) or "."))
            name = os.path.normpath(text.replace(SCRIPT_DIR, os.path.dirname(script_name) or "."))
            if mention.use is Use.IMPORT and not os.path.isfile(f"{local}/__init__.py"):
                local, name = f"{local}.py", f"{name}.py"
            if name in (".", "..", "/"):
                continue
            self.references.append(Reference(mention, os.path.basename(script), local, name))
            if mention.use in (Use.READ, Use.IMPORT) and (name[0] != "/" or self.is_private(local)):
                source = next((path for sent, path in self._sent if sent == name), local)
                self._read_script(source, name, mention.arguments)


def in_container(job: ClassAd) -> bool:
    return any(name in job for name in _CONTAINER_ATTRIBUTES)


def small_text(path: str) -> str:
    """The text of a plain file that is small enough to be a script, and otherwise ""."""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= MAX_SCRIPT_BYTES:
            return Path(path).read_text(encoding="utf-8", errors="replace").replace("\0", "")
    return ""
