import pytest
from schedd_harness import EPOCH, ScheddHarness

from roost.classads import ClassAd
from roost.jobs.epochs import ALL_TYPES
from roost.protocol.messages import claims, requests
from roost.protocol.messages.common import Failure


def records(harness, *types, constraint=""):
    selection = requests.Selection(constraint=constraint)
    page = harness.ask(requests.QueryHistory(selection, None, None, True, None, list(types or ALL_TYPES)))
    return [
        ClassAd.from_wire(own, ClassAd.from_wire(ads.shared)) for ads in page.clusters for own in ads.procs
    ]


def evict(harness, run, **details):
    harness.say("a", claims.RunEnded(run, claims.Ending.EVICTED, EPOCH, **details))


def test_each_run_has_its_records_which_outlast_a_restart(tmp_path):
    harness = ScheddHarness(path=tmp_path / "queue.sqlite")
    harness.submit(Colour="red")
    evict(harness, harness.start())
    harness.wait(600)
    harness.exit(harness.start(node="b"), node="b")
    harness.restart()

    found = [
        (ad["EpochAdType"], ad["RunInstanceID"], ad["ClusterId"], ad.get("Colour"))
        for ad in records(harness, "SPAWN", "EPOCH")
    ]
    assert found == [
        ("SPAWN", 0, 1, None),
        ("EPOCH", 0, 1, "red"),
        ("SPAWN", 1, 1, None),
        ("EPOCH", 1, 1, "red"),
    ]
    assert len(records(harness, "SPAWN", "EPOCH", constraint="Colour is undefined")) == 2
    assert [ad["RunInstanceID"] for ad in records(harness, "EPOCH", constraint="JobStatus == 4")] == [1]


@pytest.mark.parametrize(("history", "epochs", "clusters"), [(1, 4, [2, 3]), (9, 2, [3])])
def test_the_two_histories_are_trimmed_apart(history, epochs, clusters):
    harness = ScheddHarness()
    harness.store.max_history, harness.store.max_epochs = history, epochs
    for node in "abc":
        harness.submit(Colour="red")
        harness.exit(harness.start(node=node), node=node)
    harness.store.cluster.cache_clear()

    assert [(ad["ClusterId"], ad["Colour"]) for ad in records(harness, "EPOCH")] == [
        (n, "red") for n in clusters
    ]


VACATES = {
    "by the node": ("", {"vacate_code": 1014}, 1014, "StartdDraining"),
    "over a limit": ("", {"failure": Failure("too big", 34, 102)}, 34, "JobOutOfResources"),
    "condor_vacate_job": ("vacate", {}, 1004, "UserVacateJob"),
    "condor_hold": ("hold", {}, 1, "UserRequest"),
    "condor_rm": ("remove", {}, 1023, "JobRemoved"),
}


@pytest.mark.parametrize(("action", "details", "code", "name"), VACATES.values(), ids=VACATES)
def test_a_run_that_is_cut_short_is_counted_by_its_reason(action, details, code, name):
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    if action:
        harness.act(action, "1.0")
    evict(harness, run, **details)

    [ad] = records(harness, "EPOCH")
    assert (ad["VacateReasonCode"], ad["NumVacates"], ad.get("NumVacatesPreExecution")) == (code, 1, None)
    assert dict(ad.evaluate("NumVacatesByReason", 0).items()) == {name: 1}


def test_a_run_that_never_starts_is_counted_apart():
    harness = ScheddHarness()
    harness.submit()
    harness.say("a", claims.RunEnded(harness.match(), claims.Ending.FAILED, EPOCH, failure=Failure("no", 13)))

    job = harness.job()
    assert (job["NumVacates"], job["NumVacatesPreExecution"], job.get("InitialWaitDuration")) == (1, 1, None)


def test_the_parts_of_a_run_are_timed():
    harness = ScheddHarness()
    harness.submit()
    harness.wait(5)
    run = harness.match()
    harness.wait(2)
    harness.say("a", claims.RunStarted(run, EPOCH + 7))
    harness.wait(4)
    harness.say("a", claims.RunEnded(run, claims.Ending.EXITED, EPOCH + 10, exit=claims.ProcessExit(0)))

    names = ("InitialWait", "ActivationSetup", "ActivationExecution", "ActivationTeardown", "Activation")
    assert [harness.job()[f"{name}Duration"] for name in names] == [7, 2, 3, 1, 6]
    assert "NumVacates" not in harness.job()
