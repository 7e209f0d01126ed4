"""The schedd checks a job's requests itself, whatever its node lets through."""

import pytest
from schedd_harness import ScheddHarness

from roost.daemons.schedd.files import chirp_files
from roost.jobs.chirp import Code
from roost.protocol.core import Lost
from roost.protocol.messages import claims
from roost.protocol.messages.common import RunId

UPDATES = {"WantRemoteUpdates": True}
REQUESTS = {
    "an attribute": (UPDATES, "set_job_attr Rows 5", 0),
    "not asked for": ({}, "set_job_attr Rows 5", Code.NOT_AUTHORIZED),
    "files not asked for": (UPDATES, "unlink a", Code.NOT_AUTHORIZED),
    "more rights": (UPDATES, "set_job_attr wantioproxy true", Code.NOT_AUTHORIZED),
    "the schedd's own": (UPDATES, "set_job_attr JobCurrentStartDate 5", Code.NOT_AUTHORIZED),
    "protected": (UPDATES, "set_job_attr Budget 5", Code.NOT_AUTHORIZED),
    "immutable": (UPDATES | {"Grant": 1}, "set_job_attr Grant 5", Code.NOT_AUTHORIZED),
    "no name": (UPDATES, "set_job_attr a=b 5", Code.INVALID_REQUEST),
    "no value": (UPDATES, "set_job_attr Rows", Code.INVALID_REQUEST),
    "absent": (UPDATES, "get_job_attr Rows", Code.DOES_NOT_EXIST),
}


def request(run, line):
    command, *words = line.split()
    return claims.ChirpRequest(run, 1, command, [word.encode() for word in words])


@pytest.mark.parametrize(("attributes", "line", "result"), REQUESTS.values(), ids=REQUESTS)
def test_a_request(attributes, line, result):
    harness = ScheddHarness("PROTECTED_JOB_ATTRS = Budget\nIMMUTABLE_JOB_ATTRS = Grant")
    harness.submit(**attributes)
    harness.say("a", request(harness.start(), line))
    assert harness.take(claims.ChirpAnswer) == [claims.ChirpAnswer(1, result)]
    assert harness.job().get("Rows") == (None if result else 5)


def test_a_node_cannot_speak_for_another_nodes_job():
    harness = ScheddHarness()
    harness.submit(**UPDATES)
    run = harness.start()
    harness.connect("b")
    harness.say("b", request(run, "set_job_attr Rows 5"), claims.RunUpdate(run, {}, {"ChirpRows": "5"}))
    assert harness.take(claims.ChirpAnswer) == [claims.ChirpAnswer(1, Code.OFFLINE)]
    assert not {"Rows", "ChirpRows"} & set(harness.job())


def test_a_report_sets_only_delayed_attributes():
    harness = ScheddHarness()
    harness.submit()
    harness.say("a", claims.RunUpdate(harness.start(), {}, {"ChirpRows": "5", "Rows": "5", "ChirpBad": "("}))
    assert [harness.job().get(name) for name in ("ChirpRows", "Rows", "ChirpBad")] == [5, None, None]


def test_a_disconnection_is_dated_and_counted():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.step(Lost("node.a/main"))
    assert "JobDisconnectedDate" in harness.job()
    harness.connect("a", run)
    assert [harness.job().get(name) for name in ("JobDisconnectedDate", "NumJobReconnects")] == [None, 1]


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("pread inside 9 0", 2),
        ("pread ../outside 9 0", Code.NOT_AUTHORIZED),
        ("pread link 9 0", Code.NOT_AUTHORIZED),
        ("rename inside ../moved", Code.NOT_AUTHORIZED),
        ("link link copy", Code.NOT_AUTHORIZED),
        ("rmall ..", Code.NOT_AUTHORIZED),
        ("unlink link", 0),
        ("pread inside x 0", Code.INVALID_REQUEST),
        ("execute inside", Code.INVALID_REQUEST),
    ],
)
def test_files_are_kept_within_the_allowed_folders(tmp_path, line, result):
    (folder := tmp_path / "allowed").mkdir()
    (folder / "inside").write_text("in")
    (tmp_path / "outside").write_text("out")
    (folder / "link").symlink_to("../outside")
    answer = chirp_files.serve(None, str(folder), (str(folder),), request(RunId(1, 0, 1), line))
    assert answer.result == result
    assert (tmp_path / "outside").read_text() == "out"
