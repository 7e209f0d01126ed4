"""Resource requests to the negotiator: each autocluster's demand, each queue's capacity, and closed claims.

More demand and closed claims go at once. Demand that merely shrinks, as claims work through their jobs,
goes a few times a second: the worst that the delay can cause is a match that is handed back.
"""

from roost.protocol.addresses import NEGOTIATOR
from roost.protocol.core import NEVER
from roost.protocol.messages.matchmaking import Demand, Match, ResourceRequest, SignificantAttributes

from ..eligibility.throttles import Throttles
from ..requests.admission import size_of
from ..step import ScheddStep
from .autoclusters import Autocluster, Autoclusters

UPDATE_DELAY_S = 0.2
MAX_NEW_ADS_BYTES = 8 << 20
"""The limit for one Demand. An oversized message would end every session, and stop all matching."""


class DemandReporter:
    """Sends the negotiator what has changed since the last `Demand`."""

    def __init__(self, step: ScheddStep, autoclusters: Autoclusters, throttles: Throttles) -> None:
        self.wake_at = NEVER
        self._step = step
        self._autoclusters = autoclusters
        self._throttles = throttles
        self._version: int | None = None
        self._matches_seen = 0
        self._sent_counts: dict[int, int] = {}
        """By request, the count that the negotiator now has."""
        self._capacities: dict[str, int] = {}
        """By queue that a request has named, the capacity that the negotiator now has."""
        self._unsent: dict[Autocluster, None] = {}
        self._closed: list[str] = []
        self._held: list[Match] = []
        self._urgent = False

    def end_session(self) -> None:
        self._version, self._matches_seen, self.wake_at = None, 0, NEVER
        self._sent_counts.clear()
        self._capacities.clear()
        self._unsent.clear()
        self._closed.clear()

    def on_significant(self, message: SignificantAttributes, held: list[Match]) -> None:
        self._autoclusters.add_significant(message.names)
        if self._version is None:
            self._held = held
            self._autoclusters.changed.update(dict.fromkeys(self._autoclusters.by_id.values()))
        self._version, self._urgent = message.version, True

    def on_match(self, match: Match) -> None:
        self._matches_seen += 1
        if match.request in self._sent_counts:
            self._sent_counts[match.request] -= 1
        if autocluster := self._autoclusters.by_id.get(match.request):
            self._autoclusters.changed[autocluster] = None  # If the match is handed back, it must ask again.
            if autocluster.queue_name in self._capacities:
                self._capacities[autocluster.queue_name] -= 1

    def on_claim_closed(self, claim: str) -> None:
        if self._version is not None:
            self._closed.append(claim)

    def flush(self) -> None:
        self._collect_changes()
        if self._version is None:
            return
        if (
            self._urgent
            or self._closed
            or self._step.steady >= self.wake_at
            or self._has_queue_opened_or_filled()
        ):
            requests = self._take_requests()
            self._capacities = {name: self._throttles.capacity_for_matches(name) for name in self._capacities}
            demand = Demand(
                self._version, self._matches_seen, requests, self._closed, self._held, self._capacities.copy()
            )
            self._step.send(NEGOTIATOR, demand)
            self._closed, self._held = [], []
            self._urgent = False
            self.wake_at = self._step.steady + UPDATE_DELAY_S if self._unsent else NEVER

    def _has_queue_opened_or_filled(self) -> bool:
        """Whether a queue has opened or filled. Other changes can wait for the next Demand."""
        return any(
            (sent > 0) != (self._throttles.capacity_for_matches(name) > 0)
            for name, sent in self._capacities.items()
        )

    def _collect_changes(self) -> None:
        changed, self._autoclusters.changed = self._autoclusters.changed, {}
        for autocluster in changed:
            self._autoclusters.prune(autocluster)
            wanted, sent_count = autocluster.wanted, self._sent_counts.get(autocluster.id)
            if self._version is None or not (wanted or sent_count is not None):
                continue
            self._unsent[autocluster] = None
            if wanted > (sent_count or 0) or (sent_count and not wanted):
                self._urgent = True
            elif wanted != sent_count or not wanted:  # A new first job alone rides on the next Demand.
                self.wake_at = min(self.wake_at, self._step.steady + UPDATE_DELAY_S)

    def _take_requests(self) -> list[ResourceRequest]:
        """Build the changed requests. New ones past MAX_NEW_ADS_BYTES wait for the next Demand."""
        unsent, self._unsent = self._unsent, {}
        requests, bytes_left = [], MAX_NEW_ADS_BYTES
        for autocluster in unsent:
            if bytes_left <= 0 and autocluster.id not in self._sent_counts:
                self._unsent[autocluster] = None
            elif request := self._request(autocluster):
                requests.append(request)
                bytes_left -= size_of(request.ad) if request.ad else 0
        return requests

    def _request(self, autocluster: Autocluster) -> ResourceRequest | None:
        known, first = (
            self._sent_counts.pop(autocluster.id, None) is not None,
            self._autoclusters.first(autocluster),
        )
        if not (first and autocluster.wanted):
            return ResourceRequest(autocluster.id, 0) if known else None
        self._sent_counts[autocluster.id] = autocluster.wanted
        self._capacities.setdefault(autocluster.queue_name, 0)
        ad = None if known else autocluster.ad
        return ResourceRequest(
            autocluster.id,
            autocluster.wanted,
            ad,
            autocluster.submitter,
            autocluster.priority,
            first.id,
            autocluster.queue_name,
        )
