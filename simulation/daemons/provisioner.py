"""A simulated provisioner, and the batch system that it borrows nodes from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec import json

from roost.config import Config
from roost.config.settings import pool
from roost.daemons.provisioner.core import Provisioner
from roost.daemons.provisioner.effects import Cancel, CommandEnded, List, Save, Submit
from roost.daemons.provisioner.engines import Listed
from roost.daemons.provisioner.node_script import NodeSpec, node_config, node_spec
from roost.daemons.provisioner.plan import make_plan
from roost.daemons.provisioner.sources import configured_names, read_source
from roost.daemons.provisioner.store import Records
from roost.daemons.startd.borrowed import BorrowedStartd
from roost.daemons.startd.core import Startd
from roost.daemons.startd.effects import MachineFacts
from roost.protocol.addresses import Role, address, user_address
from roost.protocol.core import Action, Core, Shutdown

from ..environment import Environment
from .hosts import StartdHost
from .shell import SimulatedShell

KILL_WAIT_S = 30.0


class BorrowedNodeHost(StartdHost):
    def __init__(self, environment: Environment, spec: NodeSpec) -> None:
        super().__init__(environment, node_config(spec, {}))
        self.spec = spec

    def load(self) -> Core:
        startd = super().load()
        assert isinstance(startd, Startd)
        return BorrowedStartd(startd, self.spec.terms)


@dataclass
class EngineJob:
    id: str
    node: BorrowedNodeHost
    started_at: float | None = None

    @property
    def is_over(self) -> bool:
        return self.started_at is not None and not self.node.is_up


class SimulatedEngine:
    """A batch system. Each of its troubles is a function that says whether it occurs this time."""

    def __init__(self, environment: Environment) -> None:
        self.submitted: list[EngineJob] = []
        self.queue_wait_s: Callable[[], float] = float
        self.is_down: Callable[[], bool] = bool
        self.loses_answer: Callable[[], bool] = bool
        self.fails_to_start: Callable[[], bool] = bool
        self._environment = environment
        self._clock = environment.virtual_clock

    @property
    def jobs(self) -> list[EngineJob]:
        """Those that are queued or running."""
        return [job for job in self.submitted if not job.is_over]

    def submit(self, spec: NodeSpec) -> None:
        self.submitted.append(
            job := EngineJob(str(len(self.submitted)), BorrowedNodeHost(self._environment, spec))
        )
        self._clock.after(self.queue_wait_s(), partial(self._start, job))

    def listing(self) -> list[Listed]:
        return [
            Listed(job.node.spec.name, job.id, "RUNNING" if job.node.is_up else "PENDING")
            for job in self.jobs
        ]

    def cancel(self, job: EngineJob) -> None:
        if job.node.is_up:
            job.node.post(Shutdown())
            self._clock.after(KILL_WAIT_S, partial(self.kill, job))
        elif job.started_at is None:
            job.started_at = self._clock.now

    def kill(self, job: EngineJob) -> None:
        if job.node.is_up:
            job.node.end()

    def _start(self, job: EngineJob) -> None:
        if job.started_at is None:
            job.started_at = self._clock.now
            if not self.fails_to_start():
                job.node.start()
                self._clock.after(job.node.spec.terms.walltime_s, partial(self.kill, job))


class ProvisionerHost(SimulatedShell):
    core: Provisioner

    def __init__(self, environment: Environment, config: Config, engine: SimulatedEngine) -> None:
        super().__init__(
            environment, user_address("owner", config[pool.FULL_HOSTNAME], "provisioner"), config
        )
        self._engine = engine
        self._saved = json.encode(Records("roost-"))

    @property
    def records(self) -> Records:
        """What is on disk."""
        return json.decode(self._saved, type=Records)

    def load(self) -> Provisioner:
        sources = [read_source(self.config, name) for name in configured_names(self.config)]
        schedd = address(Role.SCHEDD, self.config[pool.SCHEDD_NAME])
        return Provisioner(make_plan(self.config, sources, MachineFacts()), self.records, schedd, self.steady)

    def perform(self, action: Action) -> None:
        if isinstance(action, Save):
            self._saved = json.encode(action.records)
        else:
            assert isinstance(action, Submit | List | Cancel)
            # The command takes effect even if the provisioner has died by then.
            run = partial(self._run, action, self.incarnation)
            self.environment.virtual_clock.after(self.environment.latency(), run)

    def _run(self, action: Submit | List | Cancel, incarnation: int) -> None:
        engine, answer = self._engine, CommandEnded(action.engine)
        if engine.is_down():
            answer.problem = "the engine is down"
        elif isinstance(action, Submit):
            engine.submit(node_spec(self.config, action.allocation.source, action.allocation.name))
            answer.problem = "the engine's answer was lost" if engine.loses_answer() else ""
        elif isinstance(action, Cancel):
            for job in (job for job in engine.jobs if job.id in action.ids):
                engine.cancel(job)
        else:
            answer.listed = engine.listing()
        if incarnation == self.incarnation and self.is_up:
            self.later(self.environment.latency(), partial(self.post, answer))
