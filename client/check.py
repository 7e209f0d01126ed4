"""What would go wrong with a submit description, found without submitting it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ..classads import ClassAd
from ..config.settings import pool as settings
from ..jobs.rules import SubmitRules
from ..jobs.submit import Context, Description, expand
from ..matching.explain import Finding, Report
from ..matching.explain.traps import program_traps, shared_outputs, traps
from ..matching.explain.wording import counted, listed, machines_of
from ..matching.feasibility import Survey, TooCostly, needs_machine
from ..matching.queues import Queues
from .why import alike

KINDS_SHOWN = 5
_PROGRAM_BYTES = 256
_PASSING = ("busy", "draining")

Obstacles = Callable[[ClassAd, float], list[Finding]]


def check(path: str, context: Context, slots: Sequence[ClassAd], obstacles: Obstacles, rules: bool) -> Report:
    """With `rules`, the configuration's transforms and queues apply. Raises UserError as a submit would."""
    now = context.now
    submission = expand(Description.read(path), context, 1)
    domain = context[settings.UID_DOMAIN]
    shared = ClassAd.from_wire(submission.cluster)
    shared.update({"Owner": context.owner, "User": f"{context.owner}@{domain}", "QDate": int(now)})
    shared["EnteredCurrentStatus"] = int(now)
    jobs = [ClassAd.from_wire(wire, shared) for wire in submission.jobs]
    warnings = submission.warnings + (_admit(jobs, context) if rules else [])
    found: dict[tuple[str, str], tuple[Finding, list[ClassAd]]] = {}
    for group in alike(jobs, slots, now):
        job = group[0]
        waits = [finding for finding in obstacles(job, now) if finding.kind not in _PASSING]
        for finding in (*waits, *traps(job, slots, now), *_program(job, now)):
            found.setdefault((finding.kind, finding.text), (finding, []))[1].extend(group)
    findings = [_naming(finding, group, len(jobs)) for finding, group in found.values()]
    findings += [*shared_outputs(jobs, now), *map(_warning, warnings)]
    findings.sort(key=lambda finding: not finding.fatal)
    doomed = {job["ProcId"] for finding, group in found.values() if finding.fatal for job in group}
    headline = _headline(jobs, len(doomed), slots, now)
    return Report(path, "never" if doomed else "ok", f"{path}: {headline}.", _abridged(findings))


def _admit(jobs: list[ClassAd], context: Context) -> list[str]:
    """What the schedd does to new jobs."""
    rules, queues = SubmitRules.from_config(context.config), Queues.from_config(context.config)
    warnings: dict[str, None] = {}
    for job in jobs:
        if rules:
            warnings |= dict.fromkeys(rules.apply(job, context.now))
        if queue := queues.admit(job, context.owner, context[settings.FULL_HOSTNAME], context.now):
            job.update(queue.attributes)
    return list(warnings)


def _warning(warning: str) -> Finding:
    text, *details = map(str.strip, warning.splitlines())
    return Finding("warning", text, details)


def _program(job: ClassAd, now: float) -> Iterator[Finding]:
    path = os.path.join(job.string("Iwd", now, ""), job.string("Cmd", now, ""))
    if job.boolean("TransferExecutable", now, True) and os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            yield from program_traps(os.path.basename(path), file.read(_PROGRAM_BYTES))


def _naming(finding: Finding, jobs: list[ClassAd], total: int) -> Finding:
    if len(jobs) == total:
        return finding
    procs = listed(sorted(job["ProcId"] for job in jobs))
    return finding._replace(text=f"{'Job' if len(jobs) == 1 else 'Jobs'} {procs}: {finding.text}")


def _abridged(findings: list[Finding]) -> list[Finding]:
    """A sweep over a request can give the same kind of finding for each of its jobs."""
    kinds: dict[str, list[Finding]] = {}
    for finding in findings:
        kinds.setdefault(finding.kind, []).append(finding)
    shown = [finding for same in kinds.values() for finding in same[:KINDS_SHOWN]]
    hidden = len(findings) - len(shown)
    return shown + [Finding("more", f"And {hidden:,} more like those.")] * bool(hidden)


def _headline(jobs: list[ClassAd], doomed: int, slots: Sequence[ClassAd], now: float) -> str:
    whole = "the job" if len(jobs) == 1 else f"all {len(jobs):,} jobs"
    if not jobs:
        return "it queues no jobs"
    if doomed:
        return f"{whole if doomed == len(jobs) else f'{doomed:,} of {len(jobs):,} jobs'} would never run"
    if not slots or not needs_machine(jobs[0]):
        return f"{whole} can be submitted"
    with suppress(TooCostly):
        survey = Survey(jobs[0], slots, now)
        fitting = machines_of(filter(survey.fits, survey.slots))
        if fitting:
            first = "it" if len(jobs) == 1 else "the first"
            total = counted(len(machines_of(slots)), "machine")
            return f"{whole} can run, and {first} fits {len(fitting):,} of {total} at present"
    return f"{whole} can run, but not at present"
