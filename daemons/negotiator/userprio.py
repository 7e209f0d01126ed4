"""The changes that `condor_userprio` makes to submitters' priorities and usage."""

from roost.matching.negotiation.fair_share.accountant import BEST_PRIORITY, Accountant, UsageRecord
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.requests import SetPriority

MAX_VALUE = 1e18


def set_priority(accountant: Accountant, request: SetPriority, now: float) -> Refusal | None:
    """Apply the change or refuse it. A factor, floor or ceiling may be set for a submitter not yet seen."""
    name, value = request.submitter, request.value
    if request.what == "reset_all":
        for each in accountant.accounts:
            _reset(accountant.account(each, now).usage, now)
        return None
    if refusal := _refusal(accountant, request):
        return refusal
    account = accountant.account(name, now)
    usage = account.usage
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


def _refusal(accountant: Accountant, request: SetPriority) -> Refusal | None:
    minimum = {"factor": 1, "priority": BEST_PRIORITY, "usage": 0}.get(request.what, -1)
    if not minimum <= request.value <= MAX_VALUE:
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
