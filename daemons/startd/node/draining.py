"""condor_drain on a node: the request in force, the backfill jobs that it admits, and what the ads say."""

from typing import Any

from roost.classads import Expr, ParseError, parse
from roost.protocol.messages.requests import Drain

from .slots import Slot


class Draining:
    """A node drains until the claims that it had have ended. Until then it may take backfill jobs."""

    def __init__(self) -> None:
        self.request: Drain | None = None
        self.backfill: dict[Slot, None] = {}
        """The slots that were claimed while draining. Their jobs do not delay its end."""
        self.takes_backfill = False
        self.attributes: dict[str, Any] = {}
        """What draining adds to the node's ad."""

    def begin(self, request: Drain, default_start: Expr | None, claimed: int, now: int) -> None:
        """Also call it when a later request comes, and when only backfill jobs are left."""
        started = self.attributes["LastDrainStartTime"] if self.request else now
        start = _start_while(request, default_start) if claimed > len(self.backfill) else None
        self.request, self.takes_backfill = request, start is not None
        self.attributes = {
            **({"Requirements": False} if start is None else {"Requirements": start, "Start": start}),
            "Draining": True,
            "DrainReason": request.reason or "by command",
            "DrainingRequestId": str(started),
            "LastDrainStartTime": started,
        }

    def end(self, now: int) -> None:
        self.request, self.takes_backfill = None, False
        self.attributes = {
            "LastDrainStartTime": self.attributes["LastDrainStartTime"],
            "LastDrainStopTime": now,
        }

    def add_backfill(self, slot: Slot) -> None:
        self.backfill[slot] = None
        slot.set_layer("backfill", {"AcceptedWhileDraining": True})

    def remove_backfill(self, slot: Slot) -> None:
        del self.backfill[slot]
        slot.set_layer("backfill", {})


def _start_while(request: Drain, default: Expr | None) -> Expr | None:
    try:
        return parse(request.start, old=True) if request.start else default
    except ParseError:
        return None
