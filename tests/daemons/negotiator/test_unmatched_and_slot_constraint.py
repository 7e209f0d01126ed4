import pytest
from negotiator_harness import NegotiatorHarness

from roost.protocol.core import Send
from roost.protocol.messages.matchmaking import Advertise, Unmatched


def test_only_slots_that_meet_the_constraint_are_matched():
    pool = NegotiatorHarness("NEGOTIATOR_SLOT_CONSTRAINT = SlotID == 2")
    pool.node("a", static=3)
    pool.want(3)
    assert [match.slot for match in pool.matches] == ["slot2@a"]


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"Requirements": False}, "no match found"),
        ({"ConcurrencyLimits": "db"}, "concurrency limit db reached"),
    ],
)
def test_a_request_that_stays_unmatched_is_reported_once(attributes, reason):
    pool = NegotiatorHarness("DB_LIMIT = 1")
    pool.node("a")
    pool.want(1)
    request = pool.want(2, **attributes)
    for _ in range(10):
        pool.advance(2)
        pool.step()
    sent = [action.message for action in pool.other_actions if isinstance(action, Send)]
    assert [message for message in sent if isinstance(message, Unmatched)] == [Unmatched({request: reason})]


def test_the_last_cycle_s_time_passes_that_of_a_waiting_job():
    pool = NegotiatorHarness()
    pool.node("a")
    pool.want(2, Requirements=False)
    submitted = pool.now.pool
    for _ in range(3):
        pool.advance(3)
        pool.step()
    sent = [action.message for action in pool.other_actions if isinstance(action, Send)]
    (ad,) = [message for message in sent if isinstance(message, Advertise)][-1].ads.values()
    assert ad["LastNegotiationCycleTime0"] > submitted + 5
    assert ad["LastNegotiationCycleRejections0"] == 2
