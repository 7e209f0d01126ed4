"""Jobs that wait for others to end. A job may depend only on earlier ones, so there are no cycles.

While a queued job names a cluster, the outcomes of that cluster's jobs are stored apart from the history,
which may drop them at any time. Jobs with the same DependsOn share one list, which is parsed once. A
target's end updates only the entries that name it, and the jobs are reconciled once their list is decided.
"""

import math
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from roost.classads import spent
from roost.jobs import attributes as attr
from roost.jobs.dependencies import Dependency, parse_dependencies
from roost.jobs.file_transfer import succeeded
from roost.jobs.status import Status
from roost.protocol.messages.common import JobId

from ..queue.job import Job
from ..queue.job_queue import JobQueue
from ..storage.history import History

MAX_TRACKING_UNITS = 1_000_000
"""Past this cost, dependencies that are expressions are read only when their jobs are reconciled."""


class NeverMet(ValueError):
    """A dependency cannot be met, now or later."""


@dataclass(slots=True, eq=False)
class _DependencyList:
    """One value of DependsOn, and how far it is met."""

    text: str
    syntax_error: str = ""
    latest: Dependency | None = None
    """The entry that names the highest id."""
    unmet: OrderedDict[Dependency, None] = field(default_factory=OrderedDict)
    never_met: list[Dependency] = field(default_factory=list)
    targets: set[int] = field(default_factory=set)
    dependents: set[int] = field(default_factory=set)
    """The queued clusters in which some job has this list."""
    waiting: dict[Job, None] = field(default_factory=dict)


@dataclass(slots=True)
class _Target:
    """What is known of one cluster that jobs depend on."""

    ended: dict[int, bool]
    failed: int
    watchers: dict[int | None, dict[tuple[_DependencyList, Dependency], None]] = field(default_factory=dict)
    """The unmet entries, by the proc that they name. None: all."""
    lists: int = 0
    """How many lists name this cluster."""
    first_pending: int = 0
    """No job below this proc is still to end."""
    is_stored: bool = False


def has_succeeded(job: Job, now: float) -> bool:
    if job.status is Status.REMOVED and "CompletionDate" not in job.ad:
        return False
    by_signal = job.ad.boolean(attr.EXIT_BY_SIGNAL, now, False)
    return succeeded(job.ad, (job.ad.integer(attr.EXIT_CODE, now, -1), by_signal), now)


class Dependencies:
    """Tracks which entries of each job's DependsOn are met."""

    def __init__(self, queue: JobQueue, history: History) -> None:
        self._queue = queue
        self._history = history
        self._targets: dict[int, _Target] = {}
        self._lists: dict[str, _DependencyList] = {}
        self._lists_of: dict[int, list[_DependencyList]] = {}
        """The lists, by the cluster whose jobs have them."""
        self._maybe_unused: list[int] = []
        """Targets that `trim` drops if no list names them."""
        self._checked: tuple[int, str] | None = None
        """The cluster and text that last passed `check` in this step."""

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
            self._list_for(dependent, text, now)

    def check(self, job: JobId, text: str, now: float) -> None:
        """Raise ValueError unless `text` names only jobs that exist and come before `job`.

        Call it for a cluster's jobs in order: what comes before one comes before the next.
        """
        if self._checked == (job.cluster, text):
            return
        for dependency in parse_dependencies(text):
            _require_earlier(job, dependency)
            if dependency.cluster != job.cluster:
                self._ended(dependency, self._target(dependency.cluster, now))
        self._checked = job.cluster, text

    def unmet(self, job: Job, now: float, limit: int) -> list[Dependency]:
        """Return the first unmet dependencies, and have the job reconciled once its list is decided.

        Raises ValueError if the list is invalid or can never be met.
        """
        entries = self._list_for(job.id.cluster, _depends_on(job, now), now)
        if entries.syntax_error:
            raise ValueError(entries.syntax_error)
        if entries.latest:
            _require_earlier(job.id, entries.latest)
        while entries.never_met:
            # This raises again, unless it named a cluster that has been submitted since.
            self._evaluate(entries, entries.never_met[0])
            del entries.never_met[0]
        if entries.unmet:
            entries.waiting[job] = None
        return list(islice(entries.unmet, limit))

    def on_ended(self, job: Job, job_succeeded: bool) -> None:
        if (target := self._targets.get(job.id.cluster)) is None or job.id.proc in target.ended:
            return
        target.ended[job.id.proc] = job_succeeded
        target.failed += not job_succeeded
        if target.is_stored:
            self._queue.pending.outcomes.append((job.id, job_succeeded))
        self._update(target.watchers.pop(job.id.proc, ()))
        if (target.failed == 1 and not job_succeeded) or not self._is_pending(job.id.cluster, None, target):
            self._update(target.watchers.pop(None, ()))

    def forget_cluster(self, cluster: int) -> None:
        if target := self._targets.get(cluster):
            for proc in list(target.watchers):
                self._update(target.watchers.pop(proc))
        for entries in self._lists_of.pop(cluster, ()):
            entries.dependents.remove(cluster)
            if not entries.dependents:
                self._drop(entries)

    def trim(self) -> None:
        """Drop what no queued job names. Call before each commit."""
        self._checked = None
        while self._maybe_unused:
            number = self._maybe_unused.pop()
            if (target := self._targets.get(number)) and not target.lists:
                del self._targets[number]
                if target.is_stored:
                    self._queue.pending.unawaited.append(number)

    def _list_for(self, dependent: int, text: str, now: float) -> _DependencyList:
        if (entries := self._lists.get(text)) is None:
            entries = self._lists[text] = self._parse(text, now)
        if dependent not in entries.dependents:
            entries.dependents.add(dependent)
            self._lists_of.setdefault(dependent, []).append(entries)
        return entries

    def _parse(self, text: str, now: float) -> _DependencyList:
        try:
            dependencies = parse_dependencies(text)
        except ValueError as error:
            return _DependencyList(text, str(error))
        entries = _DependencyList(text, latest=max(dependencies, key=_last_id, default=None))
        entries.targets = {dependency.cluster for dependency in dependencies}
        for number in sorted(entries.targets):
            target = self._target(number, now)
            target.lists += 1
            if not target.is_stored:
                target.is_stored = True
                self._queue.pending.outcomes += [
                    (JobId(number, proc), job_succeeded) for proc, job_succeeded in target.ended.items()
                ]
        self._update((entries, dependency) for dependency in dependencies)
        return entries

    def _drop(self, entries: _DependencyList) -> None:
        del self._lists[entries.text]
        for dependency in entries.unmet:
            del self._targets[dependency.cluster].watchers[dependency.proc][entries, dependency]
        for number in sorted(entries.targets):
            self._targets[number].lists -= 1
            self._maybe_unused.append(number)

    def _update(self, watchers: Iterable[tuple[_DependencyList, Dependency]]) -> None:
        for entries, dependency in watchers:
            try:
                self._evaluate(entries, dependency)
            except NeverMet:
                entries.unmet.pop(dependency, None)
                entries.never_met.append(dependency)
            if entries.waiting and (entries.never_met or not entries.unmet):
                self._queue.reconcile(entries.waiting)
                entries.waiting = {}

    def _evaluate(self, entries: _DependencyList, dependency: Dependency) -> None:
        """Watch the dependency's target if it is not yet met. Raises NeverMet."""
        target = self._targets[dependency.cluster]
        if self._is_met(dependency, target):
            entries.unmet.pop(dependency, None)
        else:
            entries.unmet[dependency] = None
            target.watchers.setdefault(dependency.proc, {})[entries, dependency] = None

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
        if proc is not None:
            return proc not in target.ended and (proc in cluster.jobs or cluster.awaits(proc))
        if cluster.has_more:
            return True
        end = cluster.factory.record.next_proc if cluster.factory else cluster.size
        while target.first_pending < end and not self._is_pending(number, target.first_pending, target):
            target.first_pending += 1
        return target.first_pending < end

    def _target(self, number: int, now: float) -> _Target:
        if (target := self._targets.get(number)) is None:
            self._maybe_unused.append(number)
            ended = dict(self._history.outcomes(number))
            leaving = self._queue.pending.departures
            ended.update((gone.id.proc, gone.succeeded) for gone in leaving if gone.id.cluster == number)
            if cluster := self._queue.clusters.get(number):
                ended.update(
                    (proc, has_succeeded(job, now)) for proc, job in cluster.jobs.items() if job.has_ended
                )
            target = self._targets[number] = _Target(
                ended, sum(not job_succeeded for job_succeeded in ended.values())
            )
        return target


def _depends_on(job: Job, now: float) -> str:
    return job.ad.string("DependsOn", now, "")


def _last_id(dependency: Dependency) -> tuple[int, float]:
    return dependency.cluster, math.inf if dependency.proc is None else dependency.proc


def _require_earlier(job: JobId, dependency: Dependency) -> None:
    if _last_id(dependency) >= job:
        raise NeverMet(f"{dependency} does not name a job that was submitted before {job}")
