"""A queue in which each job asks for its own amounts, and so is a request of its own."""

import random

import pytest
from negotiator_harness import NegotiatorHarness
from shortcuts import turn_off

from roost.matching.negotiation.search import evaluation_budget, request_queue


def decisions(seed):
    """The matches and yields while claims end and requests come, move and go."""
    chance, pool = random.Random(seed), NegotiatorHarness()
    pool.node("a", Cpus=6, Memory=8000)
    pool.node("b", chance.choice([0, 2]), Memory=3000)
    for _ in range(12):
        for _ in range(4):
            pool.want(
                chance.choice([1, 1, 1, 1, 1, 3]),
                chance.choice(["ada", "ada", "bob"]),
                chance.choice([0, 0, 1]),
                step=False,
                RequestCpus=chance.choice([1, 1, 2]),
                RequestMemory=chance.choice([chance.randrange(500, 6000)] * 9 + [b"TARGET.Memory / 2"]),
            )
        pool.step()
        pool.update(chance.choice(list(pool.jobs)), chance.randint(0, 1), chance.randint(0, 2))
        pool.close(chance.choice(list(pool.claims)))
    return [(match.request, match.slot) for match in pool.matches], pool.yielded


@pytest.mark.parametrize("seed", range(25))
def test_skipping_by_size_changes_no_decision(seed, monkeypatch):
    # Without the shortcut, trying every request must not run out of budget.
    monkeypatch.setattr(evaluation_budget, "MIN_ALLOWANCE_UNITS", 10_000)
    with monkeypatch.context() as patch:
        patch.setattr(request_queue, "MAX_BLOCK", 4)
        quick = decisions(seed)
    turn_off(["requests skipped by size"], monkeypatch.setattr)
    assert quick == decisions(seed)


def test_a_small_job_at_the_end_of_a_long_queue_starts_without_evaluating_the_rest():
    pool = NegotiatorHarness()
    pool.node("a", Memory=4096)
    first, *_ = [pool.want(1, step=False, RequestMemory=3000 + n) for n in range(1000)]
    small = pool.want(1, step=False, RequestMemory=1000)
    pool.step()
    assert [match.request for match in pool.matches] == [first, small]
    assert sum(bool(each.terms) for each in pool.core.pool_state.match_cache.profiles.values()) < 10
