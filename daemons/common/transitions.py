"""State transitions that are checked against a table, and logged to explain an illegal one.

One log serves a whole daemon, so it costs the same however many jobs there are.
"""

from collections import deque
from collections.abc import Hashable, Mapping, Set
from enum import Enum
from typing import NamedTuple, TypeVar

MAX_TRANSITIONS_KEPT = 5000
MAX_STORY_LINES = 30

State = TypeVar("State", bound=Enum)
Table = Mapping[State, Set[State]]
"""For each state, those that may follow it."""


class InvalidTransition(Exception):
    """A fault in the daemon, which stops it before the step is committed. No peer's message may cause one."""


class _Transition(NamedTuple):
    at: float
    topic: Hashable
    kind: str
    name: object
    old: Enum
    new: Enum

    def __str__(self) -> str:
        return f"{self.at:.3f} {self.kind} {self.name}: {self.old.name} -> {self.new.name}"


class TransitionLog:
    """Checks each state change against its table, and keeps the recent ones for error reports."""

    def __init__(self) -> None:
        self._recent = deque[_Transition](maxlen=MAX_TRANSITIONS_KEPT)

    def record(
        self, table: Table[State], old: State, new: State, at: float, topic: Hashable, kind: str, name: object
    ) -> None:
        """Note that the `kind` called `name` changes state. Transitions with equal `topic` form one story."""
        transition = _Transition(at, topic, kind, name, old, new)
        if new not in table[old]:
            earlier = "\n  ".join(self.story(topic)) or "nothing recent"
            raise InvalidTransition(f"{transition} is not allowed. Before it came:\n  {earlier}")
        self._recent.append(transition)

    def story(self, topic: Hashable) -> list[str]:
        """The latest transitions of a topic, oldest first."""
        return [str(each) for each in self._recent if each.topic == topic][-MAX_STORY_LINES:]
