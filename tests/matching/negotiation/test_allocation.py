"""Which slot a job gets, and when."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from negotiator_harness import NegotiatorHarness

from roost.matching.clock import stamp_clock
from roost.matching.match import obstacle
from roost.protocol.core import NEVER, ClockChanged

RANKS = {
    "the smallest machine by default": ("", {}, "small"),
    "the job's rank breaks ties": ("", {"Rank": b"Speed", "Requirements": b"Cpus > 2"}, "quick"),
    "the job's rank with no rank before it": ("NEGOTIATOR_PRE_JOB_RANK =", {"Rank": b"Speed"}, "quick"),
    "the rank after it": ("NEGOTIATOR_PRE_JOB_RANK =\nNEGOTIATOR_POST_JOB_RANK = -Speed", {}, "slow"),
    "a machine that likes the job": ("", {"Team": "optics"}, "slow"),
    "a failed machine comes last": ("", {"Team": "optics", "FailedMachines": "slow,small"}, "quick"),
    "but it does come": ("", {"FailedMachines": "small", "AvoidedMachines": "slow,quick"}, "small"),
}


@pytest.mark.parametrize(("config", "job", "host"), RANKS.values(), ids=RANKS)
def test_ranks(config, job, host):
    pool = NegotiatorHarness(config)
    pool.node("slow", Speed=1, Rank=b'TARGET.Team is "optics"')
    pool.node("small", Speed=2, Cpus=2)
    pool.node("quick", Speed=3)
    pool.want(1, **job)
    assert pool.hosts() == [host]


FILLING = {
    "equal slots in turn": ("", 4, "abab"),
    "depth first": ("NEGOTIATOR_DEPTH_FIRST = true", 4, "aaaa"),
    "the better slot first": ("", 3, "bbba"),
    "by what is left": ("NEGOTIATOR_PRE_JOB_RANK = Cpus\nNEGOTIATOR_DEPTH_FIRST = true", 2, "aaab"),
}


@pytest.mark.parametrize(("config", "cores", "hosts"), FILLING.values(), ids=FILLING)
def test_partitionable_slots_are_filled(config, cores, hosts):
    pool = NegotiatorHarness(config)
    pool.node("a", Cpus=4)
    pool.node("b", Cpus=cores)
    pool.want(4)
    assert "".join(pool.hosts()) == hosts


def test_priority_comes_before_age_and_a_small_job_passes_a_large_one():
    pool = NegotiatorHarness()
    large, old, young, urgent = (
        pool.want(1, RequestCpus=8),
        pool.want(1),
        pool.want(5),
        pool.want(1, priority=1),
    )
    pool.node("a", Cpus=3)
    assert [match.request for match in pool.matches] == [urgent, old, young]
    pool.node("b", Cpus=8)
    assert pool.matches[3].request == large


def test_devices_are_promised_once():
    pool = NegotiatorHarness()
    devices = {"AvailableGPUs": b"{Old, New}", "Old": b"[Capability = 5]", "New": b"[Capability = 8]"}
    pool.node("a", MachineResources="Cpus Memory Disk GPUs", GPUs=2, **devices)
    pool.answering = False
    choosy = pool.want(2, RequestGPUs=1, RequireGPUs=b"Capability > 6")
    pool.set("slot1@a", LoadAvg=1.0)
    easy = pool.want(2, RequestGPUs=1)
    assert [match.request for match in pool.matches] == [choosy, easy]


def test_a_change_to_what_a_request_reads_indirectly_wakes_it():
    pool = NegotiatorHarness()
    pool.node("a", Good=b"Stock > TARGET.Need", Stock=1)
    pool.want(1, Requirements=b"TARGET.Good", Need=b"TARGET.Base + 1")
    pool.set("slot1@a", Stock=5)
    assert not pool.matches
    pool.set("slot1@a", Base=3)
    assert pool.hosts() == ["a"]


def test_a_refusal_does_not_follow_a_carved_slot_to_others_like_it():
    pool = NegotiatorHarness()
    pool.answering = False
    for host, cores in {"a": 2, "b": 3, "c": 4}.items():
        pool.node(host, Cpus=cores, HasR=host == "c", Start=b"Cpus < 4 || TARGET.RequestMemory > 128")
    pool.want(1, Requirements=b"HasR")
    pool.want(1, Requirements=b"HasR", RequestMemory=256, step=False)
    pool.want(1, RequestCpus=3, step=False)
    pool.want(1, RequestCpus=3, RequestDisk=5)
    assert sorted(pool.hosts()) == ["b", "c", "c"]


@pytest.mark.parametrize("amount", [1e300, 2**62, float("nan"), "much"])
def test_an_absurd_request_fits_nowhere(amount):
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(1, RequestMemory=amount)
    assert not pool.matches


def test_schedds_learn_what_machines_read():
    pool = NegotiatorHarness("NEGOTIATOR_POST_JOB_RANK = TARGET.Taste")
    first = pool.significant
    assert {"requirements", "avoidedmachines", "taste"} <= set(first.names)
    pool.node("a", Start=b"Allowed", Allowed=b'Team == "x"', MachineResources="Dongles", Dongles=1)
    assert pool.significant.version > first.version
    assert set(pool.significant.names) - set(first.names) == {"team", "requestdongles", "requiredongles"}


def test_a_window_opens_on_the_minute_in_the_nodes_zone():
    pool = NegotiatorHarness()
    pool.node("a", Start=b"ClockMin >= 13 * 60 + 2", TimeZone="Europe/Paris")
    pool.want(1)
    assert (pool.advance(119), pool.matches) == (1, [])
    pool.advance(2)
    assert pool.hosts() == ["a"]
    assert pool.core.wake_at == NEVER


def test_a_request_that_reads_the_time_is_tried_each_second():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(1, Requirements=b"time() >= Due", Due=int(pool.now.pool) + 5)
    assert (pool.advance(4.5), pool.matches) == (4, [])
    pool.advance(1)
    assert pool.hosts() == ["a"]
    assert pool.core.wake_at == NEVER


def test_a_jump_of_the_clock_is_followed_at_once():
    pool = NegotiatorHarness()
    pool.node("a", Start=b"ClockDay == 2")
    pool.want(1, Requirements=b"time() >= Due", Due=int(pool.now.pool) + 5)
    pool.now = pool.now._replace(pool=pool.now.pool + 86400)
    pool.step(ClockChanged())
    assert pool.hosts() == ["a"]


def test_waiting_for_an_ad_to_change_takes_no_timer():
    pool = NegotiatorHarness()
    pool.node("a", Start=b"ClockMin >= 0 && time() > 0")
    pool.want(1, Requirements=b"HasR")
    pool.want(9)
    assert pool.core.wake_at == NEVER


CLAUSES = st.sampled_from(
    [
        "true",
        "Speed > Need",
        "TARGET.Speed is 1",
        "HasR",
        "Speed",
        'eval("TARGET.Speed") > 1',
        "TARGET.Cpus == 2",
    ]
)
JOBS = st.fixed_dictionaries(
    {
        "Requirements": st.lists(CLAUSES, min_size=1, max_size=2).map(
            lambda terms: " && ".join(terms).encode()
        ),
        "RequestCpus": st.integers(1, 3),
        "RequestMemory": st.sampled_from([100, 3000, b"TARGET.Speed * 1000"]),
    },
    optional={"Need": st.sampled_from([0, 1, b"TARGET.Cpus"]), "AvoidedMachines": st.sampled_from("ab")},
)
CHANGES = st.fixed_dictionaries(
    {},
    optional={
        "Speed": st.sampled_from([1, 1.0, True, 2, b"Cpus"]),
        "HasR": st.booleans(),
        "Start": st.sampled_from([True, False, b"Need isnt 1", b"RequestCpus < Speed + 1"]),
    },
)
STEPS = st.one_of(
    st.tuples(st.just("want"), JOBS, st.sampled_from(["ada", "bob"])),
    st.tuples(st.just("set"), CHANGES, st.sampled_from(["slot1@a", "slot1@b", "slot2@b", "slot1@c"])),
    st.tuples(st.just("close"), st.integers(0, 9), st.none()),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(STEPS, min_size=5, max_size=25))
def test_every_match_fits_and_no_job_that_fits_waits(steps):
    """The scripted nodes check each match with `obstacle`, which knows nothing of the caches."""
    pool = NegotiatorHarness("NEGOTIATOR_RESERVATION_TIME = 0")
    pool.node("a", Speed=2)
    pool.node("b", static=2, Cpus=2, Speed=1)
    pool.node("c", Speed=1, HasR=True)
    for verb, what, which in steps:
        if verb == "want":
            pool.want(2, which, **what)
        elif verb == "set":
            pool.set(which, **what)
        elif pool.claims:
            pool.close(list(pool.claims)[what % len(pool.claims)])
        for request, job in pool.jobs.items():
            matched = sum(match.request == request for match in pool.matches)
            assert matched <= 2
            for slot in pool.slots.values():
                stamp_clock(slot, pool.now.pool)
                assert matched == 2 or slot["State"] == "Claimed" or obstacle(job, slot, pool.now.pool)
