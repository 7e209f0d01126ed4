import pytest

from roost.daemons.common.request_limiter import BURST_S, MAX_WAIT_S, SHARE, RequestLimiter
from roost.protocol.core import NEVER, Received
from roost.protocol.messages.requests import QueryQueues

ADA, BOB = "user.ada@desk", "user.bob@desk"


def flooded(requests):
    limiter = RequestLimiter()
    for number in range(requests):
        limiter.add(Received(f"{ADA}/{number}", QueryQueues()), 0.0)
    return limiter


def serve(limiter, now, cost_s):
    """Serve the next request, and return its caller and when it ended."""
    now = max(now, limiter.wake_at)
    peer = limiter.take_next(now).peer
    limiter.charge(peer, cost_s, now + cost_s)
    return peer, now + cost_s


def test_another_login_goes_ahead_of_a_flood():
    limiter = flooded(200)
    _, now = serve(limiter, 0.0, 0.3)
    limiter.add(Received(f"{BOB}/1", QueryQueues()), now)
    assert serve(limiter, now, 0.001)[0] == f"{BOB}/1"


@pytest.mark.parametrize("cost_s", [0.01, 0.5])
def test_a_login_gets_its_share_whatever_each_request_costs(cost_s):
    limiter, now = flooded(int(60 / cost_s)), 0.0
    while limiter.wake_at < NEVER:
        _, now = serve(limiter, now, cost_s)
    assert now == pytest.approx((60 - BURST_S) / SHARE, abs=1)


def test_one_request_at_a_time_is_never_refused():
    limiter, now = RequestLimiter(), 0.0
    for _ in range(20):
        limiter.add(Received(f"{ADA}/1", QueryQueues()), now)
        assert limiter.wake_at < now + 3
        _, now = serve(limiter, now, 60)


def test_only_a_login_over_the_rate_is_refused():
    limiter = flooded(3)
    assert limiter.take_overdue(f"{ADA}/0", MAX_WAIT_S + 1) == []
    peer, now = serve(limiter, 0.0, MAX_WAIT_S + 1)
    assert limiter.take_overdue(peer, now) == [f"{ADA}/1", f"{ADA}/2"]
    assert limiter.wake_at == NEVER
