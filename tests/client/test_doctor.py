"""What `roost doctor` makes of the nodes' reports."""

import pytest

from roost.client.admin.doctor import report_problems
from roost.protocol.messages.administration import NodeReport, NodeReports

HEALTHY = {"number": 1, "version": "1.0", "time": 0.0, "free_disk_mib": 50_000}
CASES = {
    "The startd runs Roost 0.9, and the collector 1.0.": {"version": "0.9"},
    "The clock is 2 min behind the central machine's.": {"clock_ahead_s": -120},
    "The disk for jobs has only 3 MiB free.": {"free_disk_mib": 3},
    "The settings for all nodes were refused. No.": {"problem": "No."},
}


@pytest.mark.parametrize(("text", "change"), CASES.items())
def test_nodes_with_one_problem_are_named_together(text, change):
    ill = NodeReport(**HEALTHY | change)
    [problem] = report_problems(NodeReports({"a": ill, "b": NodeReport(**HEALTHY), "c": ill}, []), "1.0")
    assert (problem.problem, bool(problem.hint)) == (f"On a and c: {text}", True)
