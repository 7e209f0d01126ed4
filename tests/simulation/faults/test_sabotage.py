"""Each invariant can fire: the daemons are broken on purpose, and the fault runs must notice."""

from functools import partialmethod

import pytest

from roost.config.settings import startd as startd_settings
from roost.daemons.schedd.claims import leases
from roost.daemons.schedd.claims.claims import Claims
from roost.daemons.schedd.eligibility.dependencies import Dependencies
from roost.daemons.schedd.eligibility.start_conditions import StartConditions
from roost.daemons.schedd.eligibility.throttles import Throttles
from roost.daemons.schedd.files import user_log_writer
from roost.daemons.schedd.mail import notifications
from roost.daemons.schedd.queue.job import Job, Run
from roost.daemons.schedd.runs.reports import RunReports
from roost.daemons.schedd.storage.records import LogPosition
from roost.daemons.schedd.storage.store import QueueStore
from roost.daemons.schedd.storage.usage_tables import UsageTables
from roost.daemons.startd.claims.runs import ActiveRuns
from roost.daemons.startd.node import settings
from roost.daemons.startd.node.slots import Slot
from roost.jobs.dag.nodes_log import NodesLogState
from roost.jobs.events import writer
from roost.matching.negotiation.fair_share.accountant import Accountant
from roost.simulation.faults.__main__ import main
from roost.simulation.faults.trial import run_trial

MAX_SEEDS = 100


def search_logs_from_the_start(patch):
    """That does harm only where events are identical, so they all get the same time."""
    compare = user_log_writer._written_part

    def compare_from_start(events, start, read):
        return compare(events, LogPosition(start.inode, 0), read)

    patch.setattr(user_log_writer, "_written_part", compare_from_start)
    patch.setattr(writer, "_timestamp", lambda *_: "2027-01-04 12:00:00")


def giving(owner, name, value):
    return lambda patch: patch.setattr(owner, name, lambda *_, **__: value)


def then(owner, name, corrupt):
    """The real function runs, and `spoil` changes its result."""
    real = getattr(owner, name)
    return lambda patch: patch.setattr(owner, name, lambda *arguments: corrupt(real(*arguments)))


def without_last_job(snapshot):
    return snapshot._replace(jobs=iter(list(snapshot.jobs)[:-1]))


def without_edit(record):
    record.ad.pop("Edition", None)
    return record


def without_arguments(ad):
    ad.pop("Arguments", None)
    return ad


def doubled(stock):
    return stock._replace(amounts=stock.amounts | {"Cpus": 2 * stock.amounts["Cpus"]})


def drop_outputs(reports, real, run, report):
    report.outputs = None
    real(reports, run, report)


SABOTAGE = {
    "a restart forgets a job": (
        "no job lost",
        then(QueueStore, "load", without_last_job),
        ("plain", "crash"),
    ),
    "an edit is not stored": (
        "no command undone",
        then(Job, "record", without_edit),
        ("long", "edit", "crash"),
    ),
    "the schedd's lease is the shorter": (
        "one copy",
        lambda patch: patch.setattr(leases, "KILL_MARGIN_S", -3.0),
        ("long", "partition"),
    ),
    "a node ignores leases": ("one copy", giving(ActiveRuns, "_check_lease", None), ("long", "partition")),
    "a node counts its cores twice": (
        "no overcommitment",
        then(settings, "node_resources", doubled),
        ("long lease",),
    ),
    "recovery writes every event again": (
        "one terminal event",
        lambda patch: patch.setattr(
            user_log_writer, "_written_part", lambda _, start, read: (0, start.offset, b"")
        ),
        ("short", "crash point"),
    ),
    "recovery writes no event": (
        "one terminal event",
        then(QueueStore, "load", lambda snapshot: snapshot._replace(batches=[])),
        ("short", "crash point"),
    ),
    "outputs are not saved": (
        "the right output",
        lambda patch: patch.setattr(
            RunReports, "_on_ended", partialmethod(drop_outputs, RunReports._on_ended)
        ),
        ("plain",),
    ),
    "a node is sent the job as it was submitted": (
        "a true history",
        then(Run, "ad", without_arguments),
        ("plain", "edit short jobs"),
    ),
    "START is ignored": (
        "no forbidden start",
        lambda patch: patch.setitem(settings.POLICY, "Start", startd_settings.WANT_VACATE),
        ("long lease",),
    ),
    "windows are ignored": (
        "no forbidden start",
        giving(Throttles, "_capacity_of_queue", 99),
        ("dispatch window",),
    ),
    "start_after is ignored": (
        "no forbidden start",
        giving(StartConditions, "_start_after", None),
        ("start_after",),
    ),
    "a job adds nothing to the totals": (
        "true totals",
        lambda patch: patch.setattr(UsageTables, "add", lambda *_: None),
        ("plain",),
    ),
    "mail that fails is dropped": (
        "no mail lost",
        lambda patch: patch.setattr(notifications, "MAX_FAILURES", 0),
        ("mailed", "failing transfers"),
    ),
    "a log is searched from its start": (
        "each event once",
        search_logs_from_the_start,
        ("plain", "hold", "release", "failing logs"),
    ),
    "dependencies are ignored": ("no forbidden start", giving(Dependencies, "unmet", []), ("afterany",)),
    "a queue's limit is ignored": ("limits", giving(Throttles, "_capacity_of_queue", 99), ("narrow queue",)),
    "licences are not counted": ("limits", giving(Accountant, "caps", []), ("licensed",)),
    "DAGMan forgets what it submitted": (
        "DAG order",
        giving(NodesLogState, "add_note", None),
        ("DAG", "crash"),
    ),
    "a slot loses what it lent": ("consistent cores", giving(Slot, "merge_back", None), ("plain",)),
    "the schedd keeps closed claims": ("progress", giving(Claims, "on_closed", None), ("plain", "crash")),
}


@pytest.mark.parametrize(("invariant", "sabotage", "focus"), SABOTAGE.values(), ids=SABOTAGE)
def test_sabotage_is_noticed(monkeypatch, invariant, sabotage, focus):
    sabotage(monkeypatch)
    failures = (run_trial(seed, focus).failure for seed in range(MAX_SEEDS))
    assert any(getattr(failure, "invariant", None) == invariant for failure in failures)


def test_a_failure_replays_from_its_seed(monkeypatch, capsys):
    giving(Slot, "merge_back", None)(monkeypatch)
    seed, failure, _ = next(outcome for outcome in map(run_trial, range(MAX_SEEDS)) if outcome.failure)
    assert main(["--replay", str(seed)]) == 1
    assert capsys.readouterr().out.endswith(f"Seed {seed}: {failure}\n")
