"""What the audit log says of requests, and its rotation."""

import pytest

from roost.config import Config
from roost.daemons.common import audit_log
from roost.daemons.common.audited_requests import MAX_TEXT_CHARS, AuditedRequests
from roost.protocol.addresses import user_address
from roost.protocol.messages import requests
from roost.protocol.messages.common import Done, JobId, Refusal

ADA = user_address("ada", "lab", "1")
HOLD = requests.Act("hold", requests.Selection(owners=["ada"]), "x\n" * MAX_TEXT_CHARS)
JOBS = [JobId(1, 2), JobId(1, 0), JobId(1, 1), JobId(1, 4), JobId(2, 5)]
FACTORY = requests.ClusterAds(1, {}, [{}], requests.ClusterRecipe(5000, b"", {}, []))
CASES = {
    "a factory's jobs all count": (requests.Submit([FACTORY]), requests.Submitted(), {"count": 5000}),
    "consecutive jobs are one range": (HOLD, requests.Acted(JOBS, []), {"jobs": ["1.0-2", "1.4", "2.5"]}),
    "a long text is cut": (HOLD, Done(), {"reason": HOLD.reason[:MAX_TEXT_CHARS]}),
    "a caller that leaves is recorded": (HOLD, None, {"selection": "ada", "outcome": "unknown"}),
    "a refusal": (requests.SetClock(5.0), Refusal("No."), {"action": "set_clock", "outcome": "refused"}),
    "a priority": (requests.SetPriority("bo@lab", "factor", 2), Done(), {"who": "ada@lab", "value": "2"}),
}


@pytest.mark.parametrize(("request_", "answer", "expected"), CASES.values(), ids=CASES)
def test_a_change_is_one_entry_and_a_query_or_a_dags_count_none(tmp_path, request_, answer, expected):
    config, audited = Config.from_text(f"LOG = {tmp_path}"), AuditedRequests(tmp_path / "open")
    for asked in (requests.QueryClock(), requests.Edit(requests.Selection(), {"DAG_NodesDone": 1}), request_):
        audited.on_request(ADA, asked)
        audited.on_answer(config, ADA, answer)
    audited.on_answer(config, ADA, None)
    AuditedRequests(tmp_path / "open").recover(config)
    [entry] = audit_log.entries(config)
    assert expected.items() <= entry.items()


def test_a_request_that_a_crash_left_unanswered_is_recorded_once(tmp_path):
    config = Config.from_text(f"LOG = {tmp_path}")
    AuditedRequests(tmp_path / "open").on_request(ADA, HOLD)
    (tmp_path / "open/torn").write_text('["ada@lab", "ho')
    for _ in range(2):
        AuditedRequests(tmp_path / "open").recover(config)
    [entry] = audit_log.entries(config)
    assert (entry["who"], entry["action"], entry["outcome"]) == ("ada@lab", "hold", "unknown")


def test_rotation_keeps_the_latest_in_order(tmp_path):
    config = Config.from_text(f"LOG = {tmp_path}\nMAX_AUDIT_LOG = 1\nMAX_NUM_AUDIT_LOG = 3")
    for number in range(5):
        audit_log.record(config, "ada", "submit", {"count": number})
    assert [entry["count"] for entry in audit_log.entries(config)] == [2, 3, 4]
