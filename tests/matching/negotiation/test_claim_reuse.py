"""When claims must not be reused, and when jobs are preempted."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from negotiator_harness import NegotiatorHarness

from roost.classads import ClassAd
from roost.config import Config
from roost.matching.priority import priority_of
from roost.protocol.core import Reconfigured
from roost.protocol.messages.requests import QueryQueuePosition, SetPriority


def turn_over(pool):
    """Let the jobs on yielded claims end."""
    claims, pool.yielded = pool.yielded, []
    pool.close(*claims)


@pytest.mark.parametrize("static", [0, 5])
def test_a_newcomer_gets_its_share_and_then_nothing_churns(static):
    pool = NegotiatorHarness()
    pool.node("a", static, **({} if static else {"Cpus": 5}))
    ada = pool.want(99, "ada")
    assert not pool.yielded
    pool.want(99, "bob")
    turn_over(pool)
    assert sorted(pool.held().values()) == [2, 3]
    for left in range(90, 80, -1):
        pool.advance(60)
        pool.update(ada, left)
    assert not pool.yielded


def test_only_claims_that_the_request_could_use_yield():
    pool = NegotiatorHarness()
    pool.node("a", HasR=True, Cpus=2)
    pool.node("b", Cpus=2)
    pool.want(99, "ada")
    pool.want(1, "bob", Requirements=b"Absent")
    pool.want(1, "bob", RequestMemory=10**6)
    assert not pool.yielded
    pool.want(1, "bob", Requirements=b"HasR")
    assert [pool.claims[claim].slot for claim in pool.yielded] == ["slot1@a"] * 2


def test_a_worse_ranked_submitter_takes_nothing():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(99, "ada")
    pool.want(99, "nice-user.bob")
    assert not pool.yielded


@pytest.mark.parametrize(
    ("priority", "first", "yields"),
    [(0, (9, 0), False), (1, (9, 0), True), (0, (4, 0), True), (-1, (4, 0), False)],
)
def test_a_submitters_own_better_request(priority, first, yields):
    pool = NegotiatorHarness()
    pool.node("a", Cpus=1)
    pool.want(99, first=(5, 0))
    pool.want(1, priority=priority, first=first)
    assert bool(pool.yielded) == yields


def test_a_requeued_job_gets_a_busy_node_when_it_avoids_the_free_one():
    pool = NegotiatorHarness()
    pool.node("good", Cpus=1)
    pool.want(99, first=(1, 5), AvoidedMachines="bad")
    pool.node("bad", Cpus=1)
    requeued = pool.want(1, first=(1, 0), AvoidedMachines="bad,worse")
    turn_over(pool)
    assert [match.request for match in pool.claims.values()] == [requeued]


def test_interleaved_requests_of_one_cluster_keep_their_claims():
    pool = NegotiatorHarness()
    even, odd = pool.want(1, first=(1, 0)), pool.want(1, first=(1, 1))
    pool.node("a", Cpus=2)
    pool.update(even, 9, first=(1, 2))
    pool.update(odd, 9, first=(1, 3))
    pool.update(even, 8, first=(1, 4))
    assert not pool.yielded


def test_a_claim_yields_its_limit():
    pool = NegotiatorHarness("SOLVER_LIMIT = 2")
    pool.node("a", Cpus=8)
    pool.want(99, "ada", ConcurrencyLimits="solver")
    pool.want(3, "ada")
    pool.want(99, "bob", ConcurrencyLimits="solver")
    assert [pool.claims[claim].limits for claim in pool.yielded] == [{"solver": 1}] * 2
    turn_over(pool)
    assert pool.held()["bob"] == 2


def test_surplus_goes_back_to_its_owner():
    pool = NegotiatorHarness(
        "GROUP_NAMES = a b\nGROUP_QUOTA_a = 1\nGROUP_QUOTA_b = 3\nGROUP_ACCEPT_SURPLUS_a = true"
    )
    pool.node("n")
    pool.want(99, "a.x")
    pool.want(99, "b.y")
    turn_over(pool)
    assert (pool.held(), pool.yielded) == ({"a.x": 1, "b.y": 3}, [])


def test_a_lowered_ceiling_or_limit_takes_effect_as_jobs_end():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(99, ConcurrencyLimits="solver")
    pool.ask(SetPriority("ada@pool", "ceiling", 3))
    turn_over(pool)
    assert pool.held() == {"ada": 3}
    pool.step(Reconfigured(Config.from_text("SOLVER_LIMIT = 1")))
    turn_over(pool)
    assert (pool.held(), pool.yielded) == ({"ada": 1}, [])


def crowded_by_small_jobs():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(99, "ada")
    pool.advance(60)
    pool.want(1, "bob", RequestCpus=4)
    assert len(pool.yielded) == 4
    return pool


def test_a_slot_is_reserved_for_a_large_job_while_small_ones_end():
    pool = crowded_by_small_jobs()
    for claim in list(pool.yielded):
        pool.advance(1)
        pool.close(claim)
    assert pool.held() == {"bob": 1}


@pytest.mark.parametrize(("gap_s", "held"), [(800, {"bob": 1}), (1300, {"ada": 4})])
def test_a_reservation_lasts_as_long_as_small_claims_have_been_seen_to_last(gap_s, held):
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(99, "ada")
    pool.advance(3600)
    pool.close(next(iter(pool.claims)))
    pool.want(1, "bob", RequestCpus=4)
    for claim in list(pool.claims):
        pool.advance(gap_s)
        pool.close(claim)
    assert pool.held() == held


def test_the_queue_position_of_small_jobs_names_the_reservation():
    pool = crowded_by_small_jobs()
    pool.close(pool.yielded[0])
    reason = "fair_share", "slot1@a is kept for a larger job whose turn it is"
    assert reason in pool.ask(QueryQueuePosition("submit", 1)).reasons


def test_a_slot_is_not_reserved_for_a_job_that_can_no_longer_use_it():
    pool = crowded_by_small_jobs()
    pool.ask(SetPriority("bob@pool", "ceiling", 1))
    turn_over(pool)
    assert pool.held() == {"ada": 4}


def test_a_reservation_is_short_while_no_claim_has_ended():
    pool = crowded_by_small_jobs()
    pool.close(pool.yielded[0])
    assert pool.held() == {"ada": 3}
    pool.advance(6)
    assert (pool.held(), len(pool.yielded)) == ({"ada": 4}, 4)


@pytest.mark.parametrize("static", [0, 4])
@pytest.mark.parametrize(("config", "taken"), [("", 3), ("NEGOTIATOR_CONSIDER_PREEMPTION = false", 0)])
def test_a_machine_preempts_for_a_job_that_it_ranks_higher(static, config, taken):
    pool = NegotiatorHarness(config)
    pool.node("a", static, Rank=b'TARGET.Team is "optics"')
    pool.want(4, "ada")
    pool.want(3, "bob")
    assert pool.held() == {"ada": 4}
    pool.want(3, "eve", Team="optics")
    assert pool.held().get("eve", 0) == taken


def test_no_job_is_started_only_to_be_preempted_again():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=1, Rank=b"TARGET.Team is 1")
    pool.want(99, "ada")
    pool.want(2, "eve", Team=1)
    pool.advance(60)
    pool.close(*pool.claims)
    pool.close(*pool.claims)
    assert [match.submitter for match in pool.matches] == ["ada@pool", "eve@pool", "eve@pool", "ada@pool"]


def test_priority_preempts_once_it_is_allowed_and_only_up_to_a_fair_share():
    pool = NegotiatorHarness(
        "PREEMPTION_REQUIREMENTS = time() > Since + 600 && RemoteUserPrio > SubmitterUserPrio"
    )
    pool.node("a", Since=int(pool.now.pool))
    pool.want(99, "ada")
    pool.advance(590)
    pool.want(99, "bob")
    pool.advance(5)
    assert pool.held() == {"ada": 4}
    pool.advance(60)
    assert pool.held() == {"ada": 2, "bob": 2}
    assert sum(bool(match.preempts) for match in pool.matches) == 2


@pytest.mark.parametrize("by_rank", [True, False])
def test_running_jobs_are_classified_only_once_something_could_preempt_them(by_rank):
    pool = NegotiatorHarness()
    pool.node("a", Cpus=2)
    pool.want(2, "ada")
    pool.want(1, "bob", Urgent=True)
    assert [slot.name for slot in pool.core.pool_state.slots.index.classified] == ["slot1@a"]
    if by_rank:
        for name in list(pool.slots):
            pool.set(name, Rank=b"TARGET.Urgent is true")
    else:
        pool.step(Reconfigured(Config.from_text("PREEMPTION_REQUIREMENTS = true")))
    assert pool.held() == {"ada": 1, "bob": 1}


SETTINGS = st.sets(
    st.sampled_from(
        [
            "GROUP_NAMES = g g.sub h\nGROUP_QUOTA_g = 6\nGROUP_QUOTA_g.sub = 3\nGROUP_QUOTA_h = 3",
            "GROUP_ACCEPT_SURPLUS = true",
            "GROUP_AUTOREGROUP_h = true",
            "SOLVER_LIMIT = 3",
            "PREEMPTION_REQUIREMENTS = true",
        ]
    )
).map(lambda lines: "\n".join(sorted(lines)))
WISHES = st.tuples(
    st.sampled_from(["x", "y", "g.x", "g.sub.y", "h.x", "h.y"]),
    st.integers(0, 1),
    st.sampled_from([True, b"HasR"]),
    st.sampled_from([{}, {"ConcurrencyLimits": "solver"}, {"Team": 1}]),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(SETTINGS, st.lists(WISHES, min_size=2, max_size=6))
def test_shares_come_to_rest(config, requests):
    pool = NegotiatorHarness(config)
    pool.node("a", HasR=True)
    pool.node("b", static=4, Rank=b"TARGET.Team is 1")
    pool.node("c")
    users = set()
    for user, priority, requirements, job in requests:
        users.add(user)
        pool.want(999, user, priority, Requirements=requirements, **job)
        for _ in range(5):
            pool.advance(1)
            pool.yielded = [claim for claim in pool.yielded if claim in pool.claims]
            turn_over(pool)
        made = len(pool.matches)
        pool.advance(3)
        assert not any(match.preempts for match in pool.matches[made:])
        # Submitters that cannot all run at once take turns, and a Rank may overrule fair share.
        if pool.held().keys() == users and not any("Team" in job for job in pool.jobs.values()):
            assert not pool.yielded


def test_a_queue_of_higher_priority_comes_before_fair_share():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(99, "ada", priority=priority_of(ClassAd({"JobPrio": 10**12}), 0))
    pool.want(6, "bob", priority=priority_of(ClassAd({"QueuePriority": 1, "JobPrio": -5}), 0))
    turn_over(pool)
    assert (pool.held(), pool.yielded) == ({"bob": 4}, [])


def test_one_reuse_check_covers_all_the_events_of_a_reassigned_slot():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=2)
    pool.want(10)
    first, _ = pool.claims
    cycles = pool.core.pool_state.cycles
    pool.want(5, user="bob", step=False)
    pool.close(first, step=False)
    pool.react()
    assert (pool.held(), pool.core.pool_state.cycles - cycles) == ({"ada": 1, "bob": 1}, 1)
    assert (pool.advance(1), pool.core.pool_state.cycles - cycles) == (1, 2)


def test_a_stream_of_events_does_not_postpone_a_yield():
    pool = NegotiatorHarness()
    pool.node("a", Cpus=2)
    pool.want(10)
    for _ in range(5):
        pool.want(1, user="bob", step=False)
        pool.react()
        pool.advance(0.004)
    assert pool.yielded
