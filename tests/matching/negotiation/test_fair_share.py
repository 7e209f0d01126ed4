"""Fair share, groups and limits."""

import pytest
from negotiator_harness import NegotiatorHarness

from roost.base.errors import UserError
from roost.config import Config
from roost.daemons.negotiator.main import check
from roost.daemons.negotiator.usage_store import SaveUsage, UsageStore
from roost.protocol.core import Shutdown
from roost.protocol.messages.common import Done, Refusal
from roost.protocol.messages.requests import QueryPriorities, QueryQueuePosition, QueuePosition, SetPriority

TREE = """
GROUP_NAMES = physics, physics.hep, physics.lep, chem
GROUP_QUOTA_physics = 20
GROUP_QUOTA_physics.hep = 15
GROUP_QUOTA_physics.lep = 5
GROUP_QUOTA_chem = 10
"""
PAIR = "GROUP_NAMES = a, b\n"
MANY = 99

SHARES = {
    "equals": ("", {"x": MANY, "y": MANY, "z": MANY}, {"x": 10, "y": 10, "z": 10}),
    "what one leaves goes to the rest": ("", {"x": 2, "y": MANY, "z": MANY}, {"x": 2, "y": 14, "z": 14}),
    "a nice user gets nothing contested": ("", {"nice-user.x": MANY, "y": MANY}, {"y": 30}),
    "but gets the rest": ("", {"nice-user.x": MANY, "y": 20}, {"nice-user.x": 10, "y": 20}),
    "quotas cap": (TREE, {"physics.hep.x": MANY, "Chem.y": MANY}, {"physics.hep.x": 15, "Chem.y": 10}),
    "users share a quota": (TREE, {"chem.x": MANY, "chem.y": MANY}, {"chem.x": 5, "chem.y": 5}),
    "no group goes last": (TREE, {"chem.x": MANY, "y": MANY}, {"chem.x": 10, "y": 20}),
    "surplus stops at the parent": (
        TREE + "GROUP_ACCEPT_SURPLUS_physics.lep = true",
        {"physics.lep.x": MANY},
        {"physics.lep.x": 20},
    ),
    "surplus goes to a sibling first": (
        TREE + "GROUP_ACCEPT_SURPLUS = true",
        {"physics.lep.x": MANY, "chem.y": MANY},
        {"physics.lep.x": 20, "chem.y": 10},
    ),
    "surplus is shared by quota": (
        PAIR + "GROUP_QUOTA_a = 2\nGROUP_QUOTA_b = 4\nGROUP_ACCEPT_SURPLUS = true",
        {"a.x": MANY, "b.y": MANY},
        {"a.x": 10, "b.y": 20},
    ),
    "fractions": (
        PAIR + "GROUP_QUOTA_DYNAMIC_a = 0.33\nGROUP_QUOTA_DYNAMIC_b = 0.5",
        {"a.x": MANY, "b.y": MANY},
        {"a.x": 10, "b.y": 15},
    ),
    "scaled down": (
        PAIR + "GROUP_QUOTA_a = 40\nGROUP_QUOTA_b = 20\nNEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false",
        {"a.x": MANY},
        {"a.x": 20},
    ),
    "strict priority": (
        PAIR + "GROUP_QUOTA_a = 1000000\nGROUP_QUOTA_b = 100",
        {"a.x": 25, "b.y": MANY},
        {"a.x": 25, "b.y": 5},
    ),
    "an order of the pool's own": (
        PAIR + 'GROUP_QUOTA_a = 25\nGROUP_QUOTA_b = 25\nGROUP_SORT_EXPR = AccountingGroup == "b" ? 1 : 2',
        {"a.x": MANY, "b.y": MANY},
        {"a.x": 5, "b.y": 25},
    ),
    "autoregroup": (PAIR + "GROUP_QUOTA_a = 2\nGROUP_AUTOREGROUP = true", {"a.x": MANY}, {"a.x": 30}),
}


@pytest.mark.parametrize(("config", "demand", "expected"), SHARES.values(), ids=SHARES)
def test_shares_of_thirty_cores(config, demand, expected):
    pool = NegotiatorHarness(config)
    for user, jobs in demand.items():
        pool.want(jobs, user)
    pool.node("a", Cpus=30)
    assert pool.held() == expected
    assert not pool.yielded


@pytest.mark.parametrize(
    ("what", "value", "cores"),
    [("factor", 2000, 4), ("priority", 1.5, 3), ("ceiling", 2, 2), ("floor", 9, 9)],
)
def test_an_administrators_settings(what, value, cores):
    pool = NegotiatorHarness()
    assert pool.ask(SetPriority("ada@pool", what, value)) == Done()
    pool.want(MANY, "ada")
    pool.want(MANY, "bob")
    pool.node("a", Cpus=12)
    assert pool.held() == {"ada": cores, "bob": 12 - cores}


@pytest.mark.parametrize(
    ("config", "request_", "problem"),
    [
        ("", SetPriority("ada@pool", "factor", 0), "from 1 to"),
        ("", SetPriority("ada@pool", "ceiling", float("nan")), "not nan"),
        ("", SetPriority("ada", "factor", 5), "full name"),
        ("", SetPriority("ada@pool", "delete"), "no submitter"),
        ("SHARED_POOL = true", SetPriority("ada@pool", "factor", 1), "Only an administrator"),
    ],
)
def test_refused_settings(config, request_, problem):
    answer = NegotiatorHarness(config).ask(request_)
    assert isinstance(answer, Refusal)
    assert problem in answer.problem


@pytest.mark.parametrize(("config", "held"), [("", (2, 8)), ("NEGOTIATOR_USE_SLOT_WEIGHTS = false", (3, 4))])
def test_shares_are_of_slot_weight(config, held):
    pool = NegotiatorHarness(config)
    pool.want(MANY, "ada", RequestCpus=4)
    pool.want(MANY, "bob")
    pool.node("a", Cpus=16, SlotWeight=b"Cpus")
    assert (pool.held()["ada"], pool.held()["bob"]) == held


def test_a_slot_that_is_too_heavy_for_the_quota_does_not_hide_a_lighter_one():
    pool = NegotiatorHarness("GROUP_NAMES = g\nGROUP_QUOTA_g = 1")
    pool.node("heavy", static=2, Cpus=2)
    pool.node("divisible", Cpus=8)
    pool.want(3, "g.ada", step=False)
    pool.want(1, "bob")
    assert pool.hosts() == ["divisible", "heavy"]


def accounts(pool):
    return {ad["Name"]: ad for ad in pool.ask(QueryPriorities()).ads}


def test_usage_builds_up_decays_and_outlives_a_restart(tmp_path):
    pool = NegotiatorHarness("PRIORITY_HALFLIFE = 100")
    pool.node("a", Cpus=8)
    pool.want(2, RequestCpus=4)
    pool.advance(100)
    pool.close(*pool.claims)
    ada = accounts(pool)["ada@pool"]
    assert (ada["Priority"], ada["AccumulatedUsage"], ada["WeightedAccumulatedUsage"]) == (4250, 200, 800)
    pool.step(Shutdown())
    store = UsageStore(tmp_path)
    store.save([action for action in pool.other_actions if isinstance(action, SaveUsage)][-1].usage_records)
    pool = NegotiatorHarness("PRIORITY_HALFLIFE = 100", store.load())
    pool.advance(200)
    assert accounts(pool)["ada@pool"]["Priority"] == 2125


@pytest.mark.parametrize(("content", "problem"), [('{"format": 2}', "has format 2"), ('{"for', "is damaged")])
def test_a_store_that_cannot_be_read_is_left_alone(tmp_path, content, problem):
    (tmp_path / "usage.json").write_text(content)
    with pytest.raises(UserError, match=problem):
        UsageStore(tmp_path).load()
    assert (tmp_path / "usage.json").read_text() == content


def test_a_groups_accounting_ad():
    pool = NegotiatorHarness(TREE + "GROUP_PRIO_FACTOR_chem = 7")
    pool.node("a", Cpus=30)
    pool.want(12, "chem.x")
    ads = accounts(pool)
    assert [ads["chem"][name] for name in ("EffectiveQuota", "Requested", "ResourcesUsed")] == [10, 12, 10]
    assert [ads["chem.x@pool"][name] for name in ("AccountingGroup", "PriorityFactor")] == ["chem", 7]


def test_a_subgroup_needs_its_parent():
    with pytest.raises(UserError, match="but not its parent"):
        check(Config.from_text("GROUP_NAMES = physics.hep"))


LIMITS = {
    "units, in any case": ("SOLVER_LIMIT = 5", "Solver:2", 2),
    "the scarcest of several": ("A_LIMIT = 5\nB_LIMIT = 3", "a, b", 3),
    "no setting": ("", "solver", 8),
    "the default": ("CONCURRENCY_LIMIT_DEFAULT = 1", "solver", 1),
    "a set's default": ("CONCURRENCY_LIMIT_DEFAULT = 1\nCONCURRENCY_LIMIT_DEFAULT_BIG = 4", "big.db", 4),
    "units that are no number": ("A_LIMIT = 2", "a:lots", 2),
    "a macro that is no limit": ("MEMORY_LIMIT = MemoryUsage > Memory", "solver", 8),
}


@pytest.mark.parametrize(("config", "limits", "running"), LIMITS.values(), ids=LIMITS)
def test_concurrency_limits(config, limits, running):
    pool = NegotiatorHarness(config)
    pool.node("a", Cpus=8)
    pool.want(MANY, ConcurrencyLimits=limits)
    assert len(pool.claims) == running
    pool.close(*pool.claims)
    assert len(pool.claims) == running


def test_limits_that_depend_on_the_slot():
    pool = NegotiatorHarness("EAST_LIMIT = 1\nWEST_LIMIT = 2")
    pool.node("a", Network="east")
    pool.node("b", Network="west")
    pool.want(MANY, ConcurrencyLimitsExpr=b"TARGET.Network")
    assert pool.hosts() == ["a", "b", "b"]


def test_the_queue_position_names_the_cap():
    pool = NegotiatorHarness(TREE + "SOLVER_LIMIT = 2")
    pool.node("a", Cpus=30)
    limited, grouped = pool.want(5, ConcurrencyLimits="solver"), pool.want(11, "chem.x")
    reason = "the concurrency limit solver is 2, with 2 in use"
    assert ("limit", reason) in pool.ask(QueryQueuePosition("submit", limited)).reasons
    reason = "the quota of the group chem is 10, with 10 in use"
    assert ("quota", reason) in pool.ask(QueryQueuePosition("submit", grouped)).reasons


def test_the_queue_position_counts_the_jobs_that_would_go_first():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(7)
    pool.want(50, RequestCpus=64)
    mine = pool.want(1)
    pool.want(20)
    assert pool.ask(QueryQueuePosition("submit", mine)) == QueuePosition(3)
    pool.want(2, "bob")
    standing = pool.ask(QueryQueuePosition("submit", mine))
    assert (standing.jobs_ahead, [kind for kind, _ in standing.reasons]) == (5, ["fair_share"])
    assert pool.ask(QueryQueuePosition("submit", 999)) == QueuePosition(0)
