"""The four simulated daemons: the actions that each carries out, and what it keeps on disk."""

from collections import deque
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from signal import SIGCONT, SIGSTOP

from roost.config import Config
from roost.config.settings import pool
from roost.config.settings.schedd import MAX_HISTORY_JOBS
from roost.daemons.collector.core import Collector
from roost.daemons.collector.known_nodes import SaveNode
from roost.daemons.collector.pool_clock import SaveOffset
from roost.daemons.negotiator.core import Negotiator
from roost.daemons.negotiator.usage_store import SaveUsage
from roost.daemons.schedd.core import Schedd
from roost.daemons.schedd.effects import JobsMade, LocalReport, MakeJobs, SignalLocal, SpawnLocal
from roost.daemons.schedd.settings import ScheddSettings
from roost.daemons.schedd.storage.records import Commit
from roost.daemons.schedd.storage.store import QueueStore
from roost.daemons.startd.core import Startd
from roost.daemons.startd.effects import (
    DeleteResult,
    Execute,
    MachineFacts,
    Pause,
    RunKey,
    RunReport,
    RunReported,
    SaveResult,
    Stop,
)
from roost.jobs.containers import ALL_FEATURES
from roost.jobs.submit.recipe import make_jobs
from roost.matching.negotiation.fair_share.accountant import UsageRecord
from roost.protocol.addresses import COLLECTOR, NEGOTIATOR, Address, Role, address
from roost.protocol.core import Action, Connected, Core, Event, Now
from roost.protocol.messages.claims import RunCheckpointed, RunEnded, RunNotice, RunOutput
from roost.protocol.messages.common import JobId, RunId
from roost.transfer.urls.schemes import BUILT_IN, PELICAN_SCHEMES

from ..environment import Environment
from .disk import Disk
from .job_process import SimulatedProcess
from .shell import SimulatedShell

_URL_ATTRIBUTES = {
    "HasFileTransferPluginMethods": ",".join((*BUILT_IN, *PELICAN_SCHEMES)),
    "HasJobTransferPlugins": True,
}
"""A simulated node moves no files, so it claims every scheme that a real one may have installed."""


class CollectorHost(SimulatedShell):
    core: Collector

    def __init__(self, environment: Environment, config: Config) -> None:
        super().__init__(environment, COLLECTOR, config)

    def load(self) -> Collector:
        return Collector(self.config, self.offset_s)

    def perform(self, action: Action) -> None:
        if not isinstance(action, SaveNode):  # No decision reads the nodes that are down.
            assert isinstance(action, SaveOffset)
            self.set_clock(action.offset_s)


class NegotiatorHost(SimulatedShell):
    core: Negotiator

    def __init__(self, environment: Environment, config: Config, tick_s: float) -> None:
        super().__init__(environment, NEGOTIATOR, config)
        self._tick_s = tick_s
        self._usage: dict[str, UsageRecord] = {}

    def load(self) -> Negotiator:
        return Negotiator(self.config, deepcopy(self._usage), f"c{self.incarnation}", self._tick_s)

    def perform(self, action: Action) -> None:
        assert isinstance(action, SaveUsage)
        self._usage = action.usage_records


class ScheddHost(SimulatedShell):
    core: Schedd

    def __init__(self, environment: Environment, config: Config, spawn: "Spawn") -> None:
        super().__init__(environment, address(Role.SCHEDD, config[pool.SCHEDD_NAME]), config)
        self.store = QueueStore(":memory:", config[MAX_HISTORY_JOBS])
        self.disk = Disk(self)
        self.processes: dict[RunId, SimulatedProcess] = {}
        self.may_crash = True
        """If False, commits that only change queued jobs are skipped, since no restart will read them."""
        self.jobs_per_slice = ScheddSettings.jobs_per_slice
        self.commit_delay_s = 0.0
        """A virtual commit costs nothing, so only fault runs have a reason to postpone one."""
        self.keeps_reports = True
        self._spawn = spawn

    def load(self) -> Schedd:
        settings = ScheddSettings(self.config)
        settings.jobs_per_slice, settings.commit_delay_s = self.jobs_per_slice, self.commit_delay_s
        settings.keeps_reports = self.keeps_reports
        return Schedd(
            settings,
            self.store.load(),
            self.store,
            Now(self.time, self.steady, self.offset_s),
        )

    def perform(self, action: Action) -> None:
        if isinstance(action, Commit):
            if self.may_crash or action.clusters or action.departures:
                self.store.commit(action)
            self.environment.observer.on_commit(action)
        elif isinstance(action, MakeJobs):
            recipe = self.store.recipe(JobId(action.cluster, action.first_proc))
            made = JobsMade(action.cluster, *make_jobs(*recipe, action.first_proc, action.count))
            self.later(self.environment.latency(), partial(self.post, made))
        elif isinstance(action, SpawnLocal):
            self.processes[action.run] = self._spawn(self, action, self._report)
        elif not isinstance(action, SignalLocal):
            self.disk.perform(action)
        elif process := self.processes.get(action.run):
            if action.signal in (SIGSTOP, SIGCONT):
                process.pause(action.signal == SIGSTOP)
            else:
                process.stop(action.signal, keep_state=False)

    def clean_up(self) -> None:
        self.disk.crash()
        while self.processes:
            self.processes.popitem()[1].kill()

    def _report(self, message: RunReport) -> None:
        assert not isinstance(message, RunOutput | RunCheckpointed | RunNotice)
        if isinstance(message, RunEnded):
            del self.processes[message.run]
        self.post(LocalReport(message))


Spawn = Callable[[ScheddHost, SpawnLocal, Callable[[RunReport], None]], SimulatedProcess]


class StartdHost(SimulatedShell):
    core: Startd

    def __init__(self, environment: Environment, config: Config) -> None:
        super().__init__(environment, address(Role.NODE, config[pool.FULL_HOSTNAME]), config)
        self.processes: dict[RunKey, SimulatedProcess] = {}
        self.results: dict[RunKey, RunEnded] = {}
        """The results of runs that are saved on the node's disk."""
        self._facts = MachineFacts(hardware=ALL_FEATURES, url_attributes=_URL_ATTRIBUTES)
        self._known_schedds: dict[Address, None] = {}
        self._unwritten: deque[tuple[RunKey, RunEnded | None]] = deque()

    def load(self) -> Core:
        kept = [(key.schedd, result) for key, result in self.results.items()]
        return Startd(self.config, self._facts, kept=kept, schedds=list(self._known_schedds))

    def post(self, event: Event) -> None:
        super().post(event)
        if type(event) is Connected and event.peer != COLLECTOR:
            self.later(self.environment.latency(), partial(self._known_schedds.setdefault, event.peer))

    def perform(self, action: Action) -> None:
        match action:
            case Execute(key, job, slot, inputs):
                report = partial(self._report, key.schedd)
                self.processes[key] = SimulatedProcess(self, key.run, job, slot, inputs, report)
            case DeleteResult(key):
                self.processes.pop(key, None)
                if key in self.results or self._unwritten:
                    self._write(key, None)
            case Stop(key, signal, keep_state):
                self.processes[key].stop(signal, keep_state)
            case Pause(key, paused):
                self.processes[key].pause(paused)
            case SaveResult(schedd, result):
                self._write(RunKey(schedd, result.run), result)
            case _:
                super().perform(action)

    def clean_up(self) -> None:
        """Kill the jobs, as the master does when a startd exits."""
        self._unwritten.clear()
        while self.processes:
            self.processes.popitem()[1].kill()

    def _report(self, schedd: Address, message: RunReport) -> None:
        self.post(RunReported(schedd, message))

    def _write(self, key: RunKey, result: RunEnded | None) -> None:
        self._unwritten.append((key, result))
        self.later(self.environment.latency(), self._sync_one)

    def _sync_one(self) -> None:
        key, result = self._unwritten.popleft()
        if result:
            self.results[key] = result
        else:
            self.results.pop(key, None)
