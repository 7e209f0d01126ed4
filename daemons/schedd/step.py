"""The step in progress: its time, and the actions that it has gathered so far."""

from roost.protocol.addresses import Address
from roost.protocol.core import Action, Log, Now, Send
from roost.protocol.messages.common import Message

from ..common.transitions import TransitionLog


class ScheddStep:
    __slots__ = ("actions", "now", "steady", "transitions")

    def __init__(self, now: Now) -> None:
        self.now, self.steady = now
        self.actions: list[Action] = []
        self.transitions = TransitionLog()

    def to_pool(self, steady: float) -> float:
        """A steady time as the pool's clock would now show it: for users to read, and for the store."""
        return self.now + (steady - self.steady)

    def to_steady(self, pool: float) -> float:
        return self.steady + (pool - self.now)

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def send(self, peer: Address, message: Message) -> None:
        self.actions.append(Send(peer, message))

    def note(self, text: str, **details: object) -> None:
        self.actions.append(Log(text, details))
