"""The subject and the text of a mail.

No line begins with a user's text, since `mail` takes a line that begins with ~ for a command.
"""

from collections.abc import Container, Iterator, Sequence

from roost.base.text import split_list
from roost.base.wording import counted
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_as_typed
from roost.jobs.status import Status
from roost.matching.explain.findings import escape_controls
from roost.matching.explain.reports import JobFacts, job_report
from roost.matching.explain.wording import shortened, written

from ..queue.job import Job
from ..storage.records import News, Notice

MAX_BATCHES_DESCRIBED = 20
MAX_ATTRIBUTES = 20
MAX_LINES_PER_JOB = 60
MAX_LINE_CHARS = 900

_PAST: dict[News, str] = {
    "started": "started",
    "succeeded": "succeeded",
    "failed": "failed",
    "held": "held",
    "removed": "removed",
    "expiring": "with outputs that expire soon",
}


def describe(job: Job, news: News, now: float) -> str:
    """One job: its command, what became of it and why, and its email_attributes."""
    ad = job.ad
    headline, *explanation = job_report(JobFacts(ad, job.attempts), now).lines()
    if job.status is Status.COMPLETED and news != "expiring":
        headline = f"Job {job.id} exited normally with status {ad.integer(attr.EXIT_CODE, now, 0)}."
        if ad.boolean(attr.EXIT_BY_SIGNAL, now, False):
            headline = f"Job {job.id} was killed by signal {ad.integer(attr.EXIT_SIGNAL, now, 0)}."
    command = shortened(f"{job.text(attr.CMD)} {arguments_as_typed(ad, now)}".rstrip())
    names = split_list(job.text("EmailAttributes"))[:MAX_ATTRIBUTES]
    attributes = [f"{name} = {written(ad[name])}" for name in names if name in ad]
    details = [f"Command: {command}", *explanation[:MAX_LINES_PER_JOB], *attributes]
    return "\n  ".join(escape_controls(line)[:MAX_LINE_CHARS] for line in [headline, *details])


def message(notices: Sequence[Notice], unfinished: Container[int], schedd: str) -> tuple[str, str]:
    """The subject and the body. `unfinished` has the batches that still have jobs to run."""
    subject = _summary(notices[0]) + f", and {len(notices) - 1:,} more" * (len(notices) > 1)
    paragraphs = [
        text for notice in notices[:MAX_BATCHES_DESCRIBED] for text in _paragraphs(notice, unfinished)
    ]
    if others := notices[MAX_BATCHES_DESCRIBED:]:
        paragraphs.append("\n".join(map(_summary, others)))
    paragraphs.append(f"-- \nThe Roost pool on {schedd} sent this about the jobs of {notices[0].owner}.")
    return f"[Roost] {subject}", "\n\n".join(paragraphs) + "\n"


def _summary(notice: Notice) -> str:
    name = f" ({escape_controls(' '.join(notice.name.split()))})" if notice.name else ""
    if sum(notice.counts.values()) == 1 and notice.awaits_batch:
        return f"Job {notice.first_job}{name} {_PAST[next(iter(notice.counts))]}"
    if "started" in notice.counts:
        return f"Cluster {notice.batch}{name} has started"
    counts = (
        f"{counted(notice.counts[news], 'job')} {word}"
        for news, word in _PAST.items()
        if news in notice.counts
    )
    return f"Cluster {notice.batch}{name}: {', '.join(counts)}"


def _paragraphs(notice: Notice, unfinished: Container[int]) -> Iterator[str]:
    goes_on = notice.awaits_batch and notice.batch in unfinished
    yield _summary(notice) + (". Its batch has more jobs to run." if goes_on else ".")
    yield from notice.examples
    advice = {
        "To see why": "roost why" if notice.troubled_at else "",
        "To run them again": "roost rerun"
        if notice.first_job.cluster == notice.batch and not {"failed", "removed"}.isdisjoint(notice.counts)
        else "",
        "To see what the jobs used": "roost report" if notice.awaits_batch else "",
        "To fetch the outputs": "condor_transfer_data" if "expiring" in notice.counts else "",
    }
    if lines := [f"{purpose}: {command} {notice.batch}" for purpose, command in advice.items() if command]:
        yield "\n".join(lines)
