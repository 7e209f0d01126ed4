"""The changes that `condor_userprio` makes to submitters' priorities and usage."""

from roost.matching.negotiation.fair_share.accountant import BEST_PRIORITY, Accountant, Lease, UsageRecord
from roost.protocol.core import NEVER
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.requests import SetPriority

MAX_VALUE = 1e18
_LEASE_NAMES = {"factor": "priority-factor", "floor": "floor", "ceiling": "ceiling"}


def set_priority(accountant: Accountant, request: SetPriority, now: float) -> Refusal | None:
    """Apply the change or refuse it. A factor, floor or ceiling may be set for a submitter not yet seen."""
    name, value = request.submitter, request.value
    if request.what == "reset_all":
        for each in accountant.accounts:
            _reset(accountant.account(each, now).usage, now)
        return None
    if refusal := _refusal(accountant, request) or _lease_refusal(accountant, request):
        return refusal
    account = accountant.account(name, now)
    usage = account.usage
    if request.cancel_lease:
        _end_lease(usage, request.what)
        return None
    if request.lease_s is not None:
        usage.leases[request.what] = Lease(now + request.lease_s, getattr(usage, request.what))
    match request.what:
        case "factor":
            usage.factor = value
        case "priority":
            usage.real_priority = value
        case "ceiling":
            usage.ceiling = None if value < 0 else value
        case "floor":
            usage.floor = value if value > 0 else None
        case "usage":
            usage.usage_s = usage.weighted_usage_s = value
        case "reset":
            _reset(usage, now)
        case "delete" if account.claims:
            account.usage = UsageRecord(now)
        case "delete":
            del accountant.accounts[name]
    return None


def end_due_leases(accountant: Accountant, now: float) -> None:
    for account in accountant.accounts.values():
        for what in [what for what, lease in account.usage.leases.items() if lease.until <= now]:
            _end_lease(account.usage, what)


def next_lease_end(accountant: Accountant) -> float:
    accounts = accountant.accounts.values()
    return min((lease.until for each in accounts for lease in each.usage.leases.values()), default=NEVER)


def _end_lease(usage: UsageRecord, what: str) -> None:
    setattr(usage, what, usage.leases.pop(what).prior)


def _lease_refusal(accountant: Accountant, request: SetPriority) -> Refusal | None:
    if request.lease_s is None and not request.cancel_lease:
        return None
    if not (kind := _LEASE_NAMES.get(request.what)):
        return Refusal("Only a factor, a floor or a ceiling can have a lease.")
    account = accountant.accounts.get(name := request.submitter)
    is_leased = account is not None and request.what in account.usage.leases
    if request.cancel_lease:
        return None if is_leased else Refusal(f"There is no {kind} lease in effect for {name}.")
    if is_leased:
        return Refusal(
            f"A {kind} lease for {name} is already in effect.",
            f"To end it: condor_userprio -cancel{request.what}lease {name}",
        )
    return (
        None if 0 < (request.lease_s or 0) <= MAX_VALUE else Refusal("A lease's duration must be positive.")
    )


def _refusal(accountant: Accountant, request: SetPriority) -> Refusal | None:
    minimum = {"factor": 1, "priority": BEST_PRIORITY, "usage": 0}.get(request.what, -1)
    if not (request.cancel_lease or minimum <= request.value <= MAX_VALUE):
        return Refusal(f"The {request.what} must be from {minimum} to {MAX_VALUE:g}, not {request.value:g}.")
    if "@" not in request.submitter:
        return Refusal(
            f"{request.submitter} is not a submitter's full name, such as ada@example.org.",
            "condor_userprio -allusers lists the submitters. Groups are set up with the GROUP_* settings.",
        )
    if request.what in ("reset", "delete") and request.submitter not in accountant.accounts:
        return Refusal(f"There is no submitter {request.submitter}.", "condor_userprio -allusers lists them.")
    return None


def _reset(usage: UsageRecord, now: float) -> None:
    usage.real_priority = BEST_PRIORITY
    usage.usage_s = usage.weighted_usage_s = 0.0
    usage.first_used = now
