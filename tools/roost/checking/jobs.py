"""What would go wrong with jobs, found without submitting them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from roost.base.wording import counted, listed
from roost.classads import ClassAd, WireAd
from roost.config.settings import pool as settings
from roost.jobs import attributes as attr
from roost.jobs.dependencies import Dependency, parse_dependencies
from roost.jobs.file_transfer import is_url, listed_inputs, output_destinations_of, sent_path, uses_transfer
from roost.jobs.status import Status
from roost.jobs.submit import Context, Description, expand
from roost.jobs.transforms import SubmitRules
from roost.matching.concurrency_limits import limits_of
from roost.matching.explain import Finding, Report
from roost.matching.explain.idle.runtimes import NO_RUNTIME
from roost.matching.explain.job_checks import (
    CHECKED_ATTRIBUTES,
    job_problems,
    shared_outputs,
)
from roost.matching.explain.similar_jobs import WAIT_ATTRIBUTES, SimilarJobs
from roost.matching.explain.wording import machines_of
from roost.matching.feasibility import Feasibility, TooCostly, could_run, needs_machine
from roost.matching.negotiation.settings import NegotiatorSettings
from roost.matching.queues import Queues

from .job_files import in_container
from .programs import missing_file, program_problems
from .shared_files import MAX_JOBS_READ, PastRun, shared_file_findings

MAX_FINDINGS_PER_KIND = 5
_TRANSIENT_KINDS = ("busy", "draining")
_ABOUT_ATTRIBUTES = ("refused", "undefined", "misspelt", "no_match", "conflict")
_PROGRAM_ATTRIBUTES = ("iwd", "transferexecutable", "shouldtransferfiles")
_DELAYS = ("DependsOn", "StartAfter", "DeferralTime")

Obstacles = Callable[[ClassAd, float], list[Finding]]


class Checker:
    """Gathers findings, each with the subjects that it is about: numbers of jobs, or names of nodes."""

    def __init__(self, context: Context, slots: Sequence[ClassAd], obstacles: Obstacles, rules: bool) -> None:
        """With `rules`, the configuration's transforms, queues and limits are applied too."""
        self.context = context
        self.slots = slots
        self.ads_may_grow = False
        """True if STARTD_CRON may add attributes to the slots later."""
        self.has_job: Callable[[Dependency], bool] = lambda _: True
        """Whether a dependency names a known job. Replace it if there is a pool to ask."""
        self._obstacles = obstacles
        self._rules = SubmitRules.from_config(context.config) if rules else None
        self._queues = Queues.from_config(context.config) if rules else None
        self._negotiation = NegotiatorSettings(context.config) if rules else None
        self._kinds = SimilarJobs(slots, context.now, (*WAIT_ATTRIBUTES, *CHECKED_ATTRIBUTES))
        self._cached_findings: dict[object, list[Finding]] = {}
        """Findings for each kind of job, and for each set of files or dependencies that one names."""
        self._found: dict[tuple[str, str, str], tuple[Finding, dict[object, None]]] = {}
        self._exists = cache(os.path.exists)
        self._missing: set[str] = set()
        self._sample: list[tuple[ClassAd, object]] = []
        """The first jobs and their subjects, for the advice on shared files."""
        self._runs_here = rules and not (context[settings.SHARED_POOL] or context[settings.BROKER_URL])

    def admit(self, cluster: WireAd, procs: list[WireAd], warnings: list[str]) -> list[ClassAd]:
        """The jobs as the schedd would queue them. Adds to `warnings`, and raises UserError as it would."""
        context, now = self.context, self.context.now
        shared = ClassAd.from_wire(cluster)
        shared.update({attr.OWNER: context.owner, "User": f"{context.owner}@{context[settings.UID_DOMAIN]}"})
        shared.update({attr.Q_DATE: int(now), attr.ENTERED_CURRENT_STATUS: int(now)})
        jobs = [ClassAd.from_wire(wire, shared) for wire in procs]
        for job in jobs:
            warnings += self._rules.apply(job, now) if self._rules else ()
            host = context[settings.FULL_HOSTNAME]
            if self._queues is not None and (queue := self._queues.admit(job, context.owner, host, now)):
                job.update(queue.attributes)
        return jobs

    def add_job(self, job: ClassAd, subject: object, starts_late: bool = False) -> None:
        """Check one job.

        If it `starts_late`, an earlier step may write its inputs, so they are not checked.
        """
        kind, now = self._kinds.of(job), self.context.now
        if kind not in self._cached_findings:
            waits = [
                # The job is not at fault, and is often meant for a pool that has the runtime.
                finding._replace(fatal=False) if finding.kind == NO_RUNTIME else finding
                for finding in self._obstacles(job, now)
                if finding.kind not in _TRANSIENT_KINDS
            ]
            suggested_fixes = {finding.fix for finding in waits if finding.fix}
            others = [
                finding
                for finding in job_problems(job, self.slots, now)
                if finding.fix not in suggested_fixes
            ]
            self._cached_findings[kind] = [*waits, *self._over_limits(job), *others]
        self.add(self._cached_findings[kind], subject)
        program = kind, starts_late, *map(job.lookup, _PROGRAM_ATTRIBUTES)
        if program not in self._cached_findings:
            self._cached_findings[program] = self._program_findings(job, starts_late)
        self.add(self._cached_findings[program], subject)
        if len(self._sample) < MAX_JOBS_READ:
            self._sample.append((job, subject))
        if "DependsOn" in job:
            named = job[attr.CLUSTER_ID], job.string("DependsOn", now, "")
            if named not in self._cached_findings:
                self._cached_findings[named] = list(self._unknown_targets(job))
            self.add(self._cached_findings[named], subject)
        folders = (str(job.lookup(name)).rpartition("/")[0] for name in ("userlog", "out", "err"))
        files = program, *map(job.lookup, ("in", "transferinput", "outputdirectory")), *folders
        if files not in self._cached_findings:
            self._cached_findings[files] = (
                [] if _is_delayed(job) else list(self._missing_files(job, starts_late))
            )
        self.add(self._cached_findings[files], subject)

    def add_warnings(self, warnings: Iterable[str], subject: object = None) -> None:
        """Add submit warnings, except those about a missing file that a finding already covers."""
        for text, *details in (map(str.strip, warning.splitlines()) for warning in warnings):
            quoted = text.partition('"')[2].partition('"')[0]
            if self._missing.isdisjoint((quoted, os.path.dirname(quoted))):
                self.add([Finding("warning", text, details)], subject)

    def add(self, findings: Iterable[Finding], subject: object = None) -> None:
        """Record findings about `subject`, or with None about the whole file."""
        for finding in map(_soften_for_startd_cron, findings) if self.ads_may_grow else findings:
            self._found.setdefault((finding.kind, finding.text, finding.fix), (finding, {}))[1][subject] = (
                None
            )

    def report(self, path: str, noun: str, total: int, outlook: str) -> Report:
        """The report of all findings. `outlook` ends the headline if no finding is fatal."""
        self.add(sampled_advice(self._sample, self.context.now, noun))
        found = sorted(self._found.values(), key=lambda pair: not pair[0].fatal)
        findings = [_with_subjects(finding, list(subjects), noun, total) for finding, subjects in found]
        unrunnable = len({subject for finding, subjects in found if finding.fatal for subject in subjects})
        whole = f"the {noun}" if total == 1 else f"all {counted(total, noun)}"
        if unrunnable:
            which = whole if unrunnable >= total else f"{unrunnable:,} of {counted(total, noun)}"
            headline = f"{which} would never run"
        else:
            headline = f"{whole} {outlook}" if total else "it queues no jobs"
        return Report(path, "never" if unrunnable else "ok", f"{path}: {headline}.", limit_per_kind(findings))

    def _over_limits(self, job: ClassAd) -> Iterator[Finding]:
        for name, units in limits_of(job, None, self.context.now).items():
            if self._negotiation and units > (allowed := self._negotiation.limit(name)):
                text = f"It needs {units:g} of the concurrency limit {name}, which is {allowed:g}."
                yield Finding("over_limit", text, fix="Ask for less in concurrency_limits.", fatal=True)

    def _unknown_targets(self, job: ClassAd) -> Iterator[Finding]:
        with suppress(ValueError):  # Only a +DependsOn can be malformed here, and the schedd says how.
            for dependency in parse_dependencies(job.string("DependsOn", self.context.now, "")):
                if dependency.cluster != job[attr.CLUSTER_ID] and not self.has_job(dependency):
                    text = f"{dependency} names a job that is in neither the queue nor the history."
                    yield Finding("dependency", text, fix="Correct depends_on.", fatal=True)

    def _program_findings(self, job: ClassAd, starts_late: bool) -> list[Finding]:
        now = self.context.now
        program, is_sent = job.string(attr.CMD, now, ""), bool(sent_path(job, attr.CMD, now))
        runs_here = not needs_machine(job) or (self._runs_here and not in_container(job))
        in_place = self._is_everywhere(job, sandboxed=False)
        # A program that is not sent is on the machines, or among the inputs.
        is_visible = is_sent or (runs_here and (in_place or os.path.isabs(program)))
        if not is_visible or "$$" in program or is_url(program):
            return []
        path = os.path.join(job.string(attr.IWD, now, ""), program)
        if not self._exists(path):
            return [missing_file(path, may_appear=starts_late or _is_delayed(job))]
        found = program_problems(path, in_place or not is_sent, runs_here)
        if not (found or os.access(path, os.X_OK) or self._is_everywhere(job, sandboxed=True)):
            text = f"{path} is not executable, so it would be held on a machine that shares its files."
            return [Finding("not_executable", text, fix=f"chmod +x {path}")]
        return found

    def _is_everywhere(self, job: ClassAd, sandboxed: bool) -> bool:
        """Whether the job would run in a sandbox, or else in place, on every slot that could take it."""
        if not needs_machine(job):
            return not sandboxed
        now = self.context.now
        others = [slot for slot in self.slots if uses_transfer(job, slot, now) != sandboxed]
        return not others or (len(others) < len(self.slots) and not could_run(job, others, now))

    def _missing_files(self, job: ClassAd, starts_late: bool) -> Iterator[Finding]:
        """Findings for inputs and folders that do not exist.

        A job on a shared file system needs no inputs sent. The schedd makes a log's folder, and most
        folders for the output of a job in a sandbox.
        """
        now, iwd = self.context.now, job.string(attr.IWD, self.context.now, "")

        def missing(*names: str) -> list[str]:
            paths = (os.path.join(iwd, name) for name in names if "$$" not in name and not is_url(name))
            return [path for path in paths if not self._exists(path)]

        inputs = missing(sent_path(job, "In", now))
        sent = missing(*(source.path for source in listed_inputs(job, now)))
        if sent and self._is_everywhere(job, sandboxed=True):
            inputs += sent
        log, *streams = (os.path.dirname(job.string(name, now, "")) for name in (attr.USER_LOG, "Out", "Err"))
        folders = [folder for folder in missing(log) if not _can_be_made(folder)]
        destinations = output_destinations_of(job, now)
        places = filter(None, map(destinations.place, destinations.streams))
        delivered = (os.path.dirname(place.named) for place in places)
        unmade = [f for f in missing(*delivered) if not (destinations.may_make(f) and _can_be_made(f))]
        if (written := missing(*streams)) and self._is_everywhere(job, sandboxed=False):
            folders += written
        elif unmade and (written or self._is_everywhere(job, sandboxed=True)):
            folders += unmade
        if starts_late:
            yield from (missing_file(path, may_appear=True) for path in folders)
            return
        self._missing.update(inputs, folders)
        for path in inputs:
            text = f"Its input {path} does not exist, so it would be held."
            yield Finding("missing_input", text, fix="Create it, or correct its name.", fatal=True)
        for path in folders:
            text = f"There is no folder {path} for its output or log, so it would be held."
            yield Finding("missing_folder", text, fix=f"mkdir -p {path}", fatal=True)


def check_description(path: str, checker: Checker) -> Report:
    """Check a submit file. Raises UserError if condor_submit would refuse it."""
    cluster, procs, warnings, *_ = expand(Description.read(path), checker.context, 1)
    jobs, now = checker.admit(cluster, procs, warnings), checker.context.now
    for job in jobs:
        checker.add_job(job, job[attr.PROC_ID])
    checker.add(shared_outputs(jobs, now))
    checker.add_warnings(warnings)
    return checker.report(path, "job", len(jobs), _outlook(jobs, checker.slots, now))


def sampled_advice(
    sample: Sequence[tuple[ClassAd, object]], now: float, noun: str, run: PastRun | None = None
) -> list[Finding]:
    """The advice on shared files for jobs and their subjects. What holds for all of them names none."""
    subjects: dict[Finding, dict[object, None]] = {}
    advice = shared_file_findings([job for job, _ in sample], now, run)
    for (_, subject), findings in zip(sample, advice, strict=True):
        for finding in findings:
            subjects.setdefault(finding, {})[subject] = None
    total = len({subject for _, subject in sample})
    return [_with_subjects(finding, list(who), noun, total) for finding, who in subjects.items()]


def _can_be_made(folder: str) -> bool:
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder) or "."
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def _is_delayed(job: ClassAd) -> bool:
    return job.get(attr.JOB_STATUS) == Status.HELD or any(name in job for name in _DELAYS)


def _soften_for_startd_cron(finding: Finding) -> Finding:
    if not (finding.fatal and finding.kind in _ABOUT_ATTRIBUTES):
        return finding
    caveat = "A STARTD_CRON program may change that once the pool runs."
    return finding._replace(details=[*finding.details, caveat], fatal=False)


def _with_subjects(finding: Finding, subjects: list[object], noun: str, total: int) -> Finding:
    if None in subjects or len(subjects) == total:
        return finding
    return finding._replace(
        text=f"{noun.title()}{'s' * (len(subjects) > 1)} {listed(subjects)}: {finding.text}"
    )


def limit_per_kind(findings: list[Finding]) -> list[Finding]:
    """Keep a few findings of each kind, since a parameter sweep can give one for every job."""
    kinds: dict[str, list[Finding]] = {}
    for finding in findings:
        kinds.setdefault(finding.kind, []).append(finding)
    shown = [finding for same in kinds.values() for finding in same[:MAX_FINDINGS_PER_KIND]]
    hidden = len(findings) - len(shown)
    return shown + [Finding("more", f"And {hidden:,} more like those.")] * bool(hidden)


def _outlook(jobs: list[ClassAd], slots: Sequence[ClassAd], now: float) -> str:
    if not (jobs and slots and needs_machine(jobs[0])):
        return "can be submitted"
    with suppress(TooCostly):
        feasibility = Feasibility(jobs[0], slots, now)
        if fitting := machines_of(filter(feasibility.fits, feasibility.slots)):
            first, total = (
                "it" if len(jobs) == 1 else "the first",
                counted(len(machines_of(slots)), "machine"),
            )
            return f"can run, and {first} fits {len(fitting):,} of {total} at present"
    return "can run, but not at present"
