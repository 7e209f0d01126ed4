"""The checks of `roost doctor`. Each gives the problems that it finds, as errors whose hint is the fix."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from roost.base.errors import UserError, describe
from roost.base.version import VERSION
from roost.base.wording import listed
from roost.config import Config, pool_paths
from roost.config.settings import pool, schedd
from roost.daemons.execution.limits.policy import is_enforcing
from roost.daemons.master.control import NotRunning
from roost.matching.explain.wording import past_moment, span
from roost.protocol.addresses import Role
from roost.protocol.messages.administration import NodeReports, Order
from roost.protocol.transport.mqtt import check_login

from ..pool import Pool, Refused
from ..transport.connection import Connection, connect
from ..transport.identity import own_login
from . import nodes
from .certificates import certificate_problems
from .personal_pool import PersonalPool

CONNECT_TIMEOUT_S = 5
MAX_CLOCK_ERROR_S = 30
MIN_FREE_MIB = 1024

_SET_CLOCK = "Keep the clocks of all machines in step, as with `timedatectl set-ntp true`."
_FREE_DISK = "Free some space there."


class Check(NamedTuple):
    """The outcome of one check. One that could not be made has a `skipped` reason."""

    name: str
    problems: list[UserError]
    skipped: str = ""


class _Skipped(Exception):
    """A check cannot be made from here, which is no fault of the pool's."""


class _ImpatientPool(Pool):
    def connect(self, daemon: str) -> Connection:
        return connect(self.config, daemon, CONNECT_TIMEOUT_S)


def examine(master: PersonalPool) -> Iterator[Check]:
    """Check this machine and then, if its collector answers, the pool. Raises UserError for bad settings."""
    config = master.config()
    yield _run("daemons", lambda: _daemon_problems(master, config))
    yield _run("certificates", lambda: certificate_problems(config) if config[pool.BROKER_URL] else ())
    yield _run("broker", lambda: _broker_problems(config))
    yield _run("disks", lambda: _disk_problems(config))
    with _ImpatientPool(config) as client:
        checks = _PoolChecks(client)
        yield _run("central manager", checks.central_manager)
        if checks.central_version:
            yield _run("clock", checks.clock)
            yield _run("nodes", checks.down_nodes)
            yield _run("limits", checks.limits)
            yield _run("nodes' versions, clocks, disks and settings", checks.node_reports)


def _run(name: str, check: Callable[[], Iterable[UserError]]) -> Check:
    problems: list[UserError] = []
    try:
        problems.extend(check())
    except _Skipped as reason:
        return Check(name, problems, str(reason))
    except UserError as error:
        problems.append(error)
    except OSError as error:
        problems.append(UserError(f"{describe(error)}."))
    return Check(name, problems)


def _daemon_problems(master: PersonalPool, config: Config) -> Iterator[UserError]:
    if not (processes := master.processes()):
        if set(map(str.lower, config[pool.DAEMON_LIST])) == {"master"} and config[pool.BROKER_URL]:
            raise _Skipped("this machine runs none")
        raise NotRunning(master.dir)
    yield from map(UserError, master.daemon_warnings())
    for process in processes:
        reports = process.name in ("negotiator", "schedd", "startd")
        if reports and not os.path.exists(pool_paths.online_path(config, process.title)):
            yield UserError(
                f"The {process.name} on {process.host} does not reach the collector through the broker.",
                hint=f"Mend what follows first. Its log is {pool_paths.log_path(config, process.title)}.",
            )


def _broker_problems(config: Config) -> Iterable[UserError]:
    """Log in as one of this machine's daemons or, failing that, as the caller."""
    if config[pool.BROKER_URL]:
        try:
            login = own_login(config, (Role.NODE, Role.SCHEDD, Role.USER))
        except UserError:
            raise _Skipped("you have no login of your own") from None
        asyncio.run(check_login(config, login))
    return ()


def _disk_problems(config: Config) -> Iterator[UserError]:
    folders = (config[setting] for setting in (pool.SPOOL, pool.LOG, pool.EXECUTE, pool.FILE_STORE))
    by_disk = {os.stat(folder).st_dev: folder for folder in reversed(list(folders)) if os.path.isdir(folder)}
    for folder in by_disk.values():
        reserved_mib = config[schedd.RESERVED_SPOOL_MB] if folder == config[pool.SPOOL] else 0
        if (free_mib := shutil.disk_usage(folder).free >> 20) < max(MIN_FREE_MIB, reserved_mib):
            yield UserError(f"The disk of {folder} has only {free_mib:,} MiB free.", hint=_FREE_DISK)


class _PoolChecks:
    def __init__(self, client: Pool) -> None:
        self._client = client
        self.central_version = ""
        """Empty until the collector has answered."""

    def central_manager(self) -> Iterator[UserError]:
        self.central_version = self._client.ads("Collector", attributes=["RoostVersion"])[0]["RoostVersion"]
        if self.central_version != VERSION:
            yield UserError(
                f"The collector runs Roost {self.central_version}, and this command is of {VERSION}.",
                hint="Install the same release on both machines, and run `roost upgrade` where it changed.",
            )
        for daemon, my_type in (("negotiator", "Negotiator"), ("schedd", "Scheduler")):
            if not self._client.ads(my_type, attributes=[]):
                yield UserError(
                    f"The collector does not hear from a {daemon}, so no job starts.",
                    hint="Run `roost doctor` on its machine.",
                )

    def clock(self) -> Iterator[UserError]:
        asked_at, reading, answered_at = time.time(), self._client.clock(), time.time()
        central = reading.now - reading.offset_s
        if abs(ahead_s := min(max(central, asked_at), answered_at) - central) > MAX_CLOCK_ERROR_S:
            yield UserError(f"This machine's clock is {_clock_error(ahead_s)}", hint=_SET_CLOCK)

    def down_nodes(self) -> Iterator[UserError]:
        down = nodes.down_nodes(self._client)
        for host, node in down.items():
            yield UserError(
                f"{host} has been down since {past_moment(node.since, self._client.now)}.",
                hint=f"Start it, and run `roost doctor` there. If it is gone: roost node forget {host}",
            )
        if not (down or nodes.up_hosts(self._client) or self._borrows_nodes()):
            is_shared = self._client.config[pool.SHARED_POOL]
            add = "`roost login add node HOST`" if is_shared else "`roost node add HOST` or `roost grow`"
            yield UserError("The pool has no nodes.", hint=f"Add one with {add}.")

    def _borrows_nodes(self) -> bool:
        """Such a pool has none while no job waits."""
        return any(source.max_nodes for source in self._client.sources().sources)

    def limits(self) -> Iterator[UserError]:
        if not (self._client.config[pool.SHARED_POOL] or is_enforcing(self._client.config)):
            raise _Skipped("a personal pool enforces none, unless ENFORCE_JOB_LIMITS is set")
        unlimited = 'DynamicSlot =!= true && !regexp("memory=", EnforcedLimits)'
        if hosts := sorted({slot["Machine"] for slot in self._client.ads("Machine", unlimited, ["Machine"])}):
            yield UserError(
                f"On {listed(hosts)}, a job can take more memory than it asked for.",
                hint="There, set ENFORCE_JOB_LIMITS = true and CGROUP_MEMORY_LIMIT_POLICY = hard. Restart.",
            )

    def node_reports(self) -> Iterator[UserError]:
        try:
            answer = nodes.order_nodes(self._client, Order("report"))
        except Refused:
            raise _Skipped("only an administrator, with a user's login or on the centre, may ask") from None
        return report_problems(answer, self.central_version)


def report_problems(answer: NodeReports, central_version: str) -> Iterator[UserError]:
    """The problems in the nodes' reports. Nodes that have the same one are named together."""
    by_fix: dict[str, list[tuple[str, str]]] = {}

    def note(host: str, text: str, fix: str) -> None:
        by_fix.setdefault(fix, []).append((host, text))

    for host in answer.silent:
        note(host, "The startd does not answer.", "Run `roost doctor` there.")
    for host, report in answer.reports.items():
        if report.version != central_version:
            text = f"The startd runs Roost {report.version}, and the collector {central_version}."
            note(host, text, "Install the same release there, then run `roost upgrade` and condor_restart.")
        if abs(report.clock_ahead_s) > MAX_CLOCK_ERROR_S:
            note(host, f"The clock is {_clock_error(report.clock_ahead_s)}", _SET_CLOCK)
        if report.free_disk_mib < MIN_FREE_MIB:
            note(host, f"The disk for jobs has only {report.free_disk_mib:,} MiB free.", _FREE_DISK)
        if report.problem:
            text = f"The settings for all nodes were refused. {report.problem}"
            note(host, text, "Mend them, or override them in that node's own file, and run condor_reconfig.")
    for fix, remarks in by_fix.items():
        yield from (UserError(line, hint=fix) for line in nodes.by_text(remarks))


def _clock_error(ahead_s: float) -> str:
    return f"{span(abs(ahead_s))} {'ahead of' if ahead_s > 0 else 'behind'} the central machine's."
