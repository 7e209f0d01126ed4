from schedd_harness import ADA, BOB, SHARED, ScheddHarness

from roost.protocol.messages import requests


def test_one_logins_subscriptions_share_a_budget():
    harness = ScheddHarness(SHARED)
    costly = requests.Subscribe(requests.Selection(constraint=" + ".join(["ProcId"] * 500) + " < 0"))
    for peer in (*(f"{BOB}{number}" for number in range(200)), f"{ADA}0"):
        harness.ask(costly, peer)
    harness.submit()
    subscribers = harness.core.components.user_logs.subscribers
    assert f"{ADA}0" in subscribers
    assert 1 < len(subscribers) < 50
