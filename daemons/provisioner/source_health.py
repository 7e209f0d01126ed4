"""What is known of one source: its failures, and the slots that its nodes really have."""

from collections.abc import Sequence

from roost.classads import ClassAd
from roost.matching import borrowed
from roost.matching.feasibility import emptied
from roost.protocol.core import NEVER

from .plan import NEW_NODE

MAX_BACK_OFF_S = 1800


class SourceHealth:
    """It starts afresh whenever the source's settings change."""

    def __init__(self, slots: Sequence[ClassAd]) -> None:
        self.slots = slots
        """What a new node is expected to have."""
        self.failures = 0
        self.problem = ""
        self.retry_at = -NEVER
        self.failed_at: dict[str, float] = {}
        """By host."""
        self.surplus_since = NEVER
        """Since when more allocations have been queued than the jobs need."""

    def on_failure(self, problem: str, host: str, interval_s: float, steady: float) -> None:
        self.problem, self.failed_at[host] = problem, steady
        if steady >= self.retry_at:  # Allocations that fail together count once.
            self.failures += 1
            self.retry_at = steady + min(interval_s * 2 ** min(self.failures, 32), MAX_BACK_OFF_S)

    def on_success(self) -> None:
        self.failures, self.problem, self.retry_at = 0, "", -NEVER

    def learn(self, node_slots: Sequence[ClassAd], now: float) -> None:
        """Expect new nodes to be as this one was when it started."""
        self.slots = [_as_new(slot) for slot in emptied(node_slots, now)]


def _as_new(slot: ClassAd) -> ClassAd:
    fresh = {
        "Machine": NEW_NODE,
        "Name": f"slot{slot.get('SlotID')}@{NEW_NODE}",
        "State": "Unclaimed",
        borrowed.TIME_LEFT: slot.get(borrowed.LIFETIME, 0),
        borrowed.SHORTEST_RUN: 0,
    }
    return ClassAd(fresh, slot).flattened()
