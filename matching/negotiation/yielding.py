"""Which claims must take no more jobs, because a waiting request has a better right to what they hold.

A request has the better right if the allocation would give it the slot once the claim has ended. Nobody
knows which job will end first, so every such claim yields. That costs each a trip to the negotiator.
"""

from collections import defaultdict
from collections.abc import Iterator

from ..resources import requested
from .index import Slot
from .ledger import Account, Place
from .market import LAST, Claim, Holding, Market, Plan, Request, Reservation
from .prospects import fits_after, suits
from .rations import Rations
from .search import any_fit

MARGIN = 1.05
"""How much better a submitter with running jobs must stand. Priorities drift, and shares must not flap."""
RESERVATION_SPACING = 10
"""A submitter whose reservation ran out gets the next after this many times its length."""


class Yielding:
    def __init__(self, market: Market, rations: Rations, plan: Plan, now: float, steady: float) -> None:
        self._market = market
        self._rations = rations
        self._plan = plan
        self._now = now
        self._steady = steady
        self._holdings: defaultdict[str, list[Holding]] = defaultdict(list)
        self._places: dict[tuple[str, float], Place] = {}
        self._sites: dict[Holding, dict[Slot, list[tuple[Claim, Slot]]]] = {}

    def run(self) -> None:
        ledger = self._market.ledger
        self._expire_reservations()
        for holding in list(self._market.holdings.values()):
            self._holdings[holding.submitter].append(holding)
            if ledger.is_overdrawn(ledger.accounts[holding.submitter], _sample(holding).limits):
                self._yield(list(holding.claims.values()))
        queues: defaultdict[str, list[Request]] = defaultdict(list)
        hosts = self._market.slots.hosts
        for request in self._rations.requests:
            if request.count and (request.profile.barred | request.profile.cramped) & hosts != hosts:
                queues[request.submitter].append(request)
        for name, queue in queues.items():
            account = ledger.account(name, self._now)
            others = list(self._weaker_than(account))
            for request in sorted(queue, key=lambda request: request.order):
                others = [holding for holding in others if holding.claims]
                own = [
                    holding for holding in self._holdings.get(name, ()) if self._precedes(request, holding)
                ]
                if (others or own) and self._rations.admit(request):
                    with self._rations.turn(request):
                        self._contest(account, request, others + own)

    def _expire_reservations(self) -> None:
        market = self._market
        for name, held in list(market.reservations.items()):
            rested_at = held.until + RESERVATION_SPACING * market.policy.reservation_s
            if self._steady >= rested_at or not held.request.count:
                del market.reservations[name]

    def _weaker_than(self, account: Account) -> Iterator[Holding]:
        for name, holdings in self._holdings.items():
            if name != account.name and self._outranks(account, name, 0):
                yield from (
                    holding
                    for holding in holdings
                    if holding.claims and self._outranks(account, name, _sample(holding).weight)
                )

    def _outranks(self, account: Account, holder: str, given_up: float) -> bool:
        margin = MARGIN if account.claims else 1.0
        return self._place(account.name, 0).is_before(self._place(holder, given_up), margin)

    def _place(self, name: str, less: float) -> Place:
        if (name, less) not in self._places:
            ledger = self._market.ledger
            self._places[name, less] = ledger.place(ledger.account(name, self._now), less)
        return self._places[name, less]

    def _precedes(self, request: Request, holding: Holding) -> bool:
        """Requests of one cluster often interleave. They would trade claims after each job, to no purpose."""
        order = holding.request.order if holding.request else LAST
        if not holding.claims or request.order >= order:
            return False
        served = (request.schedd, request.id, request.submitter) in self._market.holdings
        return not served or request.order[:2] < order[:2]

    def _contest(self, account: Account, request: Request, holdings: list[Holding]) -> None:
        market, profile, now = self._market, request.profile, self._now
        # With a free slot that fits, only a cap can be in the way.
        offered = market.slots.free & ~market.shunned.get(profile, 0)
        free = any_fit(profile, offered, market.slots.index, now)
        too_small: defaultdict[Slot, list[Claim]] = defaultdict(list)
        for holding in holdings:
            holder = market.ledger.accounts[holding.submitter]
            for host, claims in self._sites_of(holding).items():
                if not (free or suits(market.slots, profile, host, now)):
                    continue
                cap = market.ledger.hindrance(account, request.weight, profile.limits_on(free or host, now))
                for claim, slot in claims:
                    if claim.id not in holding.claims or not self._has_right(account, claim, claim.weight):
                        continue
                    if cap and not cap.is_eased_by(holder, claim.limits):
                        continue
                    if (free and cap) or self._makes_room(request, host, slot):
                        self._yield([claim])
                    elif not cap and holding.request and holding.request.count:
                        too_small[host].append(claim)
        self._gather(account, request, too_small)

    def _has_right(self, account: Account, claim: Claim, given_up: float) -> bool:
        return claim.submitter == account.name or self._outranks(account, claim.submitter, given_up)

    def _makes_room(self, request: Request, host: Slot, slot: Slot) -> bool:
        profile = request.profile
        if not suits(self._market.slots, profile, host, self._now):
            return False
        return slot is host or fits_after(profile.job, host.ad, [slot], self._now)

    def _gather(self, account: Account, request: Request, too_small: dict[Slot, list[Claim]]) -> None:
        """Keep a slot for a job that needs several claims to end. Otherwise small jobs would refill it."""
        market, now = self._market, self._now
        if not too_small or not self._may_reserve(account):
            return
        for host in sorted(too_small, key=lambda host: len(too_small[host])):
            if any((held.node, held.slot) == (host.node, host.name) for held in self._reservations()):
                continue
            cores = requested(request.profile.job, host.ad, "Cpus", now)
            claims = [claim for claim in too_small[host] if self._has_right(account, claim, cores)]
            ids = {claim.id for claim in claims}
            leaving = [
                slot
                for slot in market.slots.children(host)
                if (claim := market.claim_on(slot)) is None or claim.id in ids or not market.is_reused(claim)
            ]
            if claims and fits_after(request.profile.job, host.ad, leaving, now):
                until = self._steady + market.policy.reservation_s
                market.reservations[account.name] = Reservation(request, host.node, host.name, until)
                self._plan.wake_at = min(self._plan.wake_at, until)
                self._yield(claims)
                return

    def _may_reserve(self, account: Account) -> bool:
        return self._market.policy.reservation_s > 0 and account.name not in self._market.reservations

    def _reservations(self) -> list[Reservation]:
        return [held for held in self._market.reservations.values() if self._steady < held.until]

    def _sites_of(self, holding: Holding) -> dict[Slot, list[tuple[Claim, Slot]]]:
        """The claims that their nodes have advertised, each with its slot, by the slot that it returns to."""
        if holding not in self._sites:
            slots, sites = self._market.slots, self._sites.setdefault(holding, {})
            for claim in holding.claims.values():
                if (slot := slots.carrier(claim.node, claim.id)) and (host := slots.host(slot)):
                    sites.setdefault(host, []).append((claim, slot))
        return self._sites[holding]

    def _yield(self, claims: list[Claim]) -> None:
        for claim in claims:
            self._market.stop_reuse(claim)
        self._plan.yields += claims


def _sample(holding: Holding) -> Claim:
    return next(iter(holding.claims.values()))
