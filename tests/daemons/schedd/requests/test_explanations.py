"""What the schedd says of a job for `roost why`."""

from schedd_harness import ADA, BOB, SHARED, ScheddHarness, job_id

from roost.protocol.core import Lost
from roost.protocol.messages import requests
from roost.protocol.messages.requests import Explain


def test_a_released_job_says_which_node_it_waits_for():
    harness = ScheddHarness()
    harness.submit()
    harness.start()
    harness.step(Lost("node.a/main"))
    harness.act("hold")
    harness.act("release")
    (wait,) = harness.ask(Explain(job_id("1.0"))).waits
    assert "is on a, which is silent" in wait.text


def test_only_the_owner_sees_the_end_of_stderr():
    harness = ScheddHarness(SHARED)
    harness.submit()
    harness.exit(harness.start(), 1, stderr_tail="secret")
    tails = [
        harness.ask(requests.Explain(job_id("1.0")), user).attempts[0].stderr_tail for user in (ADA, BOB)
    ]
    assert tails == ["secret", ""]
