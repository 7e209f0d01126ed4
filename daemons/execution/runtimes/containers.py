"""What a run in a container needs under either runtime: its view of the node's folders, and its program."""

import asyncio
import errno
import os
import re
from contextlib import suppress
from posixpath import normpath

from roost.base.text import split_list
from roost.jobs import attributes as attr
from roost.jobs import credentials
from roost.jobs.containers import REGISTRY_SCHEMES, image_of
from roost.jobs.file_transfer import is_url, sent_path, without_secrets
from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.common import Failure
from roost.transfer.folders import size_kib
from roost.transfer.links import is_within

from ..process_trees import ProcessTrees, StartError
from ..spawning import SYSTEM_FOLDERS
from .commands import Completed
from .elf import loader_of
from .interface import JobRun, RunRequest

STORAGE_SUFFIX = ".container"
MAX_SCRATCH_FOLDERS = 64
PROBE_SHELL = "/bin/sh"
_PROBE_FAILED = 97
_PROBE = f"""
fail() {{ echo "$1" >&2; exit {_PROBE_FAILED}; }}
path=$(command -v -- "$0") && test -e "$path" || fail "the image has no $0"
test -x "$path" || fail "$0 is not executable"
test -z "$1" || test -e "$1" ||
    fail "the image has no $1, the loader that $0 needs. Build it in the image, or link it statically"
IFS= read -r line <"$path"
case $line in '#!'*)
    set -- ${{line#??}}
    test -x "$1" || fail "the image has no $1, which $0 names in its #! line"
esac
exit 0
"""


class ContainerRun(JobRun):
    """A run in a container. Its `storage`, beside the sandbox, holds the image and the job's /tmp."""

    def __init__(self, trees: ProcessTrees, request: RunRequest) -> None:
        super().__init__(trees, request)
        job, launch = request.job, request.launch
        self.image = image_of(job, request.slot, request.now)
        self.storage = request.sandbox + STORAGE_SUFFIX
        self.temporary = f"{self.storage}/temporary"
        self.workdir = normpath(self.setting("ContainerTargetDir") or launch.cwd)
        self.mounts = {request.sandbox: request.sandbox} | {launch.cwd: self.workdir}
        """By path on the node, where the job sees it."""
        self.scratch_folders = list(map(normpath, split_list(self.setting("MountUnderScratch"))))
        self.program = ""
        """Empty for the image's own default."""
        self._own_program = ""
        """Its path on the node, if it is one of the job's files."""

    async def prepare(self) -> None:
        if len(self.scratch_folders) > MAX_SCRATCH_FOLDERS:
            raise StartError(self.failure(f"mount_under_scratch takes at most {MAX_SCRATCH_FOLDERS} folders"))
        for folder in (self.workdir, *self.scratch_folders):
            if not folder.startswith("/") or not folder.strip("/"):
                problem = f"container_target_dir and mount_under_scratch take absolute paths, not {folder!r}"
                raise StartError(self.failure(problem))
        os.mkdir(self.storage)
        os.chmod(self.storage, 0o711)
        self.make_folder(self.temporary)
        self.program = await self._find_program()
        if not self.request.transfers:
            self.mounts |= {path: path for path in await asyncio.to_thread(self._credentials_elsewhere)}

    def visible_pids(self) -> list[int]:
        return []

    async def disk_kib(self) -> int:
        return await asyncio.to_thread(size_kib, self.temporary)

    def close(self) -> list[str]:
        with suppress(OSError):  # The job's account may serve another user before the folder is gone.
            os.chmod(self.storage, 0o700)
        return [self.storage]

    def setting(self, attribute: str) -> str:
        return self.request.job.string(attribute, self.request.now, "", self.request.slot)

    def make_folder(self, path: str) -> None:
        """Make a folder of the job's own, in one that the job cannot write to."""
        os.mkdir(path, 0o700)
        if account := self.request.launch.account:
            os.chown(path, account.uid, account.gid)

    def inside(self, text: str) -> str:
        """A path, argument or variable, with the job's folder as the container has it."""
        return re.sub(re.escape(self.request.launch.cwd) + r"(?![\w.-])", lambda _: self.workdir, text)

    @property
    def arguments(self) -> list[str]:
        return list(map(self.inside, self.request.launch.argv[len(self.request.wrapper) + 1 :]))

    @property
    def environment(self) -> dict[str, str]:
        return {name: self.inside(value) for name, value in self.request.launch.environment.items()}

    @property
    def gpus(self) -> list[str]:
        return split_list(self.request.slot.string("AssignedGPUs", self.request.now, ""))

    async def probe(self) -> list[str]:
        """A command that says why the job's program cannot start.

        A runtime's own failure is only an exit code, which the job could have given too.
        """
        loader = await asyncio.to_thread(loader_of, self._own_program)
        return [PROBE_SHELL, "-c", _PROBE, self.program or PROBE_SHELL, loader]

    def program_failure(self, probed: Completed) -> Failure | None:
        return self.failure(probed.cause) if probed.status == _PROBE_FAILED else None

    def failure(self, cause: str, code: HoldCode = HoldCode.FAILED_TO_CREATE_PROCESS) -> Failure:
        may_hold_secrets = is_url(self.image) and not self.image.startswith(REGISTRY_SCHEMES)
        image = without_secrets(self.image) if may_hold_secrets else self.image
        return Failure(f"Cannot run the job in the image {image}: {cause}", code, errno.EINVAL)

    def _credentials_elsewhere(self) -> list[str]:
        """Without file transfer, a proxy or a token is read where it is, which is often in /tmp."""
        request = self.request
        paths = credentials.variables(request.job, request.now, None).values()
        return [
            path
            for path in paths
            if not is_within(normpath(path), request.launch.cwd) and os.path.isfile(path)
        ]

    async def _find_program(self) -> str:
        request = self.request
        path, name = request.launch.argv[len(request.wrapper)], self.setting(attr.CMD)
        if sent_path(request.job, attr.CMD, request.now):
            # An expression may answer differently each time, and Docker mounts a path with root's rights.
            if not (request.transfers or path.startswith((f"{request.launch.cwd}/", *SYSTEM_FOLDERS))):
                self.mounts[path] = path
        elif not name or name.startswith("/") or not await asyncio.to_thread(os.path.isfile, path):
            return name  # A relative name that is none of the job's files is looked for in the image's PATH.
        self._own_program = path
        return self.inside(path)
