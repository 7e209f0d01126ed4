"""The step in progress: its time, and the actions that it has gathered so far."""

from roost.protocol.addresses import Address
from roost.protocol.core import Action, Log, Now, Send
from roost.protocol.messages.common import Message

from ..common.transitions import TransitionLog


class ScheddStep:
    """The current step's time and the actions gathered so far, shared by all components."""

    __slots__ = ("actions", "duty_cycle", "now", "number", "offset_s", "steady", "transitions")

    def __init__(self, now: Now) -> None:
        self.now, self.steady, self.offset_s, self.duty_cycle = now
        self.number = 0
        """Counts the steps."""
        self.actions: list[Action] = []
        self.transitions = TransitionLog()

    def to_pool(self, steady: float) -> float:
        """Convert a steady time to the pool's clock, for display and for the store."""
        return self.now + (steady - self.steady)

    def to_steady(self, pool: float) -> float:
        return self.steady + (pool - self.now)

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def send(self, peer: Address, message: Message) -> None:
        self.actions.append(Send(peer, message))

    def note(self, text: str, **details: object) -> None:
        """Write a line to the daemon's log."""
        self.actions.append(Log(text, details))
