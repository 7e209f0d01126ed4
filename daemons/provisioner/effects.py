"""The actions that the provisioner's core asks of its shell, and the events that answer them."""

from roost.protocol.core import Action, Event

from .engines import Engine, Listed
from .plan import GrowPlan
from .store import Allocation, Records


class Save(Action):
    """Put the records on disk. From then on exactly the allocations that have not ended have logins."""

    records: Records


class Submit(Action):
    allocation: Allocation

    @property
    def engine(self) -> Engine:
        return self.allocation.source.engine


class List(Action):
    engine: Engine
    expected: list[str]
    """The names of the allocations that should be there."""


class Cancel(Action):
    engine: Engine
    ids: list[str]


class CommandEnded(Event):
    """The answer to an engine's one outstanding `Submit`, `List` or `Cancel`."""

    engine: Engine
    problem: str = ""
    """If it failed: what it said."""
    listed: list[Listed] = []
    last_words: dict[str, str] = {}
    """For each expected allocation that is not listed, the end of its output."""


class Replanned(Event):
    """The settings have been read again."""

    plan: GrowPlan
