import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.base.errors import UserError
from roost.classads import ClassAd, parse
from roost.config import Config
from roost.jobs.hold_codes import RESTORED_COPY_REASON
from roost.jobs.policy import CheckFrequency, JobPolicy, Verdict, retry_larger, stays_in_queue

NOW = 1000
RUNNING = "JobStatus = 2; JobCurrentStartDate = 900; JobCurrentStartExecutingDate = 950;"


def job(text):
    return ClassAd({"ProcId": 0}, parent=parse(f"[{text}]").evaluate(None, None, NOW).copy())


def policy(text=""):
    return JobPolicy.from_config(Config.from_text(text))


def outcome(verdict):
    return verdict and (verdict.action, verdict.code, verdict.subcode)


PERIODIC = {
    "no policy": ("JobStatus = 1", None),
    "undefined does not fire": ("JobStatus = 1; PeriodicRemove = Missing > 5", None),
    "an error does not fire": ('JobStatus = 1; PeriodicHold = "a" > 5', None),
    "a number fires": ("JobStatus = 1; PeriodicHold = 7; PeriodicHoldSubCode = 4 + 4", ("hold", 3, 8)),
    "hold before remove": ("JobStatus = 1; PeriodicHold = true; PeriodicRemove = true", ("hold", 3, 0)),
    "held is not held again": ("JobStatus = 5; PeriodicHold = true", None),
    "completed is not held": ("JobStatus = 4; PeriodicHold = true", None),
    "completed is removed": ("JobStatus = 4; PeriodicRemove = true", ("remove", 3, 0)),
    "removed is left alone": ("JobStatus = 3; PeriodicRemove = true", None),
    "release first": ("JobStatus = 5; PeriodicRelease = true; PeriodicRemove = true", ("release", 3, 0)),
    "a user's hold stays": ("JobStatus = 5; HoldReasonCode = 1; PeriodicRelease = true", None),
    "hold = true does not": ("JobStatus = 5; HoldReasonCode = 15; PeriodicRelease = true", ("release", 3, 0)),
    "spooling is left alone": ("JobStatus = 5; HoldReasonCode = 16; PeriodicRelease = true", None),
    "idle is not vacated": ("JobStatus = 1; PeriodicVacate = true", None),
    "vacate before hold": (RUNNING + "PeriodicVacate = true; PeriodicHold = true", ("vacate", 3, 0)),
    "timer not yet due": ("JobStatus = 1; TimerRemove = 1000", None),
    "timer due": ("JobStatus = 5; TimerRemove = 999", ("remove", 3, 0)),
    "timer undefined": ("JobStatus = 1; TimerRemove = Missing", ("hold", 5, 0)),
    "job duration": (RUNNING + "AllowedJobDuration = 100", ("hold", 46, 0)),
    "within job duration": (RUNNING + "AllowedJobDuration = 101", None),
    "idle has no duration": ("JobStatus = 1; JobCurrentStartDate = 1; AllowedJobDuration = 1", None),
    "execute duration": (RUNNING + "AllowedExecuteDuration = 49", ("hold", 47, 0)),
    "within execute duration": (RUNNING + "AllowedExecuteDuration = 50", None),
    "a checkpoint restarts it": (RUNNING + "AllowedExecuteDuration = 20; TransferOutFinished = 990", None),
    "an earlier run's date": (RUNNING + "AllowedExecuteDuration = 1; JobCurrentStartDate = 999", None),
    "wall time counts this run": (
        RUNNING + "RemoteWallClockTime = 50; PeriodicRemove = RemoteWallClockTime == 150",
        ("remove", 3, 0),
    ),
    "suspension time counts this one": (
        RUNNING + "JobStatus = 7; LastSuspensionTime = 980; PeriodicHold = CumulativeSuspensionTime == 20",
        ("hold", 3, 0),
    ),
    "queue limit": (RUNNING + "QueueMaxRuntime = 100", ("hold", 46, 0)),
    "suspension is not run time": (RUNNING + "QueueMaxRuntime = 100; UncommittedSuspensionTime = 1", None),
    "nor while it lasts": (RUNNING + "QueueMaxRuntime = 1; JobStatus = 7", None),
}


@pytest.mark.parametrize(("text", "expected"), PERIODIC.values(), ids=PERIODIC)
def test_periodic(text, expected):
    assert outcome(policy().periodic(job(text), NOW)) == expected


ON_EXIT = {
    "default": ("ExitCode = 3", ("complete", 0, 0)),
    "retry": ("ExitCode = 3; OnExitRemove = ExitCode == 0", ("requeue", 3, 0)),
    "undefined leaves": ("ExitSignal = 9; OnExitRemove = ExitCode == 0", ("complete", 0, 0)),
    "hold first": ("OnExitHold = true; OnExitHoldSubCode = 9; OnExitRemove = false", ("hold", 3, 9)),
    "periodic hold applies": (
        "PeriodicHold = true; OnExitHold = true; OnExitHoldSubCode = 9",
        ("hold", 3, 0),
    ),
    "periodic remove ends retries": ("PeriodicRemove = true; OnExitRemove = false", ("remove", 3, 0)),
    "and completes a local job": (
        "JobUniverse = 12; PeriodicRemove = true; OnExitRemove = false",
        ("complete", 0, 0),
    ),
    "periodic vacate applies": ("PeriodicVacate = true; PeriodicHold = true", ("vacate", 3, 0)),
    "but not in the scheduler universe": ("JobUniverse = 7; PeriodicVacate = true", ("complete", 0, 0)),
    "ran too long": ("AllowedJobDuration = 60; ActivationDuration = 70", ("hold", 46, 0)),
    "the result came late": ("AllowedJobDuration = 60; ActivationDuration = 50", ("complete", 0, 0)),
}


@pytest.mark.parametrize(("text", "expected"), ON_EXIT.values(), ids=ON_EXIT)
def test_on_exit(text, expected):
    assert outcome(policy().on_exit(job(RUNNING + text), NOW)) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("PeriodicHold = 2>1", "The job attribute PeriodicHold expression '2 > 1' evaluated to TRUE"),
        ('PeriodicHold = true; PeriodicHoldReason = strcat("run ", JobStatus)', "run 2"),
        ("AllowedJobDuration = 5", "The job exceeded allowed job duration of 00:05"),
        (
            "AllowedJobDuration = 3600; JobCurrentStartDate = -9000",
            "The job exceeded allowed job duration of 1:00:00",
        ),
        (
            'QueueMaxRuntime = 90; BatchQueue = "short"',
            "The job exceeded its queue's limit of 01:30 (QUEUE_short_MAX_RUNTIME)",
        ),
    ],
)
def test_reasons(text, reason):
    assert policy().periodic(job(RUNNING + text), NOW).reason == reason


def test_the_jobs_rule_then_named_rules_then_the_unnamed_one():
    rules = policy("""
        SYSTEM_PERIODIC_HOLD = Size>1
        SYSTEM_PERIODIC_HOLD_NAMES = Big Unset
        SYSTEM_PERIODIC_HOLD_BIG = Size > 10
        SYSTEM_PERIODIC_HOLD_BIG_REASON = strcat("size ", Size)
        SYSTEM_PERIODIC_HOLD_BIG_SUBCODE = Size * 2
    """)
    assert rules.periodic(job("JobStatus = 1; Size = 20; PeriodicHold = true"), NOW).code == 3
    assert rules.periodic(job("JobStatus = 1; Size = 20"), NOW) == Verdict("hold", "size 20", 26, 40)
    assert rules.periodic(job("JobStatus = 1; Size = 2"), NOW) == Verdict(
        "hold", "The system macro SYSTEM_PERIODIC_HOLD expression 'Size>1' evaluated to TRUE", 26
    )


def test_releases_are_limited():
    rules = policy("SYSTEM_PERIODIC_RELEASE = true\nSYSTEM_MAX_RELEASES = 2")
    assert rules.periodic(job("JobStatus = 5; NumHolds = 1"), NOW).action == "release"
    assert rules.periodic(job("JobStatus = 5; NumHolds = 2"), NOW) is None


def test_only_a_restore_and_not_a_users_hold_reason_exempts_a_job():
    rules = policy("SYSTEM_PERIODIC_REMOVE = true")
    held = f'JobStatus = 5; HoldReason = "{RESTORED_COPY_REASON}"'
    assert rules.periodic(job(held), NOW).action == "remove"
    assert rules.periodic(job(f"{held}; RestoredAsCopy = true"), NOW) is None


def test_an_interval_of_zero_turns_off_expressions_but_not_time_limits():
    rules = policy("PERIODIC_EXPR_INTERVAL = 0")
    assert rules.periodic(job(RUNNING + "PeriodicRemove = true"), NOW) is None
    assert rules.periodic(job(RUNNING + "AllowedJobDuration = 1"), NOW).code == 46


def test_a_bad_rule_is_refused_with_its_place():
    with pytest.raises(UserError, match="<text>:2: SYSTEM_PERIODIC_REMOVE"):
        policy("\nSYSTEM_PERIODIC_REMOVE = a >")


@pytest.mark.parametrize(("present", "following"), [(100, 200), (200, 400), (300, 400), (400, None)])
def test_a_job_that_outgrows_its_memory_tries_the_next_size(present, following):
    ad = job(f"RequestMemory = {present}; RetryRequestMemory = {{200, 2 * 200}}")
    retry = retry_larger(ad, 34, 102, NOW)
    assert (retry and retry.changes) == (following and {"RequestMemory": following})
    assert retry_larger(ad, 34, 104, NOW) is retry_larger(ad, 3, 102, NOW) is None
    ad.update({"JobStatus": 5, "HoldReasonCode": 34, "HoldReasonSubCode": 102})
    assert policy().periodic(ad, NOW) == (retry and retry._replace(action="release"))


CHECK_FREQUENCIES = {
    "": CheckFrequency.NONE,
    "PeriodicHold = false; PeriodicRemove = undefined": CheckFrequency.NONE,
    "PeriodicHold = true": CheckFrequency.ON_CHANGE,
    "PeriodicRelease = NumHolds < 3": CheckFrequency.ON_CHANGE,
    "RetryRequestDisk = {1}": CheckFrequency.ON_CHANGE,
    "AllowedJobDuration = 500": CheckFrequency.RUNNING,
    "PeriodicRemove = RemoteWallClockTime > 2000": CheckFrequency.RUNNING,
    "PeriodicVacate = time() > 2000": CheckFrequency.RUNNING,
    "PeriodicHold = (JobStatus == 2) && time() > 2000": CheckFrequency.RUNNING,
    "PeriodicHold = JobStatus == 2 || time() > 2000": CheckFrequency.ALWAYS,
    "PeriodicRemove = Age > 2000; Age = CurrentTime": CheckFrequency.ALWAYS,
    'PeriodicRemove = eval("time() > 2000")': CheckFrequency.ALWAYS,
    "TimerRemove = 2000": CheckFrequency.ALWAYS,
}


@pytest.mark.parametrize(("text", "frequency"), CHECK_FREQUENCIES.items())
def test_check_frequency(text, frequency):
    assert policy().check_frequency(job(text)) is frequency


def test_a_system_rule_is_watched_through_the_jobs_attributes():
    rules = policy("SYSTEM_PERIODIC_REMOVE = Age > 5\nSYSTEM_PERIODIC_HOLD = false")
    assert rules.check_frequency(job("Age = 1")) is CheckFrequency.ON_CHANGE
    assert rules.check_frequency(job("Age = time()")) is CheckFrequency.ALWAYS


@settings(derandomize=True, max_examples=150)
@given(
    st.lists(st.sampled_from([*filter(None, CHECK_FREQUENCIES)]), max_size=3),
    st.sampled_from([1, 2, 4, 5, 7]),
)
def test_time_changes_no_verdict_of_a_job_that_has_no_timer(texts, status):
    ad = job(";".join([*texts, f"JobStatus = {status}; JobCurrentStartDate = 900; NumHolds = 1"]))
    rules = policy()
    if rules.check_frequency(ad) < (CheckFrequency.RUNNING if status in (2, 7) else CheckFrequency.ALWAYS):
        assert rules.periodic(ad, NOW) == rules.periodic(ad, 5000)
    if rules.check_frequency(ad) is CheckFrequency.NONE:
        assert rules.periodic(ad, 5000) is None


def test_leave_in_queue():
    ad = job("LeaveJobInQueue = time() < 2000")
    assert [stays_in_queue(ad, NOW), stays_in_queue(ad, 2000), stays_in_queue(job(""), NOW)] == [
        True,
        False,
        False,
    ]
