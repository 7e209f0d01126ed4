"""Sending the slots' ads to the collector."""

from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import NEVER, Send
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import Advertise

from ..step import StartdStep
from .slots import Slot

DELAY_S = 0.25


class SlotAdvertiser:
    """Batches changes to the slots' ads. One that could affect a match is sent at once, others in DELAY_S."""

    def __init__(self, step: StartdStep) -> None:
        self.connected = False
        self._step = step
        self._shared: WireAd | None = None
        self._changed: dict[str, Slot | None] = {}
        self._settled: dict[str, bool] = {}
        self._urgent = False

    def change(self, slot: Slot, urgent: bool = False) -> None:
        self._changed[slot.name] = slot
        self._urgent |= urgent

    def change_shared(self, shared: WireAd) -> None:
        self._shared, self._urgent = shared, True

    def remove(self, slot: Slot) -> None:
        self._changed[slot.name] = None
        self._urgent = True

    def settle(self, claim: str, granted: bool) -> None:
        """Report the outcome of a claim request.

        The negotiator already counts on a grant, so a grant can wait for the update about its first run.
        """
        self._settled[claim] = granted
        self._urgent |= not granted

    def end_step(self) -> None:
        if self._urgent:
            self._send()
        elif self._changed and self._step.due_at(self) == NEVER:
            self._step.after(DELAY_S, self, self._mark_urgent)

    def _mark_urgent(self) -> None:
        self._urgent = True

    def _send(self) -> None:
        if self.connected:
            advert = Advertise(
                self._shared,
                ads={name: slot.ad.to_wire() for name, slot in self._changed.items() if slot},
                gone=[name for name, slot in self._changed.items() if slot is None],
                settled=list(self._settled),
                refused=[claim for claim, granted in self._settled.items() if not granted],
            )
            self._step.actions.append(Send(COLLECTOR, advert))
            self._settled = {}
        self._shared, self._changed, self._urgent = None, {}, False
        self._step.cancel(self)
