"""The API as blocking calls. The asyncio one runs these same methods in threads."""

import os
import threading
import warnings
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self

from roost.base.errors import UserError
from roost.config import Config, load
from roost.config.loading import CONFIG_FILE
from roost.config.settings.pool import LOCAL_DIR
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.jobs.submit import Context, Submission, expand
from roost.jobs.submit.ignored import ignored_attributes
from roost.protocol.messages.common import JobId
from roost.protocol.messages.grow import SourceState
from roost.protocol.messages.requests import Acted, JobAction, Selection

from ..admin import clock
from ..explain.summary import describe_jobs
from ..jobs import submission
from ..jobs.ids import constraint
from ..pool import Pool, Refused
from .descriptions import (
    AnyPath,
    Item,
    Settings,
    Submittable,
    command_texts,
    configuration_text,
    description_of,
    rows_of,
)
from .results import Ad, Cluster, Job, JobName, Jobs, Where, projection_of, select
from .waiting import EventStream, Wait

if TYPE_CHECKING:
    from roost.protocol.messages.usage import Dimension

    from ..admin.personal_pool import PersonalPool
    from ..reports.usage import UsageReport

MAX_CALLS_AT_ONCE = 8


class Client:
    """A client of a running pool. Threads may share one. Every failure raises a `UserError` with advice.

    `pool` is its DIR or its condor_config; the default is the one that CONDOR_CONFIG selects. `schedd` names
    a schedd other than the pool's own. Nothing is read or connected to until it is needed.
    """

    def __init__(self, pool: AnyPath | None = None, *, schedd: str | None = None) -> None:
        self._location = None if pool is None else os.path.abspath(pool)
        self._schedd = schedd
        self._idle: dict[int, list[Pool]] = {}  # By pid, since a forked child must not use its parent's.
        self._call_slots = threading.Semaphore(MAX_CALLS_AT_ONCE)
        weakref.finalize(self, _close_idle, self._idle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. The pool keeps running."""
        _close_idle(self._idle)

    @cached_property
    def config(self) -> Config:
        """The pool's configuration, as it was on first use."""
        path = self._location
        if path and not os.path.isfile(path) and os.path.basename(path) != CONFIG_FILE:
            path = os.path.join(path, CONFIG_FILE)
        return load(path, "SUBMIT")

    @contextmanager
    def borrow(self) -> Iterator[Pool]:
        """Lend this thread a `Pool`, the low-level client with a method for each daemon request."""
        with self._call_slots:
            idle = self._idle.setdefault(os.getpid(), [])
            try:
                pool = idle.pop()
            except IndexError:
                pool = Pool(self.config, self._schedd)
            try:
                yield pool
            finally:
                if self._idle.get(os.getpid()) is idle:
                    idle.append(pool)
                else:
                    pool.close()

    def submit(
        self,
        description: Submittable,
        *,
        count: int | None = None,
        items: Iterable[Item] | None = None,
        folder: AnyPath | None = None,
        spool: bool = False,
    ) -> Cluster:
        """Queue a dict of submit commands, the text of a submit file, or a file: all of its jobs or none.

        `count` and `items` take the place of a queue statement: `count` jobs for each item, which is a dict
        of macros or the value of $(Item). Relative paths start from `folder`, by default the working one.
        With `spool` the inputs are sent along, and `retrieve` fetches the outputs.
        """
        base_folder = None if folder is None else os.fspath(folder)
        source = description_of(description, base_folder)
        rows = rows_of(items)
        if count is None and isinstance(description, Mapping):
            count = 1

        def make_jobs(context: Context, cluster: int) -> Submission:
            return expand(source, context, cluster, count=count, items=rows)

        with self.borrow() as pool:
            made = submission.submit(pool, make_jobs, folder=base_folder, spool=spool)
            if spool:
                submission.send_inputs(pool, made)
        return Cluster(made.cluster.get(attr.CLUSTER_ID, 0), made.size, tuple(made.warnings))

    def submit_dag(
        self, path: AnyPath, /, *, folder: AnyPath | None = None, **options: bool | int | str
    ) -> Cluster:
        """Queue the job that runs a DAG. The options are condor_submit_dag's, as in force=True, maxjobs=4."""
        from roost.jobs.dag.options import DagOptions
        from roost.jobs.dag.submit_file import prepare

        from ..jobs.dags import submit_prepared

        base_folder = os.fspath(folder or "")
        prepared = prepare([os.fspath(path)], DagOptions.of(options), self.config, base_folder)
        with self.borrow() as pool:
            return Cluster(submit_prepared(pool, prepared, base_folder), 1, tuple(prepared.warnings))

    def rerun(self, cluster: JobName, commands: Mapping[str, object] | None = None) -> Cluster:
        """Queue again the jobs that failed or were removed, optionally with changed submit commands.

        Each new job's RerunOf is the id of the first job that it repeats. The result may be empty.
        """
        from ..jobs.rerun import rerun

        with self.borrow() as pool:
            done = rerun(pool, select(cluster).ids[0], command_texts(commands or {}))
        return Cluster(done.cluster, len(done.sources), tuple(done.warnings))

    def query(
        self,
        jobs: Jobs | None = None,
        *,
        where: Where | None = None,
        attributes: Iterable[str] | None = None,
        limit: int | None = None,
    ) -> list[Job]:
        """Queued jobs in order of id. Naming the `attributes` that are needed makes a long list quicker."""
        with self.borrow() as pool:
            return [
                Job(ad, pool.now) for ad in pool.jobs(select(jobs, where), projection_of(attributes), limit)
            ]

    def history(
        self,
        jobs: Jobs | None = None,
        *,
        where: Where | None = None,
        attributes: Iterable[str] | None = None,
        limit: int | None = None,
    ) -> list[Job]:
        """Jobs that have left the queue, latest first."""
        with self.borrow() as pool:
            return [
                Job(ad, pool.now)
                for ad in pool.history(select(jobs, where), projection_of(attributes), limit)
            ]

    def slots(self, *, where: Where | None = None, attributes: Iterable[str] | None = None) -> list[Ad]:
        """The slots of the pool's nodes, as condor_status lists them."""
        with self.borrow() as pool:
            ads = pool.ads("Machine", constraint(where), projection_of(attributes, ["Name"]))
            return [Ad(ad, pool.now) for ad in ads]

    def why(self, jobs: Jobs | None = None) -> str:
        """These jobs, or all, in a few lines that say why they wait or why they failed."""
        with self.borrow() as pool:
            return "\n".join(describe_jobs(pool, select(jobs)))

    def report(
        self,
        clusters: Jobs | None = None,
        *,
        by: "Dimension | None" = None,
        users: Iterable[str] = (),
        since: clock.Moment | None = None,
        history: AnyPath | None = None,
    ) -> "UsageReport":
        """What ended jobs used, as `roost report` tells it. `history` is a `condor_history -long` file."""
        from ..reports.sources import FileSource, PoolSource
        from ..reports.usage import make_report

        ids, names = select(clusters).ids, [users] if isinstance(users, str) else list(users)
        if history is not None:
            return make_report(FileSource([os.fspath(history)]), ids, by, names, since)
        with self.borrow() as pool:
            return make_report(PoolSource(pool), ids, by, names, since)

    def act(
        self, action: JobAction, jobs: Jobs | None = None, *, where: Where | None = None, reason: str = ""
    ) -> list[JobId]:
        """Do to jobs what condor_rm, condor_hold and the like do. Returns the ids of those that changed.

        `action` is "remove", "force_remove", "hold", "release", "suspend", "continue", "vacate" or
        "vacate_fast". Name `jobs`, or give `where`: where="true" is all of the caller's.
        """
        with self.borrow() as pool:
            return _changed(pool.act(action, _required_selection(jobs, where), reason))

    def remove(
        self, jobs: Jobs | None = None, *, where: Where | None = None, reason: str = ""
    ) -> list[JobId]:
        """Short for act("remove", ...)."""
        return self.act("remove", jobs, where=where, reason=reason)

    def hold(self, jobs: Jobs | None = None, *, where: Where | None = None, reason: str = "") -> list[JobId]:
        """Short for act("hold", ...)."""
        return self.act("hold", jobs, where=where, reason=reason)

    def release(
        self, jobs: Jobs | None = None, *, where: Where | None = None, reason: str = ""
    ) -> list[JobId]:
        """Short for act("release", ...)."""
        return self.act("release", jobs, where=where, reason=reason)

    def edit(
        self, jobs: Jobs | None, values: Mapping[str, object], *, where: Where | None = None
    ) -> list[JobId]:
        """Set attributes of queued jobs. A str is a string: an expression comes from `classads.parse`."""
        for warning in ignored_attributes(values):
            warnings.warn(warning, stacklevel=2)
        with self.borrow() as pool:
            return _changed(pool.edit(_required_selection(jobs, where), values))

    def retrieve(self, jobs: Jobs | None = None, *, where: Where | None = None) -> list[JobId]:
        """Fetch the outputs of jobs that were submitted with `spool`, to where their descriptions said."""
        from ..jobs.spool import fetch_outputs, only_spooled

        with self.borrow() as pool:
            spooled = [Job(ad, pool.now) for ad in pool.jobs(only_spooled(_required_selection(jobs, where)))]
            for job in spooled:
                fetch_outputs(pool, job.ad)
        return [job.id for job in spooled]

    def wait(
        self,
        jobs: Jobs | None = None,
        *,
        until: Status | Collection[Status] = (),
        timeout: float | None = None,
        allow_holds: bool = False,
        attributes: Iterable[str] | None = None,
    ) -> list[Job]:
        """Wait until each job has ended, or has had a status in `until`. Gives them as they then are, by id.

        With no `jobs`, that is all that are queued now or meanwhile. A held job raises `JobHeld` unless
        `allow_holds` is set. After `timeout` seconds, `WaitTimeout` says why the rest wait.
        """
        return Wait(self.borrow, jobs, until, timeout, allow_holds, attributes).run()

    def events(
        self, jobs: Jobs | None = None, *, where: Where | None = None, timeout: float | None = None
    ) -> EventStream:
        """The events of jobs from now on: `with pool.events() as events: for event in events: ...`.

        It raises `WaitTimeout` after `timeout` seconds with no event, and `EventsMissed` if the schedd
        restarted. It can be read on after either.
        """
        return EventStream(self.borrow, select(jobs, where), timeout).open()

    def now(self) -> datetime:
        """The time by the pool's clock, in the pool's zone."""
        with self.borrow() as pool:
            return clock.local_time(pool.clock())

    def set_clock(self, to: clock.Moment | None) -> datetime:
        """Go to a datetime, seconds since 1970, or a text such as "monday 9:00". None is the real time."""
        with self.borrow() as pool:
            return clock.local_time(pool.set_clock() if to is None else clock.set_clock(pool, to))

    def advance_clock(self, by: clock.Span) -> datetime:
        """Go forward by a timedelta, seconds, or a text such as "2h". Returns once every daemon follows."""
        with self.borrow() as pool:
            return clock.local_time(clock.advance_clock(pool, by))

    def add_node(self, host: str, settings: Settings = "") -> None:
        """Add a node on this machine, and wait until it can take jobs."""
        self._master().add_node(host, configuration_text(settings))

    def stop_node(self, host: str) -> None:
        """Shut a node down in good order: its jobs are evicted, and go back to the queue."""
        self._master().stop_node(host)

    def kill_node(self, host: str) -> None:
        """Simulate a power cut: the node and its jobs die, and no daemon is told."""
        self._master().kill_node(host)

    def start_node(self, host: str) -> None:
        """Bring back a node that was stopped or killed."""
        self._master().start_node(host)

    def restart(self, daemon: str) -> None:
        """Restart the "schedd", "collector" or "negotiator" of this machine, and wait until it answers."""
        master = self._master()
        master.restart(master.select(daemon))

    def grow(
        self,
        engine: str,
        options: Sequence[str] = (),
        *,
        name: str | None = None,
        max_nodes: int | None = None,
        cpus: int | None = None,
        memory: str | int | None = None,
        gpus: int | None = None,
        walltime: clock.Span | None = None,
        idle: clock.Span | None = None,
        hosts: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        python: AnyPath | None = None,
        shared_files: bool | None = None,
        node_config: AnyPath | None = None,
    ) -> SourceState:
        """Borrow nodes while jobs wait, as `roost grow` does. `options` go to the engine's submit command."""
        from roost.config.settings import grow

        from ..admin import growing

        settings: growing.SourceSettings = {
            grow.ENGINE: name and engine,
            grow.MAX_NODES: max_nodes,
            grow.CPUS: cpus,
            grow.MEMORY: memory,
            grow.GPUS: gpus,
            grow.WALLTIME: walltime,
            grow.IDLE: idle,
            grow.OPTIONS: growing.as_words(options),
            grow.HOSTS: (hosts if isinstance(hosts, str) else " ".join(hosts)) or None,
            grow.ENVIRONMENT: growing.as_words([f"{key}={value}" for key, value in (env or {}).items()]),
            grow.PYTHON: python,
            grow.SHARED_FILES: shared_files,
            grow.NODE_CONFIG: node_config and os.path.abspath(node_config),
        }
        return growing.start_source(self._master(), name or engine, settings)

    def sources(self) -> list[SourceState]:
        """The sources of borrowed nodes, each with its allocations, as `roost grow list` shows them."""
        from ..admin.growing import list_sources

        return list_sources(self._master())

    def stop_growing(self, *names: str) -> list[str]:
        """Stop these sources, or all, and wait until their allocations have ended. Returns their names."""
        from ..admin.growing import stop_sources

        return stop_sources(self._master(), names)

    def _master(self) -> "PersonalPool":
        from ..admin.personal_pool import PersonalPool

        return PersonalPool(self.config[LOCAL_DIR])


def _close_idle(idle: dict[int, list[Pool]]) -> None:
    for pool in idle.pop(os.getpid(), ()):
        pool.close()


def _required_selection(jobs: Jobs | None, where: Where | None) -> Selection:
    if jobs is None and not where:
        raise UserError("No jobs were named.", hint='Give jobs or `where`. For all of them: where="true".')
    return select(jobs, where)


def _changed(acted: Acted) -> list[JobId]:
    """The jobs that changed. Other users' jobs are skipped, but selecting only those raises `Refused`."""
    denied = [job for job, obstacle in acted.unchanged if obstacle == "denied"]
    if denied and len(denied) == len(acted.unchanged) and not acted.changed:
        raise Refused(f"Job {denied[0]} is not yours.")
    return acted.changed
