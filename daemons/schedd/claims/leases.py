"""Job leases: when the schedd may give up the runs on a silent node.

The startd stops a job one lease after the last of its packets that it knows to have arrived. That is never
later than when the schedd last heard from it, so after a lease and a margin the job is certainly gone.
"""

from roost.protocol.core import NEVER

from ..queue.job import Run
from ..step import ScheddStep
from .claims import Claims, StartdPeer

KILL_MARGIN_S = 2.0


class Leases:
    """Finds the runs whose leases have expired."""

    def __init__(self, step: ScheddStep, claims: Claims) -> None:
        self.wake_at = NEVER
        self._step = step
        self._claims = claims

    def watch(self, node: StartdPeer, lease_s: float) -> None:
        self.wake_at = min(self.wake_at, node.heard_at + lease_s + KILL_MARGIN_S)

    def expired(self) -> list[tuple[StartdPeer, list[Run]]]:
        if self._step.steady < self.wake_at:
            return []
        self.wake_at = NEVER
        found = []
        for node in self._claims.nodes.values():
            lapsed = []
            for run in node.runs.values():
                if self._step.steady >= node.heard_at + run.record.lease_s + KILL_MARGIN_S:
                    lapsed.append(run)
                else:
                    self.watch(node, run.record.lease_s)
            if lapsed:
                found.append((node, lapsed))
        return found
