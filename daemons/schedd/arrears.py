"""Events that a log would not take, as on a full disk. They go ahead of their owner's next events."""

from dataclasses import dataclass, field

from ...protocol.core import NEVER

RETRY_S = 2.0
PATIENCE_S = 24 * 3600.0
MAX_EVENTS_OWED = 2000
"""For one log, since each try stores them again. The latest are kept."""


@dataclass(slots=True)
class Debt:
    events: dict[str, list[str]] = field(default_factory=dict)
    batches: list[int] = field(default_factory=list)
    """The stored batches that hold these events, and must stay until another does."""


class Arrears:
    def __init__(self) -> None:
        self._debts: dict[str, Debt] = {}
        self._retry_at: dict[str, float] = {}
        self._failing_since: dict[str, dict[str, float]] = {}

    @property
    def wake_at(self) -> float:
        return min(self._retry_at.values(), default=NEVER)

    def due(self, now: float) -> list[str]:
        return [owner for owner, moment in self._retry_at.items() if moment <= now]

    def is_failing(self, owner: str, path: str) -> bool:
        return path in self._failing_since.get(owner, ())

    def settle(
        self, owner: str, batch: int, events: dict[str, list[str]], failed: set[str], now: float
    ) -> bool:
        """Take note of how a batch fared. Returns whether nothing more is owed of it."""
        since, owed = self._failing_since.pop(owner, {}), {}
        for path, texts in events.items():
            if path in failed and now < since.setdefault(path, now) + PATIENCE_S:
                owed[path] = texts
            else:
                since.pop(path, None)
        if since:
            self._failing_since[owner] = since
        if not owed:
            return True
        debt = self._debts.setdefault(owner, Debt())
        debt.batches.append(batch)
        for path, texts in owed.items():
            debt.events[path] = (debt.events.get(path, []) + texts)[-MAX_EVENTS_OWED:]
        waited_s = now - max(since[path] for path in owed)
        self._retry_at[owner] = now + RETRY_S + waited_s / 10
        return False

    def take(self, owner: str) -> Debt | None:
        self._retry_at.pop(owner, None)
        return self._debts.pop(owner, None)
