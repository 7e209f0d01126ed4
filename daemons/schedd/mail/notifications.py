"""Deciding whom to mail about which jobs, and when.

News of a batch's jobs gathers in a `Notice`, which is committed with the changes that it tells of. It is sent
when the batch is done, and is deleted only once the mail has been taken.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from roost.base.text import split_list
from roost.base.wording import counted, listed
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode
from roost.jobs.policy import is_unfetched, stays_in_queue
from roost.jobs.status import FINAL, Notification, Status
from roost.protocol.core import NEVER

from ..effects import MailSent, SendMail
from ..eligibility.dependencies import has_succeeded
from ..queue.job import Job
from ..queue.job_queue import JobQueue
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.job_usage import dag_of
from ..storage.records import News, Notice

MAX_RECIPIENTS = 10
MAX_EXAMPLES = 5
MAX_NOTICES_PER_OWNER = 2000
BURST = 10
PACE_S = 300.0
"""An owner's jobs send BURST messages at once, and then one in each of these."""
CHECK_INTERVAL_S = 1.0
EXPIRY_CHECK_INTERVAL_S = 3600.0
EXPIRY_WARNING_S = 2 * 86_400
FIRST_RETRY_S = 60.0
MAX_FAILURES = 10

_ADDRESS = re.compile(r"\w[\w.+=-]{0,63}@(?=.{1,253}\Z)[a-z0-9][\w-]*(\.[\w-]+)*", re.ASCII | re.IGNORECASE)
_WARNED_MARK = "ExpiryNoticeDate"
_TROUBLE: frozenset[News] = frozenset({"failed", "held", "removed"})
_WANTED: dict[object, frozenset[News]] = {
    Notification.ALWAYS: _TROUBLE | {"succeeded"},
    Notification.COMPLETE: frozenset({"succeeded", "failed", "removed"}),
    Notification.ERROR: _TROUBLE,
    Notification.START: frozenset({"started"}),
}
_URGENT: frozenset[News] = frozenset({"started", "expiring"})

_Key = tuple[str, tuple[str, ...], int, bool]
"""The owner, the recipients, the batch, and whether the notice waits for the batch's end."""


class Notifications:
    """Turns changes of jobs' status into mail. Each owner has at most one message on its way."""

    def __init__(
        self, step: ScheddStep, settings: ScheddSettings, queue: JobQueue, stored: Iterable[Notice]
    ) -> None:
        self._step = step
        self._settings = settings
        self._queue = queue
        self._unsent = {notice.number: notice for notice in stored}
        self._unsent_by_owner = Counter(notice.owner for notice in self._unsent.values())
        self._last_number = max(self._unsent, default=0)
        self._open = {_key(notice): notice for notice in self._unsent.values()}
        """The notices that still take news."""
        self._changed: dict[int, Notice] = {}
        self._sending: dict[str, list[Notice]] = {}
        self._paced_until: dict[str, float] = {}
        self._retry_at: dict[int, float] = {}
        self._announced: set[int] = set()
        """The batches whose start has been told."""
        self._results: dict[Job, None] = {}
        """Spooled jobs whose outputs wait to be fetched."""
        self._problem = ""
        self._check_at = self._expiry_check_at = -NEVER

    @property
    def wake_at(self) -> float:
        return min(
            self._check_at if self._unsent else NEVER, self._expiry_check_at if self._results else NEVER
        )

    def watch_results(self, jobs: Iterable[Job]) -> None:
        self._results.update(
            (job, None) for job in jobs if job.status is Status.COMPLETED and _is_unfetched(job)
        )

    def warnings(self, owner: str, clusters: Iterable[int]) -> Iterator[str]:
        """What to tell a user who has just submitted these clusters."""
        submitted = filter(None, map(self._queue.clusters.get, clusters))
        ads = [cluster.ad for cluster in submitted if cluster.ad.lookup("jobnotification") in _WANTED]
        if ads and not self._settings.mail.is_possible:
            yield (
                "This pool cannot send mail, so notification has no effect. Use condor_wait, or ask the"
                " administrator to set MAIL or SMTP_SERVER."
            )
        elif ads and self._problem:
            yield f"Mail may be late or lost. The pool's last message failed: {self._problem}"
        if invalid := [word for ad in ads for word in self._addresses(ad, owner) if not _is_address(word)]:
            names = listed(map(ascii, invalid))
            yield f"No mail will go to {names}: notify_user needs an address such as ada@example.org."
        expiring = [
            job
            for job in self._results
            if _WARNED_MARK in job.ad and job.cluster.owner == owner and _is_unfetched(job)
        ]
        if expiring:
            yield (
                f"The outputs of {counted(len(expiring), 'spooled job')} will soon be deleted. Fetch them"
                " with `condor_transfer_data -all`."
            )

    def flush(self) -> None:
        """Take in the step's changes, and send what is due. Call it once the jobs have been reconciled."""
        queue, steady = self._queue, self._step.steady
        if queue.to_notify:
            self.watch_results(queue.to_notify)
            for job in queue.to_notify:
                self._note(job)
            queue.to_notify = {}
        if self._results and steady >= self._expiry_check_at:
            self._expiry_check_at = steady + EXPIRY_CHECK_INTERVAL_S
            self._note_expiring()
        if self._changed:
            queue.pending.notices += self._changed.values()
            self._changed = {}
        if self._unsent and steady >= self._check_at:
            self._check_at = steady + CHECK_INTERVAL_S
            self._send_due()

    def on_sent(self, event: MailSent) -> None:
        self._problem = event.problem
        if event.problem:
            self._step.note("cannot send mail", owner=event.owner, problem=event.problem)
        for notice in self._sending.pop(event.owner):
            if event.problem and notice.failures < MAX_FAILURES:
                self._retry_at[notice.number] = self._step.steady + FIRST_RETRY_S * 2**notice.failures
                notice.failures += 1
                self._changed[notice.number] = notice
            else:
                self._delete(notice)

    def _note(self, job: Job) -> None:
        wanted = _WANTED.get(job.ad.lookup("jobnotification"))
        if not wanted or (news := _news_of(job, self._step.now)) is None or news not in wanted:
            return
        if news == "started":
            if (batch := _batch_of(job)) in self._announced or job.ad.get("JobLastStartDate"):
                return
            self._announced = {batch, *filter(self._queue.clusters.__contains__, self._announced)}
        self._add(job, news)

    def _note_expiring(self) -> None:
        self._results = dict.fromkeys(filter(_is_unfetched, self._results))
        for job in self._results:
            if _WARNED_MARK not in job.ad and not stays_in_queue(job.ad, self._step.now + EXPIRY_WARNING_S):
                job.ad[_WARNED_MARK] = int(self._step.now)
                self._queue.save([job])
                self._add(job, "expiring")

    def _add(self, job: Job, news: News) -> None:
        owner, now = job.cluster.owner, self._step.now
        recipients = tuple(filter(_is_address, self._addresses(job.ad, owner)))
        if not (recipients and self._settings.mail.is_possible):
            return
        key = owner, recipients, _batch_of(job), news not in _URGENT
        if (notice := self._open.get(key)) is None:
            if self._unsent_by_owner[owner] >= MAX_NOTICES_PER_OWNER:
                self._step.note("dropped mail, as too much is waiting", owner=owner, job=str(job.id))
                return
            self._last_number += 1
            notice = Notice(self._last_number, *key, job.text("JobBatchName")[:200], job.id)
            self._open[key] = self._unsent[notice.number] = notice
            self._unsent_by_owner[owner] += 1
        if news in _TROUBLE:
            notice.troubled_at = notice.troubled_at or now
        if not notice.counts or (news in _TROUBLE and len(notice.examples) < MAX_EXAMPLES):
            from . import wording  # It is large, and most pools send no mail.

            is_first_trouble = news in _TROUBLE and _TROUBLE.isdisjoint(notice.counts)
            notice.examples = [
                *([] if is_first_trouble else notice.examples),
                wording.describe(job, news, now),
            ]
        notice.counts[news] = notice.counts.get(news, 0) + 1
        self._changed[notice.number] = notice

    def _addresses(self, job: ClassAd, owner: str) -> list[str]:
        words = split_list(job.string("NotifyUser", self._step.now, "").strip('"')) or [owner]
        domain = self._settings.mail.domain
        return [word if "@" in word else f"{word}@{domain}" for word in words[:MAX_RECIPIENTS]]

    def _send_due(self) -> None:
        """Send each owner's oldest due notice, with all others that are due for the same recipients."""
        steady, due = self._step.steady, dict[str, list[Notice]]()
        for notice in self._unsent.values():
            owner = notice.owner
            if owner in self._sending or self._paced_until.get(owner, steady) > steady + (BURST - 1) * PACE_S:
                continue
            if (owner not in due or due[owner][0].recipients == notice.recipients) and self._is_due(notice):
                due.setdefault(owner, []).append(notice)
        for owner, notices in due.items():
            from . import wording

            self._sending[owner] = notices
            self._paced_until[owner] = max(self._paced_until.get(owner, steady), steady) + PACE_S
            for notice in notices:
                if self._open.get(_key(notice)) is notice:
                    del self._open[_key(notice)]
            unfinished = {notice.batch for notice in notices if self._is_going_on(notice.batch)}
            subject, body = wording.message(notices, unfinished, self._settings.name)
            self._step.do(SendMail(owner, notices[0].recipients, subject, body))

    def _is_due(self, notice: Notice) -> bool:
        if notice.failures:
            return self._step.steady >= self._retry_at.get(notice.number, -NEVER)
        is_overdue = 0 < notice.troubled_at <= self._step.now - self._settings.mail.batch_interval_s
        return not notice.awaits_batch or is_overdue or not self._is_going_on(notice.batch)

    def _is_going_on(self, batch: int) -> bool:
        if (cluster := self._queue.clusters.get(batch)) is None:
            return False
        if not cluster.jobs or cluster in self._queue.locked:  # More jobs are about to enter or to change.
            return True
        # The last jobs are the likeliest to be left.
        return any(map(_will_run, reversed(cluster.jobs.values())))

    def _delete(self, notice: Notice) -> None:
        del self._unsent[notice.number]
        self._unsent_by_owner[notice.owner] -= 1
        self._retry_at.pop(notice.number, None)
        self._queue.pending.sent_notices.append(notice.number)


def _news_of(job: Job, now: float) -> News | None:
    """What to tell of a job's new status. Owners need not be told what they did themselves."""
    by_owner = f"(by user {job.cluster.owner})"
    match job.status:
        case Status.RUNNING:
            return "started"
        case Status.COMPLETED:
            return "succeeded" if has_succeeded(job, now) else "failed"
        case Status.HELD if not job.text(attr.HOLD_REASON).endswith(by_owner):
            return "held"
        case Status.REMOVED if "CompletionDate" not in job.ad:
            reason = job.text("RemoveReason")
            return None if reason.endswith(by_owner) or "OtherJobRemoveRequirements" in reason else "removed"
    return None


def _is_address(word: str) -> bool:
    """This is narrower than the standard: to a mail program -x is an option, |x a command and /x a file."""
    return _ADDRESS.fullmatch(word) is not None


def _batch_of(job: Job) -> int:
    return dag_of(job.ad) or job.id.cluster


def _key(notice: Notice) -> _Key:
    return notice.owner, notice.recipients, notice.batch, notice.awaits_batch


def _will_run(job: Job) -> bool:
    if job.status is Status.HELD:
        return job.ad.lookup("holdreasoncode") == HoldCode.SPOOLING_INPUT
    return job.status not in FINAL


def _is_unfetched(job: Job) -> bool:
    return job.is_queued and is_unfetched(job.ad)
