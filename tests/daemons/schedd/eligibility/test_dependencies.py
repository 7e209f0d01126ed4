"""depends_on: which jobs wait, start or are held, and how the work grows with long lists."""

import random
from unittest.mock import patch

import pytest
from schedd_harness import JOB, ScheddHarness, job_id, queued

from roost.classads import spent
from roost.daemons.schedd.eligibility import dependencies
from roost.daemons.schedd.eligibility.dependencies import MAX_TRACKING_UNITS
from roost.jobs.dependencies import CONDITIONS
from roost.protocol.messages import claims, requests


def submit_each_with(harness, waiters, attributes):
    cluster = harness.ask(requests.NewClusters()).first
    harness.ask(
        requests.Submit([requests.ClusterAds(cluster, JOB, [dict(attributes) for _ in range(waiters)])])
    )


SUBMISSIONS = {
    "one cluster": lambda harness, waiters, text: harness.submit(waiters, DependsOn=text),
    "in each job's ad": lambda harness, waiters, text: submit_each_with(
        harness, waiters, {"DependsOn": text}
    ),
}


@pytest.mark.parametrize("submit", SUBMISSIONS.values(), ids=SUBMISSIONS)
def test_the_work_grows_with_the_list_and_not_with_the_jobs_that_share_it(submit):
    waiters, targets = 30, 50
    harness, is_met = ScheddHarness(), dependencies.Dependencies._is_met
    harness.submit(targets, JobStatus=5)
    with (
        patch.object(dependencies, "parse_dependencies", wraps=dependencies.parse_dependencies) as parses,
        patch.object(dependencies.Dependencies, "_is_met", autospec=True, side_effect=is_met) as checks,
    ):
        submit(harness, waiters, ",".join(f"afterany:1.{proc}" for proc in range(targets)))
        harness.restart()
        for proc in range(targets):
            assert harness.demand() == 0
            (wait,) = harness.ask(requests.Explain(job_id("2.0"))).waits
            assert f"not ended: afterany:1.{proc}" in wait.text
            harness.act("remove", f"1.{proc}")
    assert harness.demand() == waiters
    assert (parses.call_count, checks.call_count) == (3, 3 * targets)


def verdict(entries, outcomes, size):
    """What the rules give for (condition, proc) entries, from the outcomes so far."""
    found = set()
    for condition, proc in entries:
        results = [outcomes.get(each) for each in (range(size) if proc is None else [proc])]
        is_never = {"afterok": False in results, "afternotok": all(results), "afterany": False}[condition]
        found.add("held" if is_never else "waits" if None in results else "ready")
    return next(each for each in ("held", "waits", "ready") if each in found)


@pytest.mark.parametrize("seed", range(30))
def test_jobs_wait_start_and_are_held_as_the_rules_say(seed):
    dice, harness, size = random.Random(seed), ScheddHarness(), 4
    harness.submit(size)
    runs, outcomes, lists = [harness.start() for _ in range(size)], {}, {}
    choices = [(condition, proc) for condition in CONDITIONS for proc in (None, *range(size))]
    shared = [dice.sample(choices, dice.randint(1, 3)) for _ in range(3)]
    for run in dice.sample(runs, size):
        for entries in dice.choices(shared, k=2):
            text = ",".join(f"{word}:1" + ("" if proc is None else f".{proc}") for word, proc in entries)
            cluster = harness.core.components.submissions.next_cluster
            harness.submit(DependsOn=text, JobPrio=1)
            lists[f"{cluster}.0"] = entries
        if dice.random() < 0.5:
            del lists[job := dice.choice(list(lists))]
            harness.act("remove", job)
        outcomes[run.proc] = dice.random() < 0.7
        harness.exit(run, int(not outcomes[run.proc]))
        for job, entries in lists.items():
            queued = harness.core.components.queue.get(job_id(job))
            state = "ready" if queued.offer else "held" if queued.status == 5 else "waits"
            assert state == verdict(entries, outcomes, size), (job, entries, outcomes)


def test_costly_dependencies_do_not_stall_a_restart():
    harness = ScheddHarness()
    harness.submit(50, DependsOn='=regexp("^(a+)+$", strcat("' + "a" * 40 + '", ProcId)) ? "" : ""')
    before = spent()
    harness.restart()
    assert spent() - before < 2 * MAX_TRACKING_UNITS


@pytest.mark.parametrize(
    ("condition", "codes", "met"),
    [
        ("afterok:1", (0, 0), True),
        ("afterok:1", (0, 1), False),
        ("afterok:1.0", (0, 1), True),
        ("afterany:1", (1, 1), True),
        ("afternotok:1", (0, 1), True),
        ("afternotok:1", (0, 0), False),
    ],
)
@pytest.mark.parametrize("submitted_late", [False, True])
def test_dependencies(condition, codes, met, submitted_late):
    harness = ScheddHarness()
    harness.submit(2)
    runs = [harness.start(), harness.start()]
    if not submitted_late:
        harness.submit(DependsOn=condition)
        assert harness.demand() == 0
    for run, code in zip(runs, codes, strict=True):
        harness.exit(run, code)
    if submitted_late:
        harness.submit(DependsOn=condition)
    may_start = bool(harness.take(claims.StartRun) or harness.demand())
    assert (may_start, harness.job("2.0").get("HoldReasonCode")) == ((True, None) if met else (False, 200))


def held(harness):
    harness.submit(DependsOn="afterok:1", JobStatus=5)


def dormant(harness):
    cluster = harness.ask(requests.NewClusters()).first
    shared = JOB | {"JobMaterializeLimit": 1, "JobStatus": 5}
    harness.ask(requests.Submit([requests.ClusterAds(cluster, shared, [{}, {"DependsOn": "afterok:1"}])]))


def edited(harness):
    harness.submit(JobStatus=5)
    harness.ask(requests.Edit(requests.Selection([job_id("2")]), {"DependsOn": "afterok:1"}))


def computed(harness):
    harness.submit(DependsOn='=strcat("afterok:", 1)', JobStatus=5)


@pytest.mark.parametrize("submit_dependent", [held, dormant, edited, computed])
@pytest.mark.parametrize(("first_code", "hold_code"), [(0, None), (1, 200)])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_dependency_outlasts_the_history_of_its_target(submit_dependent, first_code, hold_code, restarts):
    harness = ScheddHarness("MAX_HISTORY_JOBS = 1")
    harness.submit(2)
    first, second = harness.start(), harness.start()
    harness.exit(first, first_code)
    submit_dependent(harness)
    harness.exit(second)
    harness.submit()
    harness.act("remove", "3")
    assert harness.ask(requests.QueryHistory(requests.Selection([job_id("1")]))).clusters == []
    if restarts:
        harness.restart()
    if submit_dependent is dormant:
        harness.act("remove", "2.0")
    harness.act("release", "2")
    assert harness.job(*queued(harness)).get("HoldReasonCode") == hold_code
    harness.act("remove", "2")
    assert harness.store.load().awaited == []
