"""The state that survives a restart of the startd.

Each result is one file, whole or absent. Writing is done off the loop.
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import structlog
from msgspec import DecodeError, Raw, msgpack

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.protocol.addresses import Address
from roost.protocol.messages.claims import RunCheckpointed, RunEnded
from roost.protocol.messages.common import Bundle

from ..effects import RunKey

FORMAT_VERSION = 1
SUFFIX = ".result"

log = structlog.get_logger()


def bundles_of(result: RunEnded) -> list[Bundle]:
    checkpoints = (report.files for report in result.earlier if isinstance(report, RunCheckpointed))
    return [bundle for bundle in (result.outputs, result.state, *checkpoints) if bundle]


class SavedResults:
    """The results on disk that schedds have not released yet, and the list of schedds served."""

    def __init__(self, state_dir: str) -> None:
        self._folder = Path(state_dir, "results")
        self._folder.mkdir(exist_ok=True)
        self._on_disk: set[RunKey] = set()
        self._schedds_file = Path(state_dir, "schedds")
        self._schedds: set[Address] = set()
        self._writer = ThreadPoolExecutor(1)  # One thread keeps a deletion behind its write.

    def load(self) -> list[tuple[Address, RunEnded]]:
        kept = []
        for path in sorted(self._folder.glob("*" + SUFFIX)):
            try:
                version, body = msgpack.decode(path.read_bytes(), type=tuple[int, Raw])
                if version > FORMAT_VERSION:
                    raise UserError(f"{path} was written by a newer Roost.", hint="Upgrade this node.")
                schedd, result = msgpack.decode(body, type=tuple[Address, RunEnded])
            except DecodeError:
                log.warning("dropped a result that cannot be read; its job will run again", path=str(path))
                path.unlink()
                continue
            kept.append((schedd, result))
            self._on_disk.add(RunKey(schedd, result.run))
        return kept

    def last_schedds(self) -> list[Address]:
        return self._schedds_file.read_text("utf-8", "replace").split() if self._schedds_file.exists() else []

    def record_schedd(self, schedd: Address) -> None:
        if schedd not in self._schedds:
            self._schedds.add(schedd)
            self._writer.submit(self._schedds_file.write_text, "\n".join(sorted(self._schedds)), "utf-8")

    def save(self, schedd: Address, result: RunEnded) -> None:
        if (key := RunKey(schedd, result.run)) not in self._on_disk:
            self._on_disk.add(key)
            self._writer.submit(self._write, key, msgpack.encode((FORMAT_VERSION, (schedd, result))))

    def delete(self, key: RunKey) -> None:
        if key in self._on_disk:
            self._on_disk.remove(key)
            self._writer.submit(self._path(key).unlink, missing_ok=True)

    def close(self) -> None:
        self._writer.shutdown()

    def _path(self, key: RunKey) -> Path:
        return self._folder / f"{key.run}-{hashlib.sha256(key.schedd.encode()).hexdigest()[:16]}{SUFFIX}"

    def _write(self, key: RunKey, content: bytes) -> None:
        try:
            replace_file(self._path(key), content)
        except OSError as error:
            log.warning("a result is only in memory", run=str(key.run), problem=str(error))
