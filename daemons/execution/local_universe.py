"""Jobs of the local and scheduler universes: run in their Iwd, and reported as a startd would.

Each `start` is answered by exactly one RunEnded, unless the daemon stops first. A guest, who has no account
on this machine, is confined as on a node.
"""

import asyncio
import errno
import os
import shutil
import signal
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from roost.base.permissions import closed_parent
from roost.classads import ClassAd
from roost.classads.formats import format_long
from roost.config.settings import pool, sharing, startd
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import SCRATCH_PLACEHOLDER, is_spooled, keeps_streams
from roost.jobs.hold_codes import HoldCode
from roost.jobs.match_expansion import expand_matched
from roost.jobs.status import Universe
from roost.protocol.messages.claims import Ending, RunEnded, RunPaused, RunStarted, RunUpdate
from roost.protocol.messages.common import Failure, RunId
from roost.transfer.folders import remove_tree

from ..common.shell import Shell
from .accounts import ROOT, NoAccount, job_account
from .isolation.leases import AccountLeases, AccountRequest
from .isolation.runs import RunIsolation
from .isolation.settings import IsolationSettings
from .isolation.uid_registry import UidRegistry
from .launcher import JOB_AD, Launcher
from .limits.policy import LocalLimits, open_limiter, publish_limits
from .process_trees import ProcessTree, ProcessTrees, StartError
from .spawning import Launch

LocalRunReport = RunStarted | RunUpdate | RunPaused | RunEnded


@dataclass(slots=True)
class _Run:
    host: str
    tree: ProcessTree | None = None
    stopped: bool = False
    isolation: RunIsolation | None = None


class LocalRuns:
    """Runs the schedd's local and scheduler universe jobs.

    Create it in `Shell.start`. It first kills what the last process of this daemon left running.
    """

    def __init__(self, shell: Shell, report: Callable[[LocalRunReport], None]) -> None:
        self._shell = shell
        self._report = report
        total = LocalLimits(shell.config).total
        self._trees = ProcessTrees(
            shell.state_dir, lambda: open_limiter(shell.config, shell.state_dir, total)
        )
        publish_limits(shell.config, shell.state_dir, self._trees.limiter, has_sandboxes=False)
        self._folder = os.path.join(shell.config[pool.EXECUTE], "local.universe")
        self._runs: dict[RunId, _Run] = {}
        self._polling = False
        self._leases = AccountLeases(UidRegistry(shell.config), self._folder)
        _remove([self._folder])

    def start(self, run: RunId, job: ClassAd, host: str) -> None:
        """`host` is where the job was submitted."""
        self._runs[run] = _Run(host)
        self._shell.spawn(self._run_and_report(run, job.flattened()))
        if not self._polling:
            self._polling = True
            self._shell.spawn(self._poll_usage())

    def signal(self, run: RunId, number: int | None) -> None:
        """SIGSTOP and SIGCONT pause and continue the tree, None kills it, and others ask it to end."""
        if (state := self._runs.get(run)) is None:
            return
        if number in (signal.SIGSTOP, signal.SIGCONT):
            paused = number == signal.SIGSTOP
            self._report(RunPaused(run, paused, state.tree.pause(paused) if state.tree else 0))
            return
        state.stopped = True
        if state.tree:
            state.tree.pause(False)
            state.tree.signal(number or signal.SIGKILL)

    async def close(self) -> None:
        """Kill whatever still runs. Call it from `Shell.finish`."""
        self._trees.close()
        await self._leases.finish()

    async def _run_and_report(self, run: RunId, job: ClassAd) -> None:
        scratch = os.path.join(self._folder, f"dir_{run.cluster}_{run.proc}_{run.attempt}")
        try:
            ended = await self._run(run, job, scratch)
        except StartError as error:
            ended = RunEnded(run, Ending.FAILED, self._now(), error.failure.reason, failure=error.failure)
        folders = [scratch]
        if isolation := self._runs.pop(run).isolation:
            isolation.end(self._leases)
            folders += filter(None, [isolation.storage])
        self._report(ended)
        await asyncio.to_thread(_remove, folders)

    async def _run(self, run: RunId, job: ClassAd, scratch: str) -> RunEnded:
        state = self._runs[run]
        launch = await self._prepare(run, job, scratch)
        if state.stopped:
            return RunEnded(run, Ending.DECLINED, self._now())
        tree = state.tree = self._start_tree(launch, job)
        await tree.started()
        self._report(RunStarted(run, self._now(), scratch))
        status = await tree.ended()
        ending = Ending.EVICTED if state.stopped or tree.breach else Ending.EXITED
        failure = None if state.stopped else tree.failure
        return RunEnded(
            run, ending, self._now(), tree.eviction_reason, status, failure, tree.usage.attributes()
        )

    def _start_tree(self, launch: Launch, job: ClassAd) -> ProcessTree:
        if not self._trees.limiter.means:
            return self._trees.start(launch)
        limits = LocalLimits(self._shell.config)
        share = limits.of_user(launch.account.uid) if launch.account else None
        return self._trees.start(launch, limits=limits.of_job(job), share=share)

    async def _prepare(self, run: RunId, job: ClassAd, scratch: str) -> Launch:
        config, now = self._shell.config, self._now()
        if job.get(attr.JOB_UNIVERSE) == Universe.LOCAL:
            _expand_matched(job, now)
        iwd = job.string(attr.IWD, now, "/")

        def resolve(name: str) -> str:
            return os.path.join(iwd, job.string(name, now, "") or os.devnull)

        defaults = {"CONDOR_CONFIG": config.sources[0]} if config.sources else {}
        imposed = {"CONDOR_ID": f"{run.cluster}.{run.proc}"}
        program = resolve(attr.CMD)
        if is_spooled(job) and _is_dag(job):
            # No node may enter the spool, so the DAG's jobs must have their files transferred.
            imposed["_CONDOR_FILESYSTEM_DOMAIN"] = "spool.invalid"
        # A shared pool's users may have no access to its installation, but a spooled DAG has no other.
        if (own := _own_dagman(job, program, now)) and (
            not config[pool.SHARED_POOL] or is_spooled(job) or _can_anyone_run(own)
        ):
            program = own
        launch = Launcher(config).launch(job, now, program, iwd, scratch, defaults, imposed)
        launch.stdin, launch.stdout, launch.stderr = resolve("In"), resolve("Out"), resolve("Err")
        launch.append = keeps_streams(job, now)
        try:
            self._make_scratch(scratch, job)
            if config[pool.SHARED_POOL]:
                await self._take_account(self._runs[run], job, launch, scratch)
        except (LookupError, OSError) as error:
            number = getattr(error, "errno", None) or errno.EPERM
            raise StartError(
                Failure(f"Cannot start the job: {error}", HoldCode.FAILED_TO_CREATE_PROCESS, number)
            ) from None
        return launch

    async def _take_account(self, state: _Run, job: ClassAd, launch: Launch, scratch: str) -> None:
        """Give the launch and the scratch folder to the job's owner. Raises LookupError and OSError."""
        if os.geteuid() != ROOT:
            raise LookupError("the schedd of a shared pool must be root to run a job as its owner")
        owner = job.string(attr.OWNER, 0, "")
        try:
            launch.account = await asyncio.to_thread(job_account, owner)
        except NoAccount:
            is_of_dag = (is_spooled(job) and _is_dag(job)) or attr.DAGMAN_JOB_ID in job
            # An owner with a number for a name is a local uid, and its spool is not a guest's.
            if not (is_of_dag and self._shell.config[sharing.ALLOW_GUEST_DAGS]) or owner.isdecimal():
                raise
            await self._confine_guest(state, job, launch, scratch)
        else:
            os.chown(scratch, launch.account.uid, launch.account.gid)

    async def _confine_guest(self, state: _Run, job: ClassAd, launch: Launch, scratch: str) -> None:
        config, owner = self._shell.config, job.string(attr.OWNER, 0, "")
        settings = IsolationSettings(config)
        request = AccountRequest(owner, trusts_owner=False, slot_account="", owns_spool=True)
        state.isolation = RunIsolation(
            settings, request, settings.private_folders(ClassAd(), job, self._now())
        )
        guest = await state.isolation.begin(self._leases, config[pool.SCHEDD_NAME], scratch)
        assert guest is not None
        self._shell.guests[guest.uid] = owner, state.host
        dagmans_own = (sys.prefix, __file__, config[pool.RUN], *config.sources)
        state.isolation.apply(launch, (launch.argv[0], str(launch.stdin), *dagmans_own))

    def _make_scratch(self, scratch: str, job: ClassAd) -> None:
        os.makedirs(self._folder, exist_ok=True)
        os.chmod(self._folder, 0o711)
        os.mkdir(scratch, 0o700)
        Path(scratch, JOB_AD).write_text(format_long(job), encoding="utf-8", errors="surrogateescape")
        os.chmod(os.path.join(scratch, JOB_AD), 0o644)

    async def _poll_usage(self) -> None:
        while self._runs:
            await asyncio.sleep(self._shell.config[startd.POLLING_INTERVAL])
            self._trees.measure()
            for run, state in list(self._runs.items()):
                if state.tree and not state.tree.is_starting:
                    self._report(RunUpdate(run, state.tree.usage.attributes()))
        self._polling = False

    def _now(self) -> float:
        return self._shell.clock.now().pool


def _remove(folders: list[str]) -> None:
    for folder in folders:
        with suppress(OSError):
            remove_tree(folder)


def _expand_matched(job: ClassAd, now: float) -> None:
    """Fill in each $$() from a slot that has only CondorScratchDir, as HTCondor does. Raises StartError."""
    try:
        job.update(expand_matched(job, ClassAd({"CondorScratchDir": SCRATCH_PLACEHOLDER}), now).attributes)
    except ValueError as error:
        raise StartError(Failure(str(error), HoldCode.UNSPECIFIED)) from None


def _is_dag(job: ClassAd) -> bool:
    return "DAG_NodesTotal" in job


def _own_dagman(job: ClassAd, program: str, now: float) -> str | None:
    """The schedd's own condor_dagman, if the job is a DAG's and -dagman did not choose its program.

    The job names the installation that submitted it. After an upgrade into another environment, that one is
    gone or is refused as another release, and the DAG would end with its work undone.
    """
    if not _is_dag(job) or os.path.basename(program) != "condor_dagman":
        return None
    if "-dagman" in job.string("Arguments", now, "").lower().split():
        return None
    return shutil.which("condor_dagman", path=sysconfig.get_path("scripts"))


def _can_anyone_run(script: str) -> bool:
    """Whether this script and its interpreter are in folders that all accounts may enter."""
    return not any(closed_parent(Path(path)) for path in (script, sys.executable))
