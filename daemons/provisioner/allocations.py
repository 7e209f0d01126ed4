"""The allocations' phases, kept in step with what their engines say. Only this module changes a record."""

from collections.abc import Container

from roost.protocol.core import NEVER, Action

from .effects import CommandEnded, List, Submit
from .engine_queue import EngineQueue
from .engines import Engine
from .sources import Source
from .store import Allocation, Records

Failures = list[tuple[Allocation, str]]


class Allocations:
    """Has the engines submit the new allocations, and cancel those that are not wanted."""

    def __init__(self, records: Records, steady: float) -> None:
        self.records = records
        self.wake_at = NEVER
        self._has_changed = True
        self._queues: dict[Engine, EngineQueue] = {}
        for allocation in records.allocations.values():
            self._watch(allocation.source.engine, steady)
            # The last process may or may not have submitted a new one, and its own children died with it.
            if allocation.phase == "new" or not allocation.source.engine.state:
                allocation.is_cancelled = True
            if allocation.phase == "new":
                allocation.phase = "queued"

    def wanted(self, source: str | None = None) -> list[Allocation]:
        return [each for each in self._of(source) if each.is_wanted]

    def ended(self, source: str | None = None) -> list[Allocation]:
        return [each for each in self._of(source) if each.phase == "ended"]

    def problem_of(self, engine: Engine) -> str:
        return self._queues[engine].problem if engine in self._queues else ""

    def are_settled(self) -> bool:
        """Whether no engine has an allocation of this pool's, or a command under way."""
        return not (self.records.live() or any(queue.running for queue in self._queues.values()))

    def take_changed(self) -> bool:
        has_changed, self._has_changed = self._has_changed, False
        return has_changed

    def add(self, source: Source, host: str, steady: float) -> Allocation:
        self.records.serial += 1
        name = f"{self.records.prefix}{self.records.serial}"
        allocation = self.records.allocations[name] = Allocation(name, source, host)
        self._watch(source.engine, steady)
        self._has_changed = True
        return allocation

    def cancel(self, allocation: Allocation) -> None:
        allocation.is_cancelled = self._has_changed = True
        if allocation.phase == "new" and self._queues[allocation.source.engine].running != Submit(allocation):
            self.forget(allocation)

    def forget(self, allocation: Allocation) -> None:
        del self.records.allocations[allocation.name]
        self._has_changed = True

    def on_joined(self, allocation: Allocation) -> None:
        if allocation.phase == "queued":
            # What the engine last said was of a queued job, and the next listing may be a while away.
            allocation.phase, allocation.status, self._has_changed = "running", "", True

    def on_work(self, allocation: Allocation) -> bool:
        """Note that the node does work, and return whether that is news."""
        self.on_joined(allocation)
        is_news, allocation.has_worked = not allocation.has_worked, True
        self._has_changed |= is_news
        return is_news

    def next_commands(self, present: Container[str], interval_s: float, steady: float) -> list[Action]:
        """`present` has the names of the pool's machines."""
        commands: list[Action] = []
        self.wake_at = NEVER
        for engine, queue in self._queues.items():
            live = self._live_at(engine)
            due_at = queue.listing_due_at(live, present, interval_s)
            if command := queue.next_command(live, due_at <= steady, steady):
                commands.append(command)
            elif not queue.running:
                self.wake_at = min(self.wake_at, due_at)
        return commands

    def on_command_ended(self, answer: CommandEnded, steady: float) -> Failures:
        queue = self._queues[answer.engine]
        command, queue.running = queue.running, None
        if isinstance(command, Submit):
            return self._on_submitted(command.allocation, answer.problem)
        if not isinstance(command, List):
            queue.problem = answer.problem
            return []
        failures = [] if answer.problem else self._on_listing(command, answer)
        wanted = {each.name for each in self.wanted()}
        ours = (row for row in answer.listed if row.name.startswith(self.records.prefix))
        queue.on_listed([row.id for row in ours if row.name not in wanted], answer.problem, steady)
        return failures

    def _on_submitted(self, allocation: Allocation, problem: str) -> Failures:
        allocation.phase, self._has_changed = "queued", True
        if not problem:
            return []
        # A submit that reports a failure may still have taken effect, so the next listing settles it.
        for each in self._of(allocation.source.name):
            if each is allocation or each.phase == "new":
                self.cancel(each)
        return [(allocation, problem)]

    def _on_listing(self, command: List, answer: CommandEnded) -> Failures:
        failures, rows = [], {row.name: row for row in answer.listed}
        for name in command.expected:
            allocation = self.records.allocations[name]
            if (row := rows.get(name)) is None:
                allocation.phase, allocation.status = "ended", answer.last_words.get(name, "")
                self._has_changed = True
                continue
            allocation.id, allocation.status = row.id, row.status
            if allocation.is_wanted and answer.engine.is_stuck(row.status):
                self.cancel(allocation)
                failures.append((allocation, f"{name} was cancelled, since it was {row.status}"))
        return failures

    def _of(self, source: str | None) -> list[Allocation]:
        return [each for each in self.records.allocations.values() if source in (None, each.source.name)]

    def _live_at(self, engine: Engine) -> list[Allocation]:
        return [each for each in self.records.live() if each.source.engine == engine]

    def _watch(self, engine: Engine, steady: float) -> None:
        self._queues.setdefault(engine, EngineQueue(engine, steady))
