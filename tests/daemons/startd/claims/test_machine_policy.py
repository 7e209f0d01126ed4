from signal import SIGTERM, SIGUSR1

import pytest
from startd_harness import SCHEDD, StartdHarness, kinds, only, run_id

from roost.daemons.startd.effects import DiskIsShort, MachineMeasured, Pause, RunKey, Stop
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import ClockChanged
from roost.protocol.messages.claims import ClaimGranted, Ending, PauseRun, ReleaseClaim, RunEnded, StopRun
from roost.protocol.messages.common import Failure
from roost.protocol.messages.requests import Drain

AGE = "(time() - JobStart)"
PREEMPT = f"PREEMPT = {AGE} >= 5\n"
SUSPEND = f"WANT_SUSPEND = true\nSUSPEND = {AGE} >= 3 && {AGE} < 7\nCONTINUE = {AGE} >= 7\n"
TERM, KILL = SIGTERM.value, None
STORIES = {
    "no policy": ("", {}, {}),
    "a warning, then the machine's time to vacate": (
        PREEMPT + "MachineMaxVacateTime = 9",
        {},
        {5: TERM, 14: KILL},
    ),
    "the job's own signal and time": (
        PREEMPT,
        {"KillSig": "SIGUSR1", "JobMaxVacateTime": 2},
        {5: SIGUSR1, 7: KILL},
    ),
    "no warning": (PREEMPT + "WANT_VACATE = false", {}, {5: KILL}),
    "KILL cuts the wait short": (
        PREEMPT + "KILL = time() - EnteredCurrentActivity >= 3",
        {},
        {5: TERM, 8: KILL},
    ),
    "the warning comes within the retirement time": (
        PREEMPT + "MaxJobRetirementTime = 20\nMachineMaxVacateTime = 4",
        {},
        {16: TERM, 20: KILL},
    ),
    "a job may retire sooner": (
        PREEMPT + "MaxJobRetirementTime = 20\nWANT_VACATE = false",
        {"MaxJobRetirementTime": 8},
        {8: KILL},
    ),
    "suspension": (SUSPEND, {}, {3: "pause", 7: "continue"}),
    "run time leaves out suspensions": (
        SUSPEND + f"WANT_SUSPEND = {AGE} < 7\nPREEMPT = TotalJobRunTime >= 10 && TotalJobSuspendTime == 4",
        {},
        {3: "pause", 7: "continue", 14: TERM},
    ),
    "SUSPEND needs WANT_SUSPEND": (SUSPEND + "WANT_SUSPEND = false", {}, {}),
    "WANT_SUSPEND shields a busy job": (PREEMPT + "WANT_SUSPEND = true", {}, {}),
    "but not a suspended one": (SUSPEND + PREEMPT, {}, {3: "pause", 5: TERM}),
    "suspended time is not retirement time": (
        SUSPEND + PREEMPT + "MaxJobRetirementTime = 10\nWANT_VACATE = false",
        {},
        {3: "pause", 7: "continue", 14: KILL},
    ),
}


def timeline(node, seconds):
    happened = {}
    for second in range(1, seconds):
        for action in node.wait(1):
            if isinstance(action, Stop):
                happened[second] = action.signal
            elif isinstance(action, Pause):
                happened[second] = "pause" if action.paused else "continue"
    return happened


@pytest.mark.parametrize(("text", "job", "expected"), STORIES.values(), ids=STORIES)
def test_what_policy_does_to_a_job(text, job, expected):
    node = StartdHarness(text)
    node.run(**job)
    assert timeline(node, 30) == expected


def test_preemption_shows_and_ends_the_claim():
    node = StartdHarness(PREEMPT + "MaxJobRetirementTime = 20\nMachineMaxVacateTime = 4")
    node.run()
    node.wait(6)
    assert node.shows("slot1_1", "State", "Activity") == "Claimed Retiring"
    node.wait(10)
    assert node.shows("slot1_1", "State", "Activity") == "Preempting Vacating"
    closed, result = node.ended(ending=Ending.EVICTED)
    assert "PREEMPT" in closed.reason
    assert ("PREEMPT" in result.reason, result.failure) == (True, None)


def test_a_job_over_its_memory_is_held_by_the_stock_policy():
    node = StartdHarness("use POLICY: Hold_If_Memory_Exceeded")
    node.run()
    assert kinds(node.used(MemoryUsage=128)) == ["RunUpdate"]
    assert kinds(node.used(MemoryUsage=129)) == ["RunUpdate", "Stop"]
    failure = only(RunEnded, node.ended(ending=Ending.EVICTED)).failure
    assert failure == Failure("Error from slot1_1@n: memory usage exceeded request_memory", 21, 102)


OUTGROWN = {
    "memory is not enforced": ("", {}, {"MemoryUsage": 999}, None),
    "unless the job would retry": ("", {"RetryRequestMemory": b"{512}"}, {"MemoryUsage": 129}, 102),
    "some more disk": ("", {}, {"DiskUsage": 2**20}, None),
    "far more disk": ("", {}, {"DiskUsage": 2**23}, 104),
    "no limit": ("DISK_OVERRUN_MB = -1", {}, {"DiskUsage": 2**23}, None),
}


@pytest.mark.parametrize(("text", "job", "usage", "subcode"), OUTGROWN.values(), ids=OUTGROWN)
def test_a_job_that_outgrows_its_slot(text, job, usage, subcode):
    node = StartdHarness(text)
    node.run(**job)
    assert ("Stop" in kinds(node.used(**usage))) == (subcode is not None)
    failure = only(RunEnded, node.ended(ending=Ending.EVICTED)).failure
    assert (failure and (failure.code, failure.subcode)) == (subcode and (34, subcode))


def test_a_full_disk_costs_only_the_job_furthest_beyond_its_request():
    node = StartdHarness()
    node.run(0, RequestDisk=900_000)
    node.run(1)
    node.used(0, DiskUsage=800_000)
    assert node.step(DiskIsShort()) == []
    node.used(1, DiskUsage=50_000)
    assert only(Stop, node.step(DiskIsShort())).key.run == run_id(1)


def test_working_hours_preempt_on_the_minute_and_follow_the_clock():
    node = StartdHarness("use POLICY: Desktop_Hours(13, 17)")
    node.run(JobLeaseDuration=9999)
    assert node.wait(3599) == []
    assert kinds(node.wait(1.1)) == ["Stop"]
    node.ended(ending=Ending.EVICTED)
    assert node.shows("slot1", "State") == "Owner"
    node.offset_s = 5 * 3600
    node.step(ClockChanged())
    assert node.shows("slot1", "State") == "Unclaimed"


def test_the_desktop_policy_yields_to_the_keyboard():
    node = StartdHarness("use POLICY: Desktop")
    node.run(JobUniverse=5)
    assert only(Pause, node.step(MachineMeasured(0.0, 1, 1))).paused
    assert node.shows("slot1", "State", "CpuBusyValue") == "Owner 0"
    node.wait(400)
    assert not only(Pause, node.step(MachineMeasured(0.0, 400, 400))).paused


def test_policy_does_not_continue_what_the_user_suspended():
    node = StartdHarness(SUSPEND)
    node.run()
    assert kinds(node.order(PauseRun(run_id(0), True))) == ["Pause"]
    assert timeline(node, 10) == {}
    assert not only(Pause, node.order(PauseRun(run_id(0), False))).paused


def test_a_stop_by_the_schedd_gets_harder_and_keeps_the_claim():
    node, key = StartdHarness(), RunKey(SCHEDD, run_id(0))
    node.run(JobMaxVacateTime=2)
    assert node.order(StopRun(run_id(0), 10, True), StopRun(run_id(0), 15)) == [Stop(key, 10, True)]
    assert node.wait(2) == [Stop(key, None, False)]
    assert kinds(node.ended(ending=Ending.EVICTED)) == ["RunEnded"]


@pytest.mark.parametrize(("text", "slot"), [("", "slot1_1"), ("NUM_SLOTS_TYPE_1 = 1", "slot1")])
def test_a_preferred_job_gets_the_slot_once_it_is_empty(text, slot):
    node = StartdHarness("RANK = Boss ?: 0\n" + text)
    victim = node.run()
    assert "claimed" in node.refusal(slot, Boss=1)
    assert sorted(kinds(node.ask(slot, victim, Boss=1))) == ["ClaimClosed", "Stop"]
    assert node.adverts[-1].settled == []
    assert "already waiting" in node.refusal(slot, victim, Boss=1)
    granted = only(ClaimGranted, node.ended(ending=Ending.EVICTED))
    assert (granted.slot["Name"], granted.slot["CurrentRank"]) == (f"{slot}@n", 1.0)
    assert node.adverts[-1].settled == [granted.claim]


def test_a_retiring_job_is_spared_if_its_rival_leaves():
    node = StartdHarness("RANK = Boss ?: 0\nMaxJobRetirementTime = 10\nWANT_VACATE = false")
    node.ask("slot1_1", node.run(), Boss=1)
    assert node.shows("slot1_1", "Activity", "PreemptingRank") == "Retiring 1.0"
    node.order(ReleaseClaim("c2"))
    assert (timeline(node, 20), node.shows("slot1_1", "Activity")) == ({}, "Busy")


@pytest.mark.parametrize(("how", "expected"), [("graceful", []), ("quick", [TERM]), ("fast", [KILL])])
@pytest.mark.parametrize(("resume", "after"), [(True, "Unclaimed Idle true"), (False, "Drained Idle false")])
def test_draining(how, expected, resume, after):
    node = StartdHarness("MaxJobRetirementTime = 3600")
    node.run()
    actions = node.order(Drain("n", how, resume), peer=COLLECTOR)
    assert [action.signal for action in actions if isinstance(action, Stop)] == expected
    assert node.shows("slot1", "State", "Activity", "Requirements") == "Drained Retiring false"
    assert "drained" in node.refusal()
    node.ended()
    assert node.shows("slot1", "State", "Activity", "Requirements") == after
    node.order(Drain("n", "cancel"), peer=COLLECTOR)
    node.claim()
