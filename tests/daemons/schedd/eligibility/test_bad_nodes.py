"""Which nodes a cluster avoids, in the core and over many seeds of a small model of a pool."""

import math
import random
from collections import Counter, deque
from heapq import heappop, heappush
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from schedd_harness import ScheddHarness, fail_three_on_b, get_node_b_marked

from roost.classads import ClassAd
from roost.daemons.schedd.eligibility.bad_nodes import BadNodes, log_evidence
from roost.daemons.schedd.queue.job import Cluster, Job
from roost.daemons.schedd.step import ScheddStep
from roost.protocol.core import Now

SEEDS = 10
LONG_CLUSTER_SEEDS = 2


def play(dice, nodes, fails, jobs, good_s=1.0, failing_s=1.0, broken=lambda node, proc: False, retries=False):
    """`nodes` gives each one's slots and slowness. A job for which `fails` holds fails on every node."""
    turn, cluster = ScheddStep(Now(0.0, 0.0)), Cluster(1, "ada", "desk", jobs, ClassAd())
    bad_nodes = BadNodes(turn, SimpleNamespace(bad_node_failures=3, bad_node_s=120), Mock(), Mock())
    idle = deque(Job(cluster, ClassAd({"ProcId": proc, "JobStatus": 1})) for proc in range(jobs))
    free = [node for node, (slots, _) in nodes.items() for _ in range(slots)]
    dice.shuffle(free)
    backs_off = set()
    running, result = [], SimpleNamespace(wasted=0, marked=set(), starts=Counter(), avoided_s=0.0)
    while idle or running:
        for node in list(free):
            job = next((job for job in idle if (job, node) not in backs_off), None)
            if job and not bad_nodes.avoids(cluster, node):
                free.remove(node)
                idle.remove(job)
                bad_nodes.on_start(job, node)
                is_wasted = broken(node, job.id.proc)
                went_well = not is_wasted and not fails(job.id.proc)
                took_s = 0.001 if is_wasted else (good_s if went_well else failing_s) * nodes[node][1]
                end = turn.steady + took_s * dice.uniform(0.9, 1.1)
                heappush(running, (end, job.id, job, node, went_well, is_wasted))
                result.wasted += is_wasted
                result.starts[node] += 1
        moment = min(bad_nodes.wake_at, running[0][0] if running else math.inf)
        assert moment < 1e8, "the cluster is stuck"
        if idle:
            result.avoided_s += (moment - turn.steady) * len(free)
        turn.steady = moment
        if moment == bad_nodes.wake_at:
            bad_nodes.read_clock()
            continue
        _, _, job, node, went_well, is_wasted = heappop(running)
        free.append(node)
        bad_nodes.on_end(job, node, went_well)
        result.marked.update(machine for _, machine, _ in bad_nodes.marks())
        if is_wasted and retries:
            idle.appendleft(job)
            backs_off.add((job, node))
    result.lost_share = result.avoided_s / (turn.steady * len(free))
    return result


POOLS = {
    "equal": dict.fromkeys("abcd", (1, 1.0)),
    "unequal": {"a": (1, 3.0), "b": (2, 1.0), "c": (8, 0.5), "d": (1, 0.2)},
    "two": dict.fromkeys("ab", (2, 1.0)),
}
PATTERNS = {
    **{
        f"{rate:.0%}": lambda dice, proc, rate=rate: dice.random() < rate
        for rate in (0.05, 0.3, 0.5, 0.9, 0.99)
    },
    "one stretch": lambda dice, proc: 300 <= proc < 500,
    "the first jobs": lambda dice, proc: proc < 30,
    "short stretches": lambda dice, proc: proc % 100 < 10,
    "every fourth": lambda dice, proc: proc % 4 == 0,
}


@pytest.mark.parametrize("failing_s", [1.0, 0.01])
@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("pool", POOLS)
def test_healthy_nodes_stay_in_use(pool, pattern, failing_s):
    for seed in range(LONG_CLUSTER_SEEDS):
        dice = random.Random(seed)
        codes = [PATTERNS[pattern](dice, proc) for proc in range(2000)]
        result = play(dice, POOLS[pool], codes.__getitem__, len(codes), failing_s=failing_s)
        assert result.marked == set(), seed
        assert result.lost_share < 0.1, seed


@pytest.mark.parametrize("retries", [False, True])
@pytest.mark.parametrize("good_s", [0.02, 5, 3600])
@pytest.mark.parametrize("slots", [1, 2, 8])
def test_a_black_hole_among_three_wastes_few_starts(slots, good_s, retries):
    for seed in range(SEEDS):
        nodes = dict.fromkeys("abc", (slots, 1.0))
        result = play(
            random.Random(seed), nodes, lambda _: False, 200, good_s, 0, lambda node, _: node == "c", retries
        )
        assert (result.marked, result.wasted < 20) == ({"c"}, True), (seed, result.wasted)


BREAKAGES = {
    "two of four": (lambda node, proc: node in "cd", 0.0, {"c", "d"}, 30),
    "one breaks late": (lambda node, proc: node == "d" and proc > 1000, 0.0, {"d"}, 20),
    "some jobs fail anyway": (lambda node, proc: node == "d", 0.2, {"d"}, 40),
}


@pytest.mark.parametrize(("broken", "rate", "marked", "limit"), BREAKAGES.values(), ids=BREAKAGES)
def test_broken_nodes_are_marked_in_a_long_cluster(broken, rate, marked, limit):
    for seed in range(SEEDS):
        dice = random.Random(seed)
        codes = [dice.random() < rate for _ in range(2000)]
        result = play(dice, POOLS["equal"], codes.__getitem__, len(codes), broken=broken)
        assert (result.marked, result.wasted < limit) == (marked, True), (seed, result.wasted)


def test_the_evidence_is_a_likelihood_ratio():
    """Jeffreys's prior gives two successes a chance of 1/2 * 3/4, and the best common rate is 1/2."""
    assert math.exp(log_evidence(2, 0, 2)) == pytest.approx(3 / 8 / 0.5**4)
    assert log_evidence(50, 45, 5) < math.log(10)


@pytest.mark.parametrize(("code_elsewhere", "avoided"), [(0, "b"), (1, None)])
def test_a_failing_node_waits_for_the_verdict_of_the_others(code_elsewhere, avoided):
    harness = ScheddHarness()
    harness.submit(20)
    elsewhere = harness.start("a")
    fail_three_on_b(harness)
    assert harness.job("1.19")["AvoidedMachines"] == "b"
    harness.exit(elsewhere, code_elsewhere)
    assert harness.job("1.19").get("AvoidedMachines") == avoided
    harness.wait(121)
    assert "AvoidedMachines" not in harness.job("1.19")


def test_a_node_stays_avoided_across_a_restart():
    harness = ScheddHarness()
    get_node_b_marked(harness)
    harness.restart()
    assert harness.job("1.99")["AvoidedMachines"] == "b"
    harness.wait(121)
    assert "AvoidedMachines" not in harness.job("1.99")
