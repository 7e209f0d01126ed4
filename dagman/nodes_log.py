"""DAGMan's own entries in the nodes log, which it appends between the schedd's."""

import os

from ..jobs.dag import history
from ..jobs.events import JobEvent, build, format_event
from .effects import Concluded


class NodesLog:
    def __init__(self, path: str) -> None:
        self.path = path
        self._pending: list[JobEvent] = []

    def begin(self, run: str, now: float) -> None:
        """Discard what an earlier run wrote."""
        with open(self.path, "w", encoding="utf-8") as log:
            log.write(format_event(history.began(run, now)))

    def add(self, event: JobEvent) -> None:
        self._pending.append(event)

    def add_conclusion(self, action: Concluded, now: float) -> None:
        node, number, cluster, verdict, status, decided_by = action
        self.add(history.ended(node.name, number, cluster, verdict, status, now))
        if decided_by == "POST":
            self.add(build.post_script_terminated(cluster, 0, now, node.name, status))
        elif decided_by == "PRE" and verdict is history.Verdict.SUCCEEDED:
            self.add(build.pre_skip(cluster, 0, now, node.name))

    def write(self, sync: bool = False) -> None:
        """In one piece, so that no event of the schedd's falls inside one of these."""
        if not self._pending:
            return
        with open(self.path, "ab") as log:
            log.write("".join(map(format_event, self._pending)).encode())
            log.flush()
            if sync:
                os.fdatasync(log.fileno())
        self._pending.clear()
