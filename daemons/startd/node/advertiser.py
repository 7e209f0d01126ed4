"""Sending the slots' ads to the collector."""

from collections.abc import Iterator
from contextlib import contextmanager

from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import NEVER, Send
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import Advertise

from ..step import StartdStep
from .slots import Slot

DELAY_S = 0.25
PACES_PER_UPDATE = 15
"""Mere measurements are sent at most once in this many of a link's paces: five minutes at 10,000 nodes."""


class SlotAdvertiser:
    """Batches changes to the slots' ads. One that could affect a match is sent at once, others in DELAY_S."""

    def __init__(self, step: StartdStep) -> None:
        self.connected = False
        self.pace_s = 0.0
        self._step = step
        self._shared: WireAd | None = None
        self._changed: dict[str, Slot | None] = {}
        self._settled: dict[str, bool] = {}
        self._sent_at = self._not_before = -NEVER
        self._send_at = NEVER

    @contextmanager
    def routine(self) -> Iterator[None]:
        """Let the changes made within wait for the pool's pace, or for the next change of another kind."""
        self._not_before = self._sent_at + PACES_PER_UPDATE * self.pace_s
        yield
        self._not_before = -NEVER

    def change(self, slot: Slot, urgent: bool = False) -> None:
        self._changed[slot.name] = slot
        self._send_within(0.0 if urgent else DELAY_S)

    def change_shared(self, shared: WireAd) -> None:
        self._shared = shared
        self._send_within(0.0)

    def remove(self, slot: Slot) -> None:
        self._changed[slot.name] = None
        self._send_within(0.0)

    def settle(self, claim: str, granted: bool) -> None:
        """Report the outcome of a claim request.

        The negotiator already counts on a grant, so a grant can wait for the update about its first run.
        """
        self._settled[claim] = granted
        if not granted:
            self._send_within(0.0)

    def end_step(self) -> None:
        if self._send_at <= self._step.now.steady:
            self._send()
        elif self._send_at < self._step.due_at(self):
            self._step.at(self._send_at, self, lambda: None)  # The step that this causes ends here.

    def _send_within(self, wait_s: float) -> None:
        self._send_at = min(self._send_at, max(self._step.now.steady + wait_s, self._not_before))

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
        self._shared, self._changed = None, {}
        self._sent_at, self._send_at = self._step.now.steady, NEVER
        self._step.cancel(self)
