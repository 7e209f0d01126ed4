import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from startd_harness import JOB, SCHEDD, StartdHarness, kinds, only, run_id

from roost.daemons.startd.effects import DeleteResult, Execute, RunKey, RunReported, SaveResult, Stop
from roost.daemons.startd.node.advertiser import DELAY_S
from roost.protocol.addresses import COLLECTOR, Role, address
from roost.protocol.core import NEVER, Connected, Dial, Heard, Lost, Shutdown
from roost.protocol.messages.claims import (
    ClaimGranted,
    Ending,
    NodeState,
    PauseRun,
    PeekRun,
    ReleaseClaim,
    ReleaseRun,
    RequestClaim,
    RunCheckpointed,
    RunEnded,
    RunStarted,
    StartRun,
    StopRun,
)
from roost.protocol.messages.common import Bundle, Failure
from roost.protocol.messages.requests import Drain

KEY = RunKey(SCHEDD, run_id(0))


def test_a_job_runs_and_leaves_nothing():
    node = StartdHarness()
    claim = node.claim()
    execute = only(Execute, node.send_run(claim))
    (advert,) = node.adverts[1:]
    assert (advert.settled, advert.ads["slot1_1@n"]["Activity"]) == ([claim], "Busy")
    assert (execute.job["ProcId"], execute.job["Owner"], execute.slot["Memory"]) == (0, "ada", 128)
    assert kinds(node.started()) == ["RunStarted"]
    assert node.shows("slot1_1", "Activity", "JobId") == "Busy 1.0"
    assert kinds(node.ended()) == ["RunEnded"]
    assert node.order(ReleaseRun(run_id(0)), ReleaseClaim(claim)) == [DeleteResult(KEY)]
    assert (list(node.advertised), node.core.wake_at) == (["slot1@n"], NEVER)


REFUSALS = {
    "START": ('START = Owner != "ada"', "slot1", {}, "slot's Start"),
    "Requirements": ("", "slot1", {"Requirements": b"TARGET.HasR"}, "job's Requirements"),
    "size": ("", "slot1", {"RequestCpus": 5}, "too little Cpus"),
    "unknown slot": ("", "slot9", {}, "no slot"),
    "unreadable ad": ("", "slot1", {"Rank": b"(("}, "cannot be read"),
}


@pytest.mark.parametrize(("text", "slot", "job", "reason"), REFUSALS.values(), ids=REFUSALS)
def test_a_claim_is_checked_again(text, slot, job, reason):
    node = StartdHarness(text)
    assert reason in node.refusal(slot, **job)
    assert (node.adverts[-1].settled, node.adverts[-1].refused) == (["c1"], ["c1"])


def test_a_claim_that_gets_no_run_is_soon_advertised_too():
    node = StartdHarness()
    claim = node.claim()
    node.wait(DELAY_S)
    assert node.adverts[-1].settled == [claim]


def test_a_claim_that_runs_a_job_declines_another():
    node = StartdHarness()
    claim = node.run()
    assert only(RunEnded, node.send_run(claim, 1)).ending is Ending.DECLINED
    assert kinds(node.ended()) == ["RunEnded"]
    assert kinds(node.send_run(claim, 2)) == ["Execute"]


def test_a_released_claim_keeps_its_slot_until_its_run_ends():
    node = StartdHarness()
    assert node.order(ReleaseClaim(node.run())) == []
    assert sorted(node.advertised) == ["slot1@n", "slot1_1@n"]
    assert kinds(node.ended()) == ["RunEnded"]
    assert list(node.advertised) == ["slot1@n"]


def test_the_nodes_ad_is_sent_once_for_each_session_and_not_each_minute():
    node = StartdHarness()
    first, second = (only(ClaimGranted, node.ask()) for _ in range(2))
    assert (first.shared["Machine"], second.shared, second.slot["Name"]) == ("n", None, "slot1_2@n")
    node.wait(60)
    later = only(ClaimGranted, node.ask())
    assert (later.shared, later.slot["ClockMin"]) == (None, first.slot["ClockMin"] + 1)
    node.step(Connected(SCHEDD))
    assert only(ClaimGranted, node.ask()).shared["Machine"] == "n"


CLUSTER_ADS = {
    "a new claim has the one sent last": ([("c1", "x"), ("c2", "y"), ("c3", None)], "y"),
    "a used claim keeps its own": ([("c1", "x"), ("c2", "y"), ("c1", None)], "x"),
    "one sent to a closed claim counts": ([("c1", "x"), ("gone", "y"), ("c2", None)], "y"),
    "another never stands in for an unreadable one": ([("c1", b"(("), ("c2", "y"), ("c1", None)], None),
}


@pytest.mark.parametrize(("orders", "command"), CLUSTER_ADS.values(), ids=CLUSTER_ADS)
def test_a_run_with_no_cluster_ad_has_an_earlier_one(orders, command):
    node = StartdHarness()
    for _ in range(3):
        node.claim()
    for proc, (claim, sent) in enumerate(orders):
        actions = node.order(StartRun(claim, run_id(proc), sent and JOB | {"Cmd": sent}, {}, None))
        if kinds(actions) == ["Execute"]:
            node.ended(proc)
    (last,) = actions
    assert last.job["Cmd"] == command if command else "Cmd" in last.failure.reason


def test_a_stream_of_short_jobs_is_advertised_now_and_then():
    node = StartdHarness()
    claim = node.claim()
    node.adverts.clear()
    for proc in range(100):
        node.send_run(claim, proc)
        node.wait(0.01)
        node.ended(proc)
    assert 1 <= len(node.adverts) <= 4


def test_start_is_checked_for_each_run():
    node = StartdHarness("START = ClockMin < 12 * 60 + 5")
    claim = node.run()
    node.wait(299)
    node.ended()
    node.wait(2)
    actions = node.send_run(claim, 1)
    assert kinds(actions) == ["ClaimClosed", "RunEnded"]
    assert actions[-1].ending is Ending.DECLINED


def test_a_claim_that_would_decline_its_next_run_closes_before_the_result():
    node = StartdHarness("START = ClockMin < 12 * 60 + 5")
    node.run()
    node.wait(600)
    assert kinds(node.ended())[0] == "ClaimClosed"


@pytest.mark.parametrize(
    ("worklife", "expected"), [(0, ["ClaimClosed"]), (9, ["ClaimClosed"]), (11, []), (-1, [])]
)
def test_the_end_of_the_worklife_is_sent_before_the_result(worklife, expected):
    node = StartdHarness(f"CLAIM_WORKLIFE = {worklife}")
    node.run()
    node.wait(10)
    assert kinds(node.ended()) == [*expected, "RunEnded"]


def test_a_failed_start_names_the_slot():
    node = StartdHarness()
    node.send_run(node.claim())
    failed = RunEnded(run_id(0), Ending.FAILED, 0.0, failure=Failure("No.", 6, 2))
    assert only(RunEnded, node.step(RunReported(SCHEDD, failed))).failure == Failure(
        "Error from slot1_1@n: No.", 6, 2
    )


def test_an_unreadable_job_fails_alone():
    node = StartdHarness()
    claim = node.claim()
    assert only(RunEnded, node.send_run(claim, Rank=b"((")).ending is Ending.FAILED
    assert kinds(node.send_run(claim, 1)) == ["Execute"]


def test_another_schedd_cannot_touch_a_claim_or_its_run():
    node, other = StartdHarness(), address(Role.SCHEDD, "other")
    claim = node.run()
    node.step(Heard(other, 0.0, 0.0), Connected(other))
    orders = StopRun(run_id(0), None), PauseRun(run_id(0), True), ReleaseClaim(claim)
    assert node.order(*orders, peer=other) == []
    assert node.order(PeekRun(1, run_id(0), "Out", True, 0, 9), peer=other)[0].problem
    assert node.order(StartRun(claim, run_id(1), JOB, {}, None), peer=other)[0].ending is Ending.DECLINED


def test_a_job_outlives_its_session_and_is_reported_in_the_next():
    node = StartdHarness()
    node.run(0)
    node.run(1)
    node.claim()
    assert node.step(Lost(SCHEDD)) == []
    assert node.ended(1) == []
    assert sorted(node.advertised) == ["slot1@n", "slot1_1@n"]
    actions = node.step(Connected(SCHEDD))
    assert kinds(actions) == ["Dial", "NodeState", "RunStarted", "RunEnded"]
    assert only(NodeState, actions).runs == [run_id(0), run_id(1)]
    assert only(RunEnded, actions).started_at == node.now.pool


def test_an_absent_schedd_with_no_runs_is_no_longer_dialled():
    assert kinds(StartdHarness().step(Lost(SCHEDD))) == ["Hangup"]


def test_a_restarted_node_dials_the_schedds_that_it_served():
    other = address(Role.SCHEDD, "other")
    node = StartdHarness(schedds=[other])
    assert Dial(other) in node.greeting
    assert kinds(node.step(Lost(other))) == ["Hangup"]


def test_a_lease_counts_from_the_last_confirmed_packet():
    node = StartdHarness()
    node.run(JobLeaseDuration=30)
    node.wait(20)
    node.step(Heard(SCHEDD, 20.0, 15.0))
    assert node.wait(24.9) == []
    assert only(Stop, node.wait(0.2)) == Stop(KEY, None, False)
    assert "lease" in only(RunEnded, node.ended(ending=Ending.EVICTED)).reason


@pytest.mark.parametrize("lease_s", [0.3, 7.5])
def test_a_lease_is_exactly_as_long_as_the_schedds(lease_s):
    node = StartdHarness()
    node.step(Heard(SCHEDD, 0.0, 0.0))
    node.run(JobLeaseDuration=lease_s)
    assert not any(isinstance(action, Stop) for action in node.wait(lease_s - 0.01))
    assert only(Stop, node.wait(0.02)).signal is None


def test_a_late_renewal_does_not_revive_a_lease():
    node = StartdHarness()
    node.run(JobLeaseDuration=30)
    node.elapsed_s = 31.0
    assert kinds(node.step(Heard(SCHEDD, 31.0, 31.0))) == ["Stop"]


def test_an_unreleased_result_goes_to_disk_and_is_sent_after_a_restart():
    node = StartdHarness()
    node.run()
    (result,) = node.ended()
    assert node.wait(1) == [SaveResult(SCHEDD, result)]
    restarted = StartdHarness(kept=[(SCHEDD, result)])
    assert restarted.greeting[:2] == [Dial(COLLECTOR), Dial(SCHEDD)]
    assert restarted.greeting[-2:] == [NodeState([run_id(0)]), result]
    assert restarted.order(ReleaseRun(run_id(0))) == [DeleteResult(KEY)]


@pytest.mark.parametrize(
    ("released", "last"), [(True, ["DeleteResult", "Exit"]), (False, ["SaveResult", "Exit"])]
)
def test_shutdown_evicts_reports_and_waits_briefly(released, last):
    node = StartdHarness()
    node.run()
    assert kinds(node.step(Shutdown())) == ["ClaimClosed", "Stop"]
    assert "shutting down" in node.refusal()
    assert only(Stop, node.wait(2)).signal is None
    assert kinds(node.ended(ending=Ending.EVICTED)) == ["RunEnded"]
    assert kinds(node.order(ReleaseRun(run_id(0))) if released else node.wait(1))[-2:] == last


class AnyOrder(RuleBasedStateMachine):
    """Whatever comes in whatever order, the core stays valid, and an answered run never starts."""

    claims = st.sampled_from(["a", "b", "c"])

    def __init__(self):
        super().__init__()
        self.node = StartdHarness(
            "MACHINE_RESOURCE_GPUs = x y\nRANK = RequestCpus\nMaxJobRetirementTime = 700\n"
            "CLAIM_WORKLIFE = 300\nPREEMPT = time() - JobStart > 200\nPOLLING_INTERVAL = 100"
        )
        self.executing, self.answered, self.sent = {}, set(), 0

    def note(self, actions):
        for action in actions:
            if isinstance(action, Execute):
                assert action.key.run not in self.answered
                self.executing[action.key.run] = False
            elif isinstance(action, RunEnded):
                assert action.run not in self.executing
                self.answered.add(action.run)

    @rule(
        claim=claims,
        slot=st.sampled_from(["slot1", "slot1", "slot1_1"]),
        victim=claims,
        size=st.integers(1, 2),
    )
    def claim_and_run(self, claim, slot, victim, size):
        job = JOB | {"RequestCpus": size, "RequestGPUs": size - 1}
        self.note(self.node.order(RequestClaim(claim, f"{slot}@n", job, victim)))
        self.run(claim)

    @rule(claim=claims)
    def run(self, claim):
        self.sent += 1
        self.note(self.node.send_run(claim, self.sent))

    @rule(claim=claims)
    def release_claim(self, claim):
        self.note(self.node.order(ReleaseClaim(claim)))

    @rule(back=st.integers(0, 2), order=st.integers(0, 3))
    def order(self, back, order):
        run = run_id(self.sent - back)
        self.note(
            self.node.order(
                [StopRun(run, 15), StopRun(run, None), PauseRun(run, True), ReleaseRun(run)][order]
            )
        )

    @precondition(lambda self: self.executing)
    @rule(data=st.data())
    def progress(self, data):
        run = data.draw(st.sampled_from(sorted(self.executing)))
        if self.executing.pop(run):
            self.note(self.node.ended(run.proc))
        else:
            self.executing[run] = True
            self.note(self.node.step(RunReported(SCHEDD, RunStarted(run, self.node.now.pool))))

    @rule(reconnects=st.booleans())
    def session(self, reconnects):
        again = [Heard(SCHEDD, self.node.elapsed_s, self.node.elapsed_s), Connected(SCHEDD)]
        self.note(self.node.step(Lost(SCHEDD), *(again if reconnects else [])))

    @rule(how=st.sampled_from(["graceful", "fast", "cancel"]))
    def drain(self, how):
        self.note(self.node.order(Drain("n", how, resume=True), peer=COLLECTOR))

    @rule(seconds=st.sampled_from([2, 400]))
    def wait(self, seconds):
        self.note(self.node.wait(seconds))

    @invariant()
    def the_collector_knows_what_is_free(self):
        assert sum(ad["Cpus"] for ad in self.node.advertised.values()) == 4
        assert self.node.advertised.keys() == self.node.core.node.slots.keys()


TestAnyOrder = AnyOrder.TestCase
TestAnyOrder.settings = settings(max_examples=60, stateful_step_count=40, derandomize=True, deadline=None)


@pytest.mark.parametrize(
    ("settings", "stops"),
    [
        ("CLAIM_WORKLIFE = 9", 1),
        ("CLAIM_WORKLIFE = 11", 0),
        ("CLAIM_WORKLIFE = 9\nCHECK_REACTIVATE_AFTER_CHECKPOINT = false", 0),
        ("PREEMPT = true\nMaxJobRetirementTime = 9999", 1),
    ],
)
def test_a_run_ends_at_its_checkpoint_if_its_claim_is_ending(settings, stops):
    node = StartdHarness(settings)
    node.run()
    node.wait(10)
    assert kinds(node.step(RunReported(SCHEDD, RunCheckpointed(run_id(0), Bundle())))).count("Stop") == stops
