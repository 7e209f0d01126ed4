"""Each match of a cycle is one that a plain negotiator could make next, which remembers nothing."""

import math
import random
from collections import Counter
from typing import NamedTuple

import pytest
from negotiator_harness import NegotiatorHarness

from roost.classads import ClassAd, parse
from roost.matching.match import obstacle, rank
from roost.matching.resources import portion, remainder
from roost.protocol.messages.requests import SetPriority

FACTORS = {"g.ada": 1000, "g.bob": 1700, "h.cy": 1000, "h.di": 2900}
POOL_RANKS = ["", "-100000 * Cpus - Memory", "Cpus", "Memory", "Speed", "MY.Rank", "Disk / 1000"]
STARTS = [True] * 3 + [b"Cpus > 2", b"Memory - RequestMemory >= 1024", b"Disk > 5000 || RequestCpus > 1"]
USUAL = "(TARGET.Disk >= RequestDisk) && (TARGET.Memory >= RequestMemory) && (TARGET.Cpus >= RequestCpus)"
WISHES = ["true", USUAL, f"Speed > 1 && {USUAL}", "TARGET.Memory >= 2 * RequestMemory", "TARGET.Cpus > 3"]
MEMORIES = [100, 128, 700, 1500.5, b"TARGET.Speed * 500", b"Need", b"Absent"]
ROUNDINGS = [b"quantize(RequestMemory, MY.Need)", b"RequestMemory / 2", b"TARGET.Memory / 2"]


class Wish(NamedTuple):
    id: int
    user: str
    job: ClassAd
    order: tuple[int, int]


class Reference:
    def __init__(self, chance):
        self.before, self.after = chance.choice(POOL_RANKS), chance.choice(POOL_RANKS)
        self.quotas = {"g": chance.choice([7, 99]), "h": chance.choice([12, 99])}
        self.units = chance.choice([3, 99])
        self.slots = {}
        self.waiting = Counter()
        self.requests = {}
        self.used = Counter()

    def settings(self):
        return f"""
            NEGOTIATOR_PRE_JOB_RANK = {self.before}
            NEGOTIATOR_POST_JOB_RANK = {self.after}
            GROUP_NAMES = g h
            GROUP_QUOTA_g = {self.quotas["g"]}
            GROUP_QUOTA_h = {self.quotas["h"]}
            SOLVER_LIMIT = {self.units}
            NEGOTIATOR_CONSIDER_PREEMPTION = false
            NEGOTIATOR_RESERVATION_TIME = 0
        """

    def fitting(self, job):
        return [name for name, slot in self.slots.items() if not obstacle(job, slot, 0)]

    def next_wish(self):
        able = [
            request
            for request in self.requests.values()
            if self.waiting[request.id] and self._may_start(request)
        ]
        return min(able, key=self._place, default=None)

    def ranks(self, job, slot):
        before, after = (parse(text or "0").evaluate(slot, job, 0) for text in (self.before, self.after))
        return before, rank(job, slot, 0), after

    def book(self, request, name):
        slot = self.slots.pop(name)
        if slot["PartitionableSlot"]:
            self.slots[name] = remainder(slot, portion(request.job, slot, 0), 0)
        self.waiting[request.id] -= 1
        self.used.update(dict.fromkeys((request.user, request.user[0]), _cores(request)))
        self.used["solver"] += "ConcurrencyLimits" in request.job

    def _may_start(self, request):
        within_quota = self.used[request.user[0]] + _cores(request) <= self.quotas[request.user[0]]
        within_limit = "ConcurrencyLimits" not in request.job or self.used["solver"] < self.units
        return within_quota and within_limit and self.fitting(request.job)

    def _place(self, request):
        user, group = request.user, request.user[0]
        share = (self.used[user] + 1) * FACTORS[user]
        return (self.used[group] + 1) / self.quotas[group], group, share, user, request.order


def _cores(request):
    return math.ceil(request.job["RequestCpus"])


def add_node(pool, host, chance):
    static = chance.choice([0, 0, 0, 2])
    more = chance.choice(
        [{}] * 3
        + [{"ModifyRequestMemory": rule} for rule in ROUNDINGS]
        + [{"MachineResources": "Cpus Memory Disk Dongles", "Dongles": 2}]
    )
    pool.node(
        host,
        static,
        Cpus=1 if static else chance.choice([4, 8, 8]),
        Memory=chance.choice([2000, 4096, 4096, 9000]),
        Disk=chance.randrange(3000, 20000),
        Speed=chance.randint(1, 3),
        Rank=chance.choice([0, 0, b"TARGET.Need"]),
        Start=chance.choice(STARTS),
        **more,
    )


def add_wish(pool, reference, chance):
    user, priority, count = chance.choice(list(FACTORS)), chance.randint(0, 1), chance.randint(1, 5)
    id_ = pool.want(
        count,
        user,
        priority,
        step=False,
        Requirements=chance.choice(WISHES).encode(),
        RequestCpus=chance.choice([1, 1, 1, 1.5, 3]),
        RequestMemory=chance.choice(MEMORIES),
        RequestDisk=chance.choice([1, 2500]),
        Need=chance.choice([256, 1024]),
        Rank=chance.choice([0, b"Speed", b"Memory", b"-Cpus"]),
        **chance.choice([{}, {}, {"ConcurrencyLimits": "solver"}, {"RequestDongles": 1}]),
    )
    reference.waiting[id_] = count
    reference.requests[id_] = Wish(id_, user, pool.jobs[id_], (-priority, id_))


@pytest.mark.parametrize("seed", range(200))
def test_each_match_is_the_next_in_turn_on_a_best_slot(seed):
    chance = random.Random(seed)
    reference = Reference(chance)
    pool = NegotiatorHarness(f"{reference.settings()}\nNEGOTIATOR_DEPTH_FIRST = {chance.random() < 0.3}")
    for user, factor in FACTORS.items():
        pool.ask(SetPriority(f"{user}@pool", "factor", factor))
    for host in "abcdefgh":
        add_node(pool, host, chance)
    reference.slots = {name: slot.copy() for name, slot in pool.slots.items()}
    pool.answering = chance.random() < 0.3
    for _cycle in range(3):
        for _ in range(4):
            add_wish(pool, reference, chance)
        pool.matches.clear()
        pool.step()
        at_first = dict(reference.slots)
        for match in pool.matches:
            request, fitting = reference.next_wish(), reference.fitting(pool.jobs[match.request])
            assert (match.request, match.weight) == (request.id, _cores(request))
            assert match.slot in fitting
            chosen = reference.ranks(request.job, reference.slots[match.slot])
            for name in fitting:
                # What the cycle's own matches do to a slot counts against it at once, and for it later.
                then, now = (reference.ranks(request.job, ads[name]) for ads in (at_first, reference.slots))
                assert chosen >= tuple(map(min, then, now))
            reference.book(request, match.slot)
        assert reference.next_wish() is None
