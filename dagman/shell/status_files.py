"""Writing .dagman.out, rescue DAGs, the node status file, the job state log, DOT files and metrics.

A failure to write one stops the run only if it is a rescue DAG.
"""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from msgspec import json

from roost.base.atomic_write import replace_file
from roost.base.text import read_text
from roost.config import Config
from roost.config.settings import dagman as settings
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.graph import DagNode, DotFile
from roost.jobs.dag.rescue import format_rescue
from roost.protocol.core import NEVER

from ..core import Dagman
from ..effects import EventLine, JobStateLine, WriteRescue
from . import status_formats
from .job_tags import job_tag

MIN_INTERVAL_S = 1


class DebugLog:
    """The .dagman.out file. `offset_s` is how far the pool's clock is ahead of this machine's."""

    def __init__(self, path: str) -> None:
        self.offset_s = 0.0
        self._path = path
        self._lines: list[str] = []

    @property
    def now(self) -> float:
        return time.time() + self.offset_s

    def log(self, *lines: str) -> None:
        self._lines += lines

    def log_event(self, event: EventLine) -> None:
        stamp = _stamp(self.now if event.time is None else event.time)
        self.log(f"Event: ULOG_{event.name} for HTCondor Node {event.node.name} ({event.job}.0) {{{stamp}}}")

    def write(self) -> None:
        if self._lines:
            stamp = _stamp(self.now)
            with suppress(OSError):
                _append(self._path, (f"{stamp} {line}\n" for line in self._lines))
            self._lines.clear()


class StatusFiles:
    def __init__(
        self, core: Dagman, paths: Sequence[str], files: RunFiles, debug_log: DebugLog, config: Config
    ) -> None:
        self._core = core
        self._paths = paths
        self._files = files
        self._debug_log = debug_log
        self._max_rescue = config[settings.DAGMAN_MAX_RESCUE_NUM]
        self._config = config
        self._started = debug_log.now
        self._shown_changes = -1
        self._next_status = 0.0
        self._dot_numbers = count()
        self._job_states: list[str] = []
        self._line_endings: dict[tuple[DagNode, int], str] = {}
        self._next_sequence_number = count(1)

    def begin(self, job: str, is_recovery: bool) -> None:
        dag = self._core.dag
        if dag.jobstate_log:
            with suppress(OSError), open(dag.jobstate_log, encoding="utf-8", errors="replace") as earlier:
                ends = (line.rpartition(" ")[2].strip() for line in earlier)
                self._next_sequence_number = count(max(map(int, filter(str.isdecimal, ends)), default=0) + 1)
        self._internal(f"DAGMAN_STARTED {job}", *(("RECOVERY_STARTED", "RECOVERY_FINISHED") * is_recovery))
        if dag.dot_file:
            self._write_dot(dag.dot_file)

    def log_job_state(self, entry: JobStateLine) -> None:
        node, try_number, name, value = entry
        if (node, try_number) not in self._line_endings:
            self._line_endings[node, try_number] = f"{job_tag(node)} - {next(self._next_sequence_number)}"
        self._job_states.append(f"{node.name} {name} {value} {self._line_endings[node, try_number]}")

    def save(self, action: WriteRescue) -> None:
        text = [format_rescue(action.snapshot, self._paths, self._debug_log.now)]
        if action.path:
            path = self._files.save_point(action.path)
            with self._warning_on_error(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                if os.path.exists(path):
                    os.replace(path, path + ".old")
                _replace(path, text)
        elif self._max_rescue:
            path = self._files.rescue(min(max(self._files.rescue_numbers(), default=0) + 1, self._max_rescue))
            self._debug_log.log(f"Writing Rescue DAG to {path}...")
            _replace(path, text, durable=True)

    @property
    def due_at(self) -> float:
        """When `refresh` next has something to do, by time.monotonic()."""
        status_file, dot_file = self._core.dag.status_file, self._core.dag.dot_file
        if status_file and status_file.always:
            return self._next_status
        is_wanted = status_file or (dot_file and dot_file.update)
        return self._next_status if is_wanted and self._shown_changes != self._core.nodes.changes else NEVER

    def refresh(self) -> None:
        """Write the job state log, and the status and DOT files if they are due."""
        dag, now = self._core.dag, self._debug_log.now
        if self._job_states:
            with self._warning_on_error(dag.jobstate_log):
                _append(dag.jobstate_log, (f"{int(now)} {line}\n" for line in self._job_states))
            self._job_states.clear()
        if (started := time.monotonic()) < self.due_at and self._core.exit_code is None:
            return
        interval_s = max(dag.status_file.interval_s if dag.status_file else 0, MIN_INTERVAL_S)
        if dag.status_file:
            with self._warning_on_error(dag.status_file.path):
                _write_named(
                    dag.status_file.path, status_formats.node_status(self._core, self._paths, now, interval_s)
                )
        if dag.dot_file and dag.dot_file.update:
            self._write_dot(dag.dot_file)
        self._shown_changes = self._core.nodes.changes
        # However large the DAG, these files take at most a tenth of the time.
        self._next_status = started + max(interval_s, 10 * (time.monotonic() - started))

    def end(self, identity: Mapping[str, object]) -> None:
        self._internal(f"DAGMAN_FINISHED {self._core.exit_code}")
        self.refresh()
        metrics = json.encode(
            status_formats.metrics(self._core, self._config, identity, self._started, self._debug_log.now)
        )
        with self._warning_on_error(self._files.metrics):
            _replace(
                self._files.metrics, [json.format(metrics, indent=4).decode().replace('": ', '":'), "\n"]
            )

    def _internal(self, *texts: str) -> None:
        if self._core.dag.jobstate_log:
            self._job_states += (f"INTERNAL *** {text} ***" for text in texts)

    def _write_dot(self, dot: DotFile) -> None:
        numbered = (f"{dot.path}.{number}" for number in self._dot_numbers)
        path = dot.path if dot.overwrite else next(path for path in numbered if not os.path.exists(path))
        with self._warning_on_error(path):
            _write_named(
                path,
                status_formats.dot(self._core, dot.header and read_text(dot.header), self._debug_log.now),
            )

    @contextmanager
    def _warning_on_error(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._debug_log.log(f"WARNING: cannot write {path}: {error}")


def _stamp(moment: float) -> str:
    return time.strftime("%m/%d/%y %H:%M:%S", time.localtime(moment))


def _append(path: str, texts: Iterable[str]) -> None:
    with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(texts)


def _replace(path: str, texts: Iterable[str], durable: bool = False) -> None:
    replace_file(path, "".join(texts).encode(errors="backslashreplace"), 0o666, durable=durable)


def _write_named(path: str, texts: Iterable[str]) -> None:
    """Write a file that the DAG names. A link, or a device such as /dev/null, is written through and kept."""
    if os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path)):
        # A pipe with no reader must not stall the DAG.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NONBLOCK, 0o666)
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.writelines(texts)
    else:
        _replace(path, texts)
