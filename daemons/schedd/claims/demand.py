"""What the negotiator is told: what each autocluster wants, each queue's room, and which claims have closed.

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

UNHURRIED_S = 0.2
MAX_NEW_ADS_BYTES = 8 << 20
"""In one Demand. A message past the protocol's limit would end every session, and stop all matching."""


class DemandReporter:
    def __init__(self, step: ScheddStep, groups: Autoclusters, throttles: Throttles) -> None:
        self.wake_at = NEVER
        self._step = step
        self._groups = groups
        self._throttles = throttles
        self._version: int | None = None
        self._matches_seen = 0
        self._believed: dict[int, int] = {}
        """For each request that the negotiator has, the count as it stands there."""
        self._rooms: dict[str, int] = {}
        """Likewise, for each queue that a request has named."""
        self._untold: dict[Autocluster, None] = {}
        self._closed: list[str] = []
        self._held: list[Match] = []
        self._urgent = False

    def end_session(self) -> None:
        self._version, self._matches_seen, self.wake_at = None, 0, NEVER
        self._believed.clear()
        self._rooms.clear()
        self._untold.clear()
        self._closed.clear()

    def on_significant(self, message: SignificantAttributes, held: list[Match]) -> None:
        self._groups.heed(message.names)
        if self._version is None:
            self._held = held
            self._groups.stirred.update(dict.fromkeys(self._groups.by_id.values()))
        self._version, self._urgent = message.version, True

    def on_match(self, match: Match) -> None:
        self._matches_seen += 1
        if match.request in self._believed:
            self._believed[match.request] -= 1
        if group := self._groups.by_id.get(match.request):
            self._groups.stirred[group] = None  # If the match is handed back, it must ask again.
            if group.queue_name in self._rooms:
                self._rooms[group.queue_name] -= 1

    def on_claim_closed(self, claim: str) -> None:
        if self._version is not None:
            self._closed.append(claim)

    def flush(self) -> None:
        self._take_stock()
        if self._version is None:
            return
        if self._urgent or self._closed or self._step.steady >= self.wake_at or self._has_new_room():
            requests = self._take_requests()
            self._rooms = {name: self._throttles.room_for_matches(name) for name in self._rooms}
            demand = Demand(
                self._version, self._matches_seen, requests, self._closed, self._held, self._rooms.copy()
            )
            self._step.send(NEGOTIATOR, demand)
            self._closed, self._held = [], []
            self._urgent = False
            self.wake_at = self._step.steady + UNHURRIED_S if self._untold else NEVER

    def _has_new_room(self) -> bool:
        """Whether a queue has opened or filled. Other changes can wait for the next Demand."""
        return any(
            (told > 0) != (self._throttles.room_for_matches(name) > 0) for name, told in self._rooms.items()
        )

    def _take_stock(self) -> None:
        stirred, self._groups.stirred = self._groups.stirred, {}
        for group in stirred:
            self._groups.tidy(group)
            wanted, believed = group.wanted, self._believed.get(group.id)
            if self._version is None or not (wanted or believed is not None):
                continue
            self._untold[group] = None
            if wanted > (believed or 0) or (believed and not wanted):
                self._urgent = True
            elif wanted != believed or not wanted:  # A new first job alone rides on the next Demand.
                self.wake_at = min(self.wake_at, self._step.steady + UNHURRIED_S)

    def _take_requests(self) -> list[ResourceRequest]:
        """New requests for which there is no room stay untold."""
        untold, self._untold = self._untold, {}
        requests, room_bytes = [], MAX_NEW_ADS_BYTES
        for group in untold:
            if room_bytes <= 0 and group.id not in self._believed:
                self._untold[group] = None
            elif request := self._request(group):
                requests.append(request)
                room_bytes -= size_of(request.ad) if request.ad else 0
        return requests

    def _request(self, group: Autocluster) -> ResourceRequest | None:
        known, first = self._believed.pop(group.id, None) is not None, self._groups.first(group)
        if not (first and group.wanted):
            return ResourceRequest(group.id, 0) if known else None
        self._believed[group.id] = group.wanted
        self._rooms.setdefault(group.queue_name, 0)
        ad = None if known else group.ad
        return ResourceRequest(
            group.id, group.wanted, ad, group.submitter, group.priority, first.id, group.queue_name
        )
