"""The startd's shell: it carries out the core's actions on the real machine, and measures that machine."""

import asyncio
import os
from collections.abc import Callable

import structlog

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config
from roost.config.settings import pool, startd
from roost.matching.resources import GPU_PROBLEM
from roost.protocol.addresses import COLLECTOR, Role, address
from roost.protocol.core import Action, Connected, Core, Event, Lost, Received, Reconfigured
from roost.protocol.messages.administration import FromCentre
from roost.protocol.messages.job_sessions import ToSession
from roost.protocol.transport.bus import steady_time

from ..common.shell import Shell
from ..execution.accounts import ROOT, job_account
from ..execution.limits.interface import Limits
from ..execution.limits.policy import SlotLimits, open_limiter, publish_limits
from ..execution.process_trees import ProcessTrees
from ..execution.runtimes.node_runtimes import NodeRuntimes
from .claims.saved_results import SavedResults, bundles_of
from .core import Startd
from .effects import (
    AnswerChirp,
    CronPublished,
    DeleteResult,
    DiskIsShort,
    Execute,
    MachineFacts,
    Pause,
    PeekFile,
    RunKey,
    SaveResult,
    Stop,
)
from .node.cron import Cron, cron_jobs
from .node.hardware import free_disk_kib, gather_facts, is_disk_short, measure_machine
from .node.remote_control import RemoteControl
from .node.settings import NodeSettings
from .node.url_schemes import mapped_folders, url_schemes
from .starter.chirp_server import ChirpServer
from .starter.disk_overruns import DiskOverruns
from .starter.job_environment import NodeEnvironment
from .starter.node_sessions import NodeSessions
from .starter.sandbox import Sandboxes
from .starter.starter import Starter

DISK_CHECK_INTERVAL_S = 1.0
"""How often a node with jobs looks at its free disk, and for jobs that it has not measured yet."""
ENFORCED_DISK_CHECK_INTERVAL_S = 0.1
SUDDEN_LOSS_KIB = 256 * 1024
IMAGE_CACHE_SUFFIX = ".images"

log = structlog.get_logger()


def check(config: Config, facts: MachineFacts | None = None) -> None:
    """Raise UserError if no node could run on these settings."""
    NodeSettings(config, facts or gather_facts(config))
    NodeEnvironment(config)
    cron_jobs(config)
    mapped_folders(config)
    if not config[pool.SHARED_POOL]:
        return
    if os.geteuid() != ROOT:
        raise UserError(
            "A node of a shared pool must be started by root, to keep jobs away from its login and files."
        )
    for number in config.members(startd.SLOT_USER):
        setting = startd.SLOT_USER.named(number)
        try:
            if config[setting]:
                job_account(config[setting])
        except LookupError as error:
            raise UserError(f"{config.where(setting.name)}: {setting.name}: {error}.") from None


def main(load: Callable[[], Config]) -> None:
    config = load()
    host = config[pool.FULL_HOSTNAME]
    StartdShell(load, config, f"startd.{host}", address(Role.NODE, host)).run()


class StartdShell(Shell):
    """The startd's process. It owns the starters, sandboxes, saved results and STARTD_CRON jobs."""

    has_socket = False

    def start(self) -> Core:
        total = SlotLimits(self.config).total
        self._trees = ProcessTrees(self.state_dir, lambda: open_limiter(self.config, self.state_dir, total))
        if self._trees.leftovers_killed:
            log.warning("killed what the last startd left", processes=self._trees.leftovers_killed)
        enforced = publish_limits(self.config, self.state_dir, self._trees.limiter, has_sandboxes=True)
        self._confinement = {"EnforcedLimits": enforced}
        self._url_attributes: dict[str, object] = {}
        self._facts = gather_facts(self.config)._replace(
            confinement=self._confinement, url_attributes=self._url_attributes
        )
        if problem := self._facts.inventories.get("GPUs", ClassAd()).get(GPU_PROBLEM):
            log.warning("offers no GPUs", problem=problem)
        self._folder = os.path.join(self.config[pool.EXECUTE], self.config[pool.FULL_HOSTNAME])
        self._runtimes = NodeRuntimes(
            self._trees,
            self.config,
            self.state_dir,
            self._folder + IMAGE_CACHE_SUFFIX,
            lambda attributes: self.post(CronPublished("container runtimes", attributes)),
        )
        self._sandboxes = Sandboxes(self, self._folder, self._trees)
        self._starters: dict[RunKey, Starter] = {}
        self._disk_overruns = DiskOverruns()
        self._job_sessions = NodeSessions(self, self._starters)
        self._chirp_server = ChirpServer(self)
        self._remote_control = RemoteControl(self, self._folder)
        self._has_work = asyncio.Event()
        self._results = SavedResults(self.state_dir)
        kept = self._results.load()
        self._offers = {
            RunKey(schedd, result.run): self._sandboxes.offer_again(schedd, bundles_of(result))
            for schedd, result in kept
        }
        self._cron = Cron(self, self._trees)
        self._configure()
        self.post(measure_machine(self._console_devices, self._folder))
        self.spawn(self._watch_machine())
        self.spawn(self._watch_jobs())
        self.spawn(self._runtimes.watch())
        core = Startd(self.config, self._facts, kept, self._results.last_schedds())
        intercepted = {Role.SCHEDD: ToSession, Role.COLLECTOR: FromCentre}
        core.accepts = {role: core.accepts[role] | messages for role, messages in intercepted.items()}
        return core

    def check(self, config: Config) -> None:
        if config[pool.FULL_HOSTNAME] != self.config[pool.FULL_HOSTNAME]:
            raise UserError("A node's name changes only with a restart.")
        check(config, self._facts)

    def intercept(self, event: Received) -> bool:
        if isinstance(event.message, ToSession):
            self._job_sessions.receive(event.peer, event.message)
        elif isinstance(event.message, FromCentre):
            self._remote_control.receive(event.message)
        else:
            return False
        return True

    def post(self, event: Event) -> None:
        super().post(event)
        if isinstance(event, Connected | Lost):
            self._job_sessions.on_link_reset(event.peer)
            self._chirp_server.on_session(event.peer, is_open=isinstance(event, Connected))
        if isinstance(event, Connected) and event.peer != COLLECTOR:
            self._results.record_schedd(event.peer)
            for key, starter in self._starters.items():
                if key.schedd == event.peer:
                    starter.resend_reports()
        elif isinstance(event, Reconfigured):
            self._configure()

    def perform(self, action: Action) -> None:
        match action:
            case Execute():
                slot_environment = self._node_environment.slot_environment(action.slot)
                limits = self._limits_of(action)
                self._starters[action.key] = Starter(
                    self,
                    self._runtimes,
                    self._sandboxes,
                    slot_environment,
                    action,
                    limits,
                    self._disk_overruns,
                    self._chirp_server,
                )
                self._has_work.set()
            case DeleteResult():
                self._forget(action.key)
            case Stop():
                self._starters[action.key].stop(action)
            case Pause():
                self._starters[action.key].pause(action.paused)
            case PeekFile():
                self.spawn(self._starters[action.key].peek(action.request))
            case AnswerChirp():
                self._chirp_server.on_answer(action.schedd, action.answer)
            case SaveResult():
                self._results.save(action.schedd, action.result)
            case _:
                super().perform(action)

    async def finish(self) -> None:
        self._cron.configure({})
        self._trees.close()
        self._runtimes.recover()
        self._results.close()
        await self._sandboxes.finish()

    def _configure(self) -> None:
        self._node_environment = NodeEnvironment(self.config)
        self._confinement["JobIsolation"] = self._node_environment.isolation.in_force
        self._sandboxes.url_schemes, attributes = url_schemes(self.config)
        self._url_attributes.clear()
        self._url_attributes.update(attributes)
        self._polling_s = self.config[startd.POLLING_INTERVAL]
        self._limits = SlotLimits(self.config)
        self._console_devices = self.config[startd.CONSOLE_DEVICES]
        self._cron.configure(cron_jobs(self.config))

    def _limits_of(self, action: Execute) -> Limits | None:
        if not self._trees.limiter.means:
            return None
        return self._limits.of_job(action.job, action.slot, self.clock.now().pool)

    def _forget(self, key: RunKey) -> None:
        self._results.delete(key)
        if starter := self._starters.pop(key, None):
            if starter.sandbox:
                starter.sandbox.release()
        else:
            self._offers.pop(key).release()

    async def _watch_machine(self) -> None:
        while True:
            await asyncio.sleep(self._polling_s)
            self.post(measure_machine(self._console_devices, self._folder))

    async def _watch_jobs(self) -> None:
        """Measure all jobs at each poll, a new one soon, and all at once when the disk is filling fast."""
        measured_at, free_then_kib = steady_time(), self._facts.free_disk_kib
        interval_s = ENFORCED_DISK_CHECK_INTERVAL_S if self._trees.limiter.means else DISK_CHECK_INTERVAL_S
        while await self._has_work.wait():
            await asyncio.sleep(min(interval_s, self._polling_s))
            running = [each for each in self._starters.values() if each.is_running or each.is_downloading]
            if not self._starters:
                self._has_work.clear()
            free_kib, is_short = free_disk_kib(self._folder), is_disk_short(self._folder)
            is_filling = is_short or free_then_kib - free_kib > min(SUDDEN_LOSS_KIB, free_then_kib // 8)
            is_due = is_filling or steady_time() >= measured_at + self._polling_s
            if is_due:
                measured_at, free_then_kib = steady_time(), free_kib
            if not is_filling:
                running = [
                    each
                    for each in running
                    if each.is_measurable and (is_due or (each.is_running and not each.is_measured))
                ]
            if running:
                self._trees.measure()
            for starter in running:
                await starter.report_usage()
            if is_short:
                self.post(DiskIsShort())
                await asyncio.sleep(DISK_CHECK_INTERVAL_S - interval_s)
