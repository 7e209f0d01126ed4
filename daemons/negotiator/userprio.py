"""`condor_userprio`'s changes to the ledger."""

from roost.matching.negotiation.fair_share.accountant import BEST_PRIORITY, Accountant, UsageRecord
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.requests import SetPriority

MAX_VALUE = 1e18


def set_priority(accountant: Accountant, request: SetPriority, now: float) -> Refusal | None:
    """A submitter need not have been seen yet to be given a factor, a floor or a ceiling."""
    name, value = request.submitter, request.value
    if request.what == "reset_all":
        for each in accountant.accounts:
            _reset(accountant.account(each, now).history, now)
        return None
    if refusal := _objection(accountant, request):
        return refusal
    account = accountant.account(name, now)
    history = account.history
    match request.what:
        case "factor":
            history.factor = value
        case "priority":
            history.real_priority = value
        case "ceiling":
            history.ceiling = None if value < 0 else value
        case "floor":
            history.floor = value if value > 0 else None
        case "usage":
            history.usage_s = history.weighted_usage_s = value
        case "reset":
            _reset(history, now)
        case "delete" if account.claims:
            account.history = UsageRecord(now)
        case "delete":
            del accountant.accounts[name]
    return None


def _objection(accountant: Accountant, request: SetPriority) -> Refusal | None:
    least = {"factor": 1, "priority": BEST_PRIORITY, "usage": 0}.get(request.what, -1)
    if not least <= request.value <= MAX_VALUE:
        return Refusal(f"The {request.what} must be from {least} to {MAX_VALUE:g}, not {request.value:g}.")
    if "@" not in request.submitter:
        return Refusal(
            f"{request.submitter} is not a submitter's full name, such as ada@example.org.",
            "condor_userprio -allusers lists the submitters. Groups are set up with the GROUP_* settings.",
        )
    if request.what in ("reset", "delete") and request.submitter not in accountant.accounts:
        return Refusal(f"There is no submitter {request.submitter}.", "condor_userprio -allusers lists them.")
    return None


def _reset(history: UsageRecord, now: float) -> None:
    history.real_priority = BEST_PRIORITY
    history.usage_s = history.weighted_usage_s = 0.0
    history.first_used = now
