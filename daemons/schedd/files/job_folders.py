"""Folders that the schedd keeps for some jobs, named for their ids."""

import os
import re

import structlog

from roost.protocol.messages.common import JobId
from roost.transfer.folders import remove_tree
from roost.transfer.pack_format import BlobAccess

log = structlog.get_logger()


class JobFolders:
    """A folder of per-job folders. It lists them in memory, so a job with none costs no system call."""

    def __init__(self, folder: str, mode: int) -> None:
        self._folder = folder
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, mode)
        found = (re.fullmatch(r"(\d+)\.(\d+)", name) for name in os.listdir(folder))
        self.jobs = {JobId(int(match[1]), int(match[2])) for match in found if match}

    def path(self, job: JobId) -> str:
        return f"{self._folder}/{job}"


def clear(_: BlobAccess | None, path: str) -> None:
    try:
        remove_tree(path)
    except OSError as error:
        log.warning("cannot remove a job's folder", path=path, problem=str(error))
