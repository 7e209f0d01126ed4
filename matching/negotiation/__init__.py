"""The negotiation cycle: `negotiate(market, now, steady, ...) -> Plan`.

    policy     the settings                          cycle       the three stages below, in turn
    slots      the ads, less what is promised        allocation  who gets the free slots
    market     requests and claims                   preemption  which jobs must make way
    ledger     usage, fair share and caps            yielding    which claims must not be reused
    groups     the tree of quotas                    search      the best slot for one request
    questions  matching, in small parts              prospects   whether a job could use a busy slot
    reach      what each part can read               rations     how much work a request may cause
    index      slots, in classes by what is read     standing    why a request waits
    matcher    the answers so far                    reports     ads for users
    sizes      what a job takes of a slot

A set of slots is an int, with one bit for each. It is called a mask.
"""

from .cycle import negotiate
from .settings import NegotiatorSettings
from .state import AccountedClaim, CyclePlan, PoolState, WaitingRequest

__all__ = ["AccountedClaim", "CyclePlan", "NegotiatorSettings", "PoolState", "WaitingRequest", "negotiate"]
