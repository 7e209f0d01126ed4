"""STARTD_CRON: programs whose output becomes attributes of the slots. One that fails changes nothing else."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import structlog

from roost.base.errors import UserError
from roost.classads import ClassAd, ParseError, parse
from roost.classads.ad import is_name
from roost.config import Config
from roost.config.settings import startd
from roost.jobs.arguments import split_new, split_old, unwrap

from ...common.shell import Shell
from ...execution.launcher import environment_setting
from ...execution.process_trees import ProcessTrees, StartError
from ...execution.spawning import Launch
from ..effects import CronPublished

MAX_LINE_BYTES = 64 * 1024
MAX_ATTRIBUTES = 1000
MIN_PERIOD_S = 1
_UNIT_S = {"": 1, "s": 1, "m": 60, "h": 3600}

log = structlog.get_logger()


class CronJob(NamedTuple):
    name: str
    argv: list[str]
    environment: dict[str, str]
    cwd: str
    mode: str
    period_s: int
    kill: bool
    rerun: bool
    prefix: str
    slot_ids: tuple[int, ...]


def cron_jobs(config: Config) -> dict[str, CronJob]:
    """The jobs of STARTD_CRON_JOBLIST, by lower-case name. Raises UserError."""
    return {name.lower(): _cron_job(config, name) for name in config[startd.STARTD_CRON_JOBLIST]}


def _cron_job(config: Config, name: str) -> CronJob:
    def invalid(part: str, problem: str) -> UserError:
        setting = f"STARTD_CRON_{name}_{part}"
        where = config.where(setting if config.text(setting) else "STARTD_CRON_JOBLIST")
        return UserError(f"{where}: {setting} {problem}.")

    mode, text = config[startd.STARTD_CRON_MODE.named(name)], config[startd.STARTD_CRON_ARGS.named(name)]
    if not (program := config[startd.STARTD_CRON_EXECUTABLE.named(name)]):
        raise invalid("EXECUTABLE", "is not set")
    period = config[startd.STARTD_CRON_PERIOD.named(name)] or ("" if mode == "Periodic" else "0")
    if not (form := re.fullmatch(r"(\d+)\s*([smh]?)", period.lower())):
        raise invalid("PERIOD", "must be a time such as 30, 30s, 5m or 1h")
    if not all(each.isdecimal() for each in config[startd.STARTD_CRON_SLOTS.named(name)]):
        raise invalid("SLOTS", "must be a list of numbers")
    try:
        arguments = split_new(unwrap(text)) if text.startswith('"') else split_old(text)
    except ValueError as error:
        raise invalid("ARGS", f"is not valid: {error}") from None
    return CronJob(
        name,
        [program, *arguments],
        {**os.environ, **environment_setting(config, startd.STARTD_CRON_ENV.named(name))},
        config[startd.STARTD_CRON_CWD.named(name)] or "/",
        mode,
        max(int(form[1]) * _UNIT_S[form[2]], MIN_PERIOD_S),
        config[startd.STARTD_CRON_KILL.named(name)],
        config[startd.STARTD_CRON_RECONFIG_RERUN.named(name)],
        config[startd.STARTD_CRON_PREFIX.named(name)],
        tuple(map(int, config[startd.STARTD_CRON_SLOTS.named(name)])),
    )


class CronOutput:
    """Parses a cron job's output into ads. A line that starts with a dash ends an ad, and may name it."""

    def __init__(self, job: CronJob, publish: Callable[[CronPublished], None]) -> None:
        self._job = job
        self._publish = publish
        self._ad = ClassAd()
        self._sources: set[str] = set()

    def add(self, line: str) -> None:
        name, _, value = map(str.strip, line.partition("="))
        if name.startswith("-"):
            self.end(next((word for word in name[1:].split() if ":" not in word), ""))
        elif name and not name.startswith("#"):
            try:
                if not is_name(self._job.prefix + name) or len(self._ad) >= MAX_ATTRIBUTES:
                    raise ParseError("it is no attribute, or one too many")
                self._ad[self._job.prefix + name] = parse(value, old=True)
            except ParseError as error:
                log.warning("skipped a line", program=self._job.name, line=line[:200], problem=error.reason)

    def end(self, tag: str = "") -> None:
        ad, self._ad = self._ad, ClassAd()
        source, slot_id = f"{self._job.name.lower()} {tag}", ad.pop("SlotID")
        if ad and (source in self._sources or len(self._sources) < MAX_ATTRIBUTES):
            self._sources.add(source)
            self._publish(
                CronPublished(source, ad, (slot_id,) if type(slot_id) is int else self._job.slot_ids)
            )

    def withdraw(self) -> None:
        for source in self._sources:
            self._publish(CronPublished(source, ClassAd()))


class Cron:
    """Runs the configured STARTD_CRON jobs on their schedules."""

    def __init__(self, shell: Shell, trees: ProcessTrees) -> None:
        self._shell = shell
        self._trees = trees
        self._running: dict[str, tuple[CronJob, CronOutput, asyncio.Task[None]]] = {}

    def configure(self, jobs: dict[str, CronJob]) -> None:
        for name, (job, output, task) in list(self._running.items()):
            if jobs.get(name) != job or (job.mode == "OneShot" and job.rerun):
                del self._running[name]
                task.cancel()
                output.withdraw()
        for name, job in jobs.items():
            if name not in self._running:
                output = CronOutput(job, self._shell.post)
                self._running[name] = job, output, self._shell.spawn(self._repeat(job, output))

    async def _repeat(self, job: CronJob, output: CronOutput) -> None:
        loop, periodic = asyncio.get_running_loop(), job.mode == "Periodic"
        while True:
            due_at = loop.time() + job.period_s
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(job.period_s if periodic and job.kill else None):
                        await self._run(job, output)
            except (StartError, OSError, ValueError) as error:
                log.warning("a STARTD_CRON program failed", program=job.name, problem=str(error))
            if job.mode == "OneShot":
                return
            await asyncio.sleep(due_at - loop.time() if periodic else job.period_s)

    async def _run(self, job: CronJob, output: CronOutput) -> None:
        reading, writing = os.pipe()
        lines = asyncio.StreamReader(MAX_LINE_BYTES)
        with os.fdopen(reading, "rb", 0) as pipe:
            with os.fdopen(writing, "wb", 0):
                tree = self._trees.start(Launch(job.argv, job.environment, job.cwd, stdout=writing))
            loop, transport = asyncio.get_running_loop(), None
            try:
                await tree.started()
                transport, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), pipe)
                async for line in lines:
                    output.add(line.decode(errors="replace"))
                output.end()
                await tree.ended()
            finally:
                tree.kill()
                if transport:
                    transport.close()
