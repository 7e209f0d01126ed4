"""Whom the schedd mails, when, and with what words."""

import pytest
from schedd_harness import SHARED, ScheddHarness

from roost.daemons.schedd.effects import Fetched, MailSent, SendMail, Spooled
from roost.jobs.status import Notification
from roost.jobs.submit.holds import AWAITING_SPOOL
from roost.protocol.messages.claims import StartRun
from roost.protocol.messages.common import JobId

MAILING = f"MAIL = /bin/true\nEMAIL_DOMAIN = lab\n{SHARED}\n"
ADMIN = "user.admin@desk/1"
DAY_S = 86_400
ENDS_AT_ONCE = {"IsNoopJob": True, "JobNotification": Notification.COMPLETE.value}


def delivered(harness, seconds=2, problem=""):
    """The mail of the next seconds, each answered as the shell would."""
    harness.wait(seconds)
    mails = [action for action in harness.actions if isinstance(action, SendMail)]
    harness.actions.clear()
    for mail in mails:
        harness.step(MailSent(mail.owner, problem))
    return mails


def subjects(harness, seconds=2):
    return [mail.subject.removeprefix("[Roost] ") for mail in delivered(harness, seconds)]


STORIES = {
    "succeeded": (lambda harness: harness.exit(harness.start()), "ALWAYS COMPLETE"),
    "failed": (lambda harness: harness.exit(harness.start(), 1), "ALWAYS COMPLETE ERROR"),
    "held": (lambda harness: harness.act("hold", user=ADMIN), "ALWAYS ERROR"),
    "removed": (lambda harness: harness.act("remove", user=ADMIN), "ALWAYS COMPLETE ERROR"),
    "held by its owner": (lambda harness: harness.act("hold"), ""),
    "removed by its owner": (lambda harness: harness.act("remove"), ""),
}


@pytest.mark.parametrize("wish", ["NEVER", "ALWAYS", "COMPLETE", "ERROR"])
@pytest.mark.parametrize("story", STORIES)
def test_what_each_notification_tells(story, wish):
    harness, (play, told) = ScheddHarness(MAILING), STORIES[story]
    harness.submit(JobNotification=Notification[wish].value)
    play(harness)
    assert subjects(harness) == [f"Job 1.0 {story}"] * (wish in told)


def test_a_batch_has_one_message_at_its_end_which_outlasts_a_restart_and_explains_failures():
    harness = ScheddHarness(MAILING)
    harness.submit(
        30, JobNotification=1, NotifyUser="bob, c@else.org", JobBatchName="fit", EmailAttributes="ProcId"
    )
    run = harness.start()
    for proc in range(30):
        assert not delivered(harness)
        harness.exit(run, int(proc % 10 == 9), stderr_tail="~!boom\nx: command not found")
        run = next((start.run for start in harness.take(StartRun)), None)
        if proc == 15:
            harness.restart()
            harness.connect("a", run)
        run = run or (harness.match() if proc < 29 else None)

    (mail,) = delivered(harness)
    assert mail.recipients == ("bob@lab", "c@else.org")
    assert mail.subject == "[Roost] Cluster 1 (fit): 27 jobs succeeded, 3 jobs failed"
    assert mail.body.count("exited normally with status 1.") == 3
    assert all(words in mail.body for words in ("x was not found", "ProcId = 19", "roost rerun 1"))
    assert "\n~" not in mail.body
    harness.restart()
    assert not delivered(harness)


def test_only_the_first_start_of_a_batch_is_told():
    harness = ScheddHarness(MAILING)
    harness.submit(2, JobNotification=Notification.START.value)
    harness.start("a")
    assert subjects(harness) == ["Cluster 1 has started"]
    harness.start("b")
    assert not subjects(harness)


def test_a_failure_waits_for_its_dag_but_not_for_ever():
    harness = ScheddHarness(MAILING + "MAIL_BATCH_INTERVAL = 60")
    harness.submit()
    for code in (0, 1):
        harness.submit(DAGManJobId=1, NoopJobExitCode=code, **ENDS_AT_ONCE)
    assert not subjects(harness, 50)
    (mail,) = delivered(harness, 20)
    assert "Cluster 1: 1 job succeeded, 1 job failed. Its batch has more jobs to run." in mail.body


def test_many_small_batches_share_messages():
    harness, mails = ScheddHarness(MAILING), []
    for _ in range(40):
        harness.submit(**ENDS_AT_ONCE)
        mails += subjects(harness)
    assert len(mails) == 10
    assert subjects(harness, 300) == ["Job 11.0 succeeded, and 29 more"]


def test_mail_that_fails_is_tried_again_and_submitters_are_told():
    harness = ScheddHarness(MAILING)
    harness.submit(**ENDS_AT_ONCE)
    assert delivered(harness, problem="no route")
    assert harness.submit(JobNotification=3).warnings[0].endswith("failed: no route")
    assert not subjects(harness, 50)
    assert subjects(harness, 20) == ["Job 1.0 succeeded"]
    assert not harness.submit(JobNotification=3).warnings


def test_a_submission_is_told_that_no_mail_can_be_sent():
    harness = ScheddHarness("MAIL = /absent")
    assert not harness.submit().warnings
    assert "cannot send mail" in harness.submit(**ENDS_AT_ONCE).warnings[0]
    assert not subjects(harness)


@pytest.mark.parametrize(
    "word", ["-oQ/tmp", "|/bin/sh", "/etc/passwd", "a@b>", "a@b\x01", "a%b@c", "é@b", "a@b.", "a@b..c"]
)
def test_what_is_no_address_is_never_passed_on(word):
    harness = ScheddHarness(MAILING)
    assert "No mail will go to" in harness.submit(NotifyUser=f"{word} ok", **ENDS_AT_ONCE).warnings[0]
    assert [mail.recipients for mail in delivered(harness)] == [("ok@lab",)]


@pytest.mark.parametrize("is_fetched", [False, True])
def test_an_owner_hears_once_before_unfetched_outputs_expire(is_fetched):
    harness, job = ScheddHarness(MAILING), JobId(1, 0)
    harness.submit(**AWAITING_SPOOL | {"LeaveJobInQueue": "=" + AWAITING_SPOOL["LeaveJobInQueue"].decode()})
    harness.step(Spooled(job, {"SUBMIT_Iwd": "/w", "IsNoopJob": True}, ADMIN))
    if is_fetched:
        harness.step(Fetched(job, ADMIN))
    told = []
    for days in (7.9, 0.2, 1):
        harness.time += days * DAY_S
        harness.restart()
        told.append([mail.body for mail in delivered(harness)])
    assert list(map(len, told)) == [0, not is_fetched, 0]
    assert is_fetched or "will be deleted in 1 d 21 h" in told[1][0]
    assert bool(harness.submit().warnings) != is_fetched
