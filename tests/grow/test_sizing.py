"""Dealing the waiting jobs out to free slots, busy nodes and new nodes."""

import random

import pytest

from roost.classads import ClassAd
from roost.daemons.provisioner.sizing import Offer, Turnover, Waiting, nodes_needed


def slot(cpus, machine="new", state="Unclaimed", **more):
    ad = {"Machine": machine, "SlotID": 1, "State": state, "PartitionableSlot": True}
    return ClassAd(ad | {"Cpus": cpus, "Memory": 1024 * cpus, "Disk": 2**30} | more)


def jobs(count, cpus=1):
    return Waiting(ClassAd({"RequestCpus": cpus}), count)


BUSY = [slot(4, "old", "Claimed", PartitionableSlot=False)]
CASES = {
    "no jobs": ([], [], {}, 0),
    "whole nodes": ([(9, 1)], [], {}, 3),
    "small jobs fill the gaps": ([(2, 3), (2, 1)], [], {}, 2),
    "a free slot takes its part": ([(6, 1)], [slot(2, "old")], {}, 1),
    "a free slot that is too small": ([(1, 3)], [slot(2, "old")], {}, 1),
    "a static slot takes one job": ([(2, 1)], [slot(4, "old", PartitionableSlot=False)], {}, 1),
    "a slow busy node": ([(4, 1)], BUSY, {}, 1),
    "a quick busy node": ([(100, 1)], BUSY, {"old": 96}, 1),
    "a very quick busy node": ([(100, 1)], BUSY, {"old": 100}, 0),
    "a quick node that is too small": ([(1, 4)], [slot(2, "old", "Claimed")], {"old": 100}, 1),
    "more than there is room for": ([(100, 1)], [], {}, 5),
}


@pytest.mark.parametrize(("waiting", "slots", "turnover", "needed"), CASES.values(), ids=CASES)
def test_nodes_needed(waiting, slots, turnover, needed):
    offer = Offer("slurm", [slot(4)], room=5)
    assert nodes_needed([jobs(*each) for each in waiting], slots, turnover, [offer], 0) == {"slurm": needed}


@pytest.mark.parametrize("seed", range(30))
def test_the_nodes_hold_the_jobs_that_fit_and_at_most_one_is_half_empty(seed):
    rng = random.Random(seed)
    cores = rng.randint(1, 8)
    kinds = [(rng.randint(1, 9), rng.randint(1, 10)) for _ in range(rng.randint(1, 6))]
    waiting = [jobs(*kind) for kind in kinds]
    (needed,) = nodes_needed(waiting, [], {}, [Offer("slurm", [slot(cores)], 1000)], 0).values()
    work = sum(count * cpus for count, cpus in kinds if cpus <= cores)
    assert [each.count for each in waiting] == [count * (cpus > cores) for count, cpus in kinds]
    assert work <= needed * cores <= 2 * work + cores * bool(work)


def test_turnover_follows_the_latest_exits():
    turnover = Turnover()
    for steady, exits in ((0, {"a": 9999}), (10, {}), (20, {"a": 11, "b": 1})):
        turnover.add(exits, steady)
    assert turnover.expected(60, 20) == {"a": 60, "b": 0}
    turnover.add({}, 90)
    assert turnover.expected(60, 90) == {}
