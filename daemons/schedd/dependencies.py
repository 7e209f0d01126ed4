"""Jobs that wait for others to end. A job may depend only on earlier ones, so there are no cycles.

While a queued job names a cluster, the outcomes of that cluster's jobs are stored apart from the history,
which may drop them at any time.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from ...classads import spent
from ...jobs.dependencies import Dependency, parse_dependencies
from ...jobs.status import Status
from ...jobs.transfer import succeeded
from ...protocol.message import JobId
from .history import History
from .job import Job
from .queue import JobQueue

MAX_TRACKING_UNITS = 1_000_000
"""Past this, dependencies that are expressions are read only when their jobs are reviewed."""


class NeverMet(ValueError):
    """A dependency cannot be met, now or later."""


@dataclass(slots=True)
class _Target:
    """What is known of one cluster that jobs depend on."""

    ended: dict[int, bool]
    failed: int
    waiting: dict[int | None, dict[Job, None]] = field(default_factory=dict)
    """By the proc that they wait for. None: all."""
    dependents: set[int] = field(default_factory=set)
    """The queued clusters in which some job names it."""
    is_stored: bool = False


def has_succeeded(job: Job, now: float) -> bool:
    if job.status is Status.REMOVED and "CompletionDate" not in job.ad:
        return False
    by_signal = job.ad.boolean("ExitBySignal", now, False)
    return succeeded(job.ad, (job.ad.integer("ExitCode", now, -1), by_signal), now)


class Dependencies:
    def __init__(self, queue: JobQueue, history: History) -> None:
        self._queue = queue
        self._history = history
        self._targets: dict[int, _Target] = {}
        self._named_by: dict[int, set[int]] = {}
        """The targets of each cluster that has any."""
        self._loose: list[int] = []
        """Targets that may have no dependents."""

    def restore(self, jobs: Iterable[Job], stored: list[int], now: float) -> None:
        self.track(jobs, now)
        self._queue.pending.unawaited += [number for number in stored if number not in self._targets]

    def track(self, jobs: Iterable[Job], now: float) -> None:
        """Keep the outcomes that new or edited jobs name, even while those are held or dormant."""
        limit = spent() + MAX_TRACKING_UNITS
        named = {
            (job.id.cluster, _depends_on(job, now) if spent() < limit else job.text("DependsOn"))
            for job in jobs
            if job.ad.lookup("dependson")
        }
        for dependent, text in sorted(named):
            with suppress(ValueError):  # `unmet` has the job held for it.
                for dependency in parse_dependencies(text):
                    self._kept_for(dependent, dependency.cluster, now)

    def check(self, job: JobId, text: str, now: float) -> None:
        """Raise ValueError unless `text` names only jobs that exist and come before `job`."""
        for dependency in parse_dependencies(text):
            _require_earlier(job, dependency)
            if dependency.cluster != job.cluster:
                self._ended(dependency, self._target(dependency.cluster, now))

    def unmet(self, job: Job, now: float) -> list[Dependency]:
        """What the job still waits for, with a review when that may change. Raises ValueError."""
        unmet = []
        for dependency in parse_dependencies(_depends_on(job, now)):
            _require_earlier(job.id, dependency)
            target = self._kept_for(job.id.cluster, dependency.cluster, now)
            if not self._is_met(dependency, target):
                target.waiting.setdefault(dependency.proc, {})[job] = None
                unmet.append(dependency)
        return unmet

    def on_ended(self, job: Job, went_well: bool) -> None:
        if (target := self._targets.get(job.id.cluster)) is None or job.id.proc in target.ended:
            return
        target.ended[job.id.proc] = went_well
        target.failed += not went_well
        if target.is_stored:
            self._queue.pending.outcomes.append((job.id, went_well))
        self._queue.review(target.waiting.pop(job.id.proc, ()))
        if (target.failed == 1 and not went_well) or not self._is_pending(job.id.cluster, None, target):
            self._queue.review(target.waiting.pop(None, ()))

    def forget_cluster(self, cluster: int) -> None:
        if target := self._targets.get(cluster):
            while target.waiting:
                self._queue.review(target.waiting.popitem()[1])
        for number in self._named_by.pop(cluster, ()):
            self._targets[number].dependents.remove(cluster)
            self._loose.append(number)

    def trim(self) -> None:
        """Drop what no queued job names. Call before each commit."""
        while self._loose:
            number = self._loose.pop()
            if (target := self._targets.get(number)) and not target.dependents:
                del self._targets[number]
                if target.is_stored:
                    self._queue.pending.unawaited.append(number)

    def _kept_for(self, dependent: int, number: int, now: float) -> _Target:
        target = self._target(number, now)
        target.dependents.add(dependent)
        self._named_by.setdefault(dependent, set()).add(number)
        if not target.is_stored:
            target.is_stored = True
            self._queue.pending.outcomes += [
                (JobId(number, proc), well) for proc, well in target.ended.items()
            ]
        return target

    def _is_met(self, dependency: Dependency, target: _Target) -> bool:
        ended = self._ended(dependency, target)
        failed = target.failed > 0 if dependency.proc is None else target.ended.get(dependency.proc) is False
        noun = "job" if dependency.proc is not None else "a job of cluster"
        if dependency.condition == "afterok" and failed:
            raise NeverMet(
                f"{dependency} can never be met, because {noun} {dependency.target} failed or was removed"
            )
        if dependency.condition == "afternotok" and ended and not failed:
            raise NeverMet(f"{dependency} can never be met, because {dependency.target} succeeded")
        return ended

    def _ended(self, dependency: Dependency, target: _Target) -> bool:
        if self._is_pending(dependency.cluster, dependency.proc, target):
            return False
        if not (target.ended if dependency.proc is None else dependency.proc in target.ended):
            raise NeverMet(f"{dependency} names a job that is in neither the queue nor the history")
        return True

    def _is_pending(self, number: int, proc: int | None, target: _Target) -> bool:
        if (cluster := self._queue.clusters.get(number)) is None:
            return False
        if proc is None:
            return bool(cluster.dormant) or any(other not in target.ended for other in reversed(cluster.jobs))
        return proc not in target.ended and (proc in cluster.jobs or cluster.has_dormant(proc))

    def _target(self, number: int, now: float) -> _Target:
        if (target := self._targets.get(number)) is None:
            self._loose.append(number)
            ended = dict(self._history.outcomes(number))
            leaving = self._queue.pending.departures
            ended.update((gone.id.proc, gone.succeeded) for gone in leaving if gone.id.cluster == number)
            if cluster := self._queue.clusters.get(number):
                ended.update(
                    (proc, has_succeeded(job, now)) for proc, job in cluster.jobs.items() if job.has_ended
                )
            target = self._targets[number] = _Target(
                ended, sum(not went_well for went_well in ended.values())
            )
        return target


def _depends_on(job: Job, now: float) -> str:
    return job.ad.string("DependsOn", now, "")


def _require_earlier(job: JobId, dependency: Dependency) -> None:
    if (dependency.cluster, job.proc if dependency.proc is None else dependency.proc) >= job:
        raise NeverMet(f"{dependency} does not name a job that was submitted before {job}")
