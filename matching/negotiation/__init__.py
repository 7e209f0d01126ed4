"""The negotiation cycle: `negotiate(market, now, steady) -> Plan`.

    policy     the settings                       ledger      usage, fair share, quotas and limits
    slots      the ads, less what is promised     market      requests and claims
    index      slots grouped by what is read      cycle       who is served next
    reach      what an expression can read        search      the best slot for one request
    matcher    what is known of each pair         yielding    which claims must not be reused
    rations    how much work a request may cause  preemption  which jobs must make way

A set of slots is an int, with one bit for each. It is called a mask.
"""

from .cycle import negotiate
from .market import Claim, Market, Plan, Request
from .policy import Policy

__all__ = ["Claim", "Market", "Plan", "Policy", "Request", "negotiate"]
