"""No request tells another user anything of a job's environment."""

import pytest
from schedd_harness import ADA, BOB, EVERYTHING, JOB, SHARED, ScheddHarness, ad, ids_in

from roost.protocol.messages import grow, requests
from roost.protocol.messages.common import JobId, Refusal

ADMIN = "user.admin@desk/1"
SECRETS = {"Environment": "TOKEN=hunter2", "TransferInput": "https://me:hunter2@h/f"}
GUESSES = [
    'regexp("hunter2", Environment)',
    'regexp("hunter2", TransferInput)',
    'regexp("hunter2", Alias)',
    'regexp("hunter2", eval(strcat("Envir", "onment")))',
    *(
        f'regexp("hunter2", {text})'
        for text in (
            *('MY["Environment"]', "self.Environment", "toplevel.Environment", ".Environment", "string(MY)"),
            *(
                "[a = Environment].a",
                "[a = parent.Environment].a",
                "unparse(Environment)",
                "{MY}[0].Environment",
            ),
            *("OwnAlias", "Hidden"),
        )
    ),
]


@pytest.fixture(params=["in the cluster", "in the job"])
def harness(request):
    """Job 1.0 is in the queue, and 1.1 in the history."""
    harness = ScheddHarness(SHARED)
    shared, own = (SECRETS, {}) if request.param == "in the cluster" else ({}, SECRETS)
    wire = ad(JOB | shared | {"Alias": "=Environment", "Hidden": '=eval("Environment")'}).to_wire()
    own = own | {"OwnAlias": b"Environment"}
    cluster = harness.ask(requests.NewClusters()).first
    harness.ask(requests.Submit([requests.ClusterAds(cluster, wire, [own, own])]))
    harness.act("remove", "1.1")
    return harness


READS = [
    requests.QueryJobs(EVERYTHING),
    requests.QueryJobs(EVERYTHING, ["Alias"]),
    requests.QueryJobs(EVERYTHING, ["OwnAlias"]),
    requests.Summarize(EVERYTHING, ["OwnAlias"]),
    requests.QueryHistory(EVERYTHING),
    requests.QueryHistory(EVERYTHING, ["TransferInput"]),
    requests.Summarize(EVERYTHING, ["Alias"]),
    requests.Explain(JobId(1, 0)),
    requests.Explain(JobId(1, 1)),
]


@pytest.mark.parametrize("read", READS)
def test_only_the_owner_and_super_users_read_it(harness, read):
    assert ["hunter2" in repr(harness.ask(read, user)) for user in (ADA, ADMIN, BOB)] == [True, True, False]


@pytest.mark.parametrize("guess", GUESSES)
@pytest.mark.parametrize(("user", "count"), [(ADA, 1), (BOB, 0)])
def test_a_constraint_cannot_guess_it(harness, guess, user, count):
    selection = requests.Selection(constraint=guess)
    harness.ask(requests.Subscribe(selection), listener := f"{user}0")
    assert len(ids_in(harness.ask(requests.QueryJobs(selection, []), user))) == count
    assert len(ids_in(harness.ask(requests.QueryHistory(selection, []), user))) == count
    assert len(harness.ask(requests.Summarize(selection, []), user).groups) == count
    for request in (requests.Edit(selection, {"A": 1}), requests.Act("release", selection)):
        acted = harness.ask(request, user)
        assert len(acted.changed + acted.unchanged) == count
    harness.act("hold")
    assert sum(action.peer == listener for action in harness.sent) == count


def test_an_administrator_who_is_no_super_user_gets_no_workload():
    harness = ScheddHarness(f"{SHARED}\nALLOW_ADMINISTRATOR = bob@*, admin@*")
    asked = grow.QueryWorkload(["Environment"], [])
    assert [type(harness.ask(asked, user)) for user in (BOB, ADMIN)] == [Refusal, grow.Workload]


def test_the_epoch_history_keeps_no_expansion_of_it():
    harness = ScheddHarness(SHARED)
    harness.submit(Environment="TOKEN=hunter2", Args="$$([Environment])", Note="$$([1 + 1])")
    harness.exit(harness.start())
    [cluster] = harness.ask(requests.QueryHistory(EVERYTHING, epoch_types=["EPOCH"]), BOB).clusters
    assert cluster.procs[0]["Note"] == "2"
    assert "hunter2" not in repr(cluster)
