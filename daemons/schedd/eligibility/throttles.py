"""Limits on starting jobs: MAX_JOBS_RUNNING, and each named queue's windows, pause and MAX_RUNNING."""

import time
from collections import Counter

from roost.matching.queues import NamedQueue
from roost.protocol.core import NEVER
from roost.protocol.messages.requests import WaitReason

from ..settings import ScheddSettings
from ..step import ScheddStep

UNLIMITED = 2**31


class Throttles:
    """Counts running jobs and pending claims, and says how many more jobs each queue may start."""

    def __init__(self, step: ScheddStep, settings: ScheddSettings, paused: list[str]) -> None:
        self._settings = settings
        self.paused = set(paused)
        """The lower-case names of the paused queues."""
        self.changes_at = -NEVER
        """On the pool's clock: when a window next opens or closes."""
        self._step = step
        self._running: Counter[str] = Counter()
        self._pending_claims: Counter[str] = Counter()
        self._all_running = self._all_pending_claims = 0
        self._closed: set[str] = set()
        self._frozen: set[str] = set()

    def read_clock(self) -> None:
        now, queues = self._step.now, list(self._settings.queues)
        self._closed = {queue.name for queue in queues if not queue.dispatch.is_open(now)}
        self._frozen = {queue.name for queue in queues if not queue.run.is_open(now)}
        changes = (calendar.next_change(now) for queue in queues for calendar in (queue.dispatch, queue.run))
        self.changes_at = min((change for change in changes if change is not None), default=NEVER)

    def pause(self, queue: NamedQueue, paused: bool) -> None:
        (self.paused.add if paused else self.paused.discard)(queue.name.lower())

    def count(self, name: str, on_machine: bool, change: int) -> None:
        self._all_running += change * on_machine
        self._running[name] += change

    def count_pending_claims(self, name: str, change: int) -> None:
        """Count claims that are matched and have not had their first job."""
        self._all_pending_claims += change
        self._pending_claims[name] += change

    def is_limited(self, name: str) -> bool:
        queue = self._settings.queues.get(name) if name else None
        return queue is not None and queue.max_running is not None

    def is_frozen(self, name: str) -> bool:
        """Whether the queue is outside its RUN_WINDOW."""
        return name in self._frozen

    def capacity(self, name: str, on_machine: bool = True) -> int:
        in_schedd = self._settings.max_running - self._all_running if on_machine else UNLIMITED
        return max(0, min(in_schedd, self._capacity_of_queue(name)))

    def capacity_for_matches(self, name: str) -> int:
        in_schedd = self._settings.max_running - self._all_running - self._all_pending_claims
        return max(0, min(in_schedd, self._capacity_of_queue(name) - self._pending_claims[name]))

    def waits(self, name: str, on_machine: bool) -> list[WaitReason]:
        """Return the reasons why the queue may start no job."""
        waits = []
        if on_machine and self._all_running >= self._settings.max_running:
            waits.append(
                WaitReason("queue_full", f"the schedd runs {self._all_running} jobs, its MAX_JOBS_RUNNING")
            )
        if not name:
            return waits
        if (queue := self._settings.queues.get(name)) is None:
            return [*waits, WaitReason("paused", f"its queue, {name}, is no longer one of QUEUES")]
        if name.lower() in self.paused:
            waits.append(WaitReason("paused", f"its queue is paused, until `roost queues resume {name}`"))
        if name in self._closed:
            opens = queue.dispatch.next_change(self._step.now)
            when = "and will not open again" if opens is None else f"until {local_time(opens)}"
            waits.append(
                WaitReason("window", f"its queue, {name}, is closed {when} (open: {queue.dispatch})", opens)
            )
        if queue.max_running is not None and self._running[name] >= queue.max_running:
            limit = f"QUEUE_{name}_MAX_RUNNING = {queue.max_running}"
            waits.append(
                WaitReason("queue_full", f"its queue already runs all the jobs that it may ({limit})")
            )
        return waits

    def _capacity_of_queue(self, name: str) -> int:
        if not name:
            return UNLIMITED
        queue = self._settings.queues.get(name)
        if queue is None or name in self._closed or name.lower() in self.paused:
            return 0
        return UNLIMITED if queue.max_running is None else queue.max_running - self._running[name]


def local_time(moment: float) -> str:
    latest = 253402128000  # The year 9999.
    return time.strftime("%a %Y-%m-%d %H:%M:%S %Z", time.localtime(max(0, min(moment, latest))))
