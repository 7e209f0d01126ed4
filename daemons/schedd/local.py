"""Starting the jobs that run beside the schedd: the local and scheduler universes."""

from itertools import chain, islice
from operator import attrgetter

from ...classads import ClassAd, is_true
from ...jobs.status import Universe
from .effects import SpawnLocal
from .job import Job
from .records import RunRecord
from .runs import Runs
from .settings import Settings
from .throttles import Throttles
from .turn import Turn

RETRY_S = 1.0
MOST_REFUSALS = 200
"""Past this many jobs that may not start, those behind them in the same line are not asked."""
MOST_STARTS_PER_STEP = 50


class LocalJobs:
    def __init__(self, turn: Turn, settings: Settings, throttles: Throttles, runs: Runs) -> None:
        self._turn = turn
        self._settings = settings
        self._throttles = throttles
        self._runs = runs
        self._running: dict[Job, None] = {}
        self._lines: dict[tuple[str, object], dict[Job, None]] = {}
        """The ready jobs, by owner and universe, so that refused ones keep back only their own kind."""

    @property
    def has_ready(self) -> bool:
        return bool(self._lines)

    def offer(self, job: Job) -> None:
        self._lines.setdefault(_line_of(job), {})[job] = None

    def withdraw(self, job: Job) -> None:
        if self._lines and job in (line := self._lines.get(_line_of(job), {})):
            del line[job]
            if not line:
                del self._lines[_line_of(job)]

    def counts(self) -> dict[str, int]:
        self._running = {job: None for job in self._running if job.run}
        local = sum(job.ad.lookup("jobuniverse") == Universe.LOCAL for job in self._running)
        return {"TotalLocalJobsRunning": local, "TotalSchedulerJobsRunning": len(self._running) - local}

    def may_start(self, job: Job, schedd: ClassAd) -> bool:
        """Requirements that are undefined ask about a slot, which such a job does without."""
        settings, now = self._settings, self._turn.now
        is_local = job.ad.lookup("jobuniverse") == Universe.LOCAL
        rule = settings.start_local if is_local else settings.start_scheduler
        is_allowed = is_true(rule.evaluate(schedd, job.ad, now))
        return is_allowed and job.ad.boolean("Requirements", now, True, schedd)

    def start(self) -> None:
        schedd, started = ClassAd(self.counts()), 0
        heads = chain.from_iterable(islice(line, MOST_REFUSALS) for line in self._lines.values())
        for job in sorted(heads, key=attrgetter("id")):
            if started == MOST_STARTS_PER_STEP:
                return
            if self._throttles.room(job.queue_name, on_machine=False) and self.may_start(job, schedd):
                self.withdraw(job)
                job.last_attempt += 1
                run = self._runs.add(job, RunRecord(None), None)
                run.sent = True
                self._runs.begin(run, {}, self._turn.now)
                self._running[job] = None
                self._turn.do(SpawnLocal(run.id, run.ad()))
                schedd, started = ClassAd(self.counts()), started + 1


def _line_of(job: Job) -> tuple[str, object]:
    return job.cluster.owner, job.ad.lookup("jobuniverse")
