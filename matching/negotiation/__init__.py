"""The negotiation cycle: `negotiate(pool_state, now, steady, ...) -> CyclePlan`.

A cycle has three stages: `allocation`, `preemption` and `claim_reuse`. They read and update `state`, order
submitters by `fair_share`, and find slots through `search`.

    mask         a set of slots, as an int with one bit for each
    base slot    a static or partitionable slot, as opposed to a dynamic one
    request      idle jobs of one submitter that matching cannot tell apart
    job profile  a request's job ad, with its cached evaluations
    promise      the resources set aside for a match that the startd has yet to grant
    cap          a submitter's ceiling, a group's quota or a concurrency limit
    tier         the priority of a named queue, which comes before fair share
    yield        of a claim: to end with its current job, and not be reused
    reservation  a partitionable slot kept for one large job while smaller claims on it end
    unit         the measure of evaluation work, from `classads.spent`
    tick         a cycle that evaluates time-dependent expressions again
    backlog      requests that overran their evaluation budget, and continue in cycles of their own
"""

from .cycle import negotiate
from .settings import NegotiatorSettings
from .state import AccountedClaim, CyclePlan, PoolState, WaitingRequest

__all__ = ["AccountedClaim", "CyclePlan", "NegotiatorSettings", "PoolState", "WaitingRequest", "negotiate"]
