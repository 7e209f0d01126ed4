"""Late materialization: storing what a submission's jobs are made from, and making them later.

Includes, conditions and the source of the rows are read at submission. A recipe holds the resulting macros,
with the submitter's time, settings and environment, so that it gives the same jobs anywhere. Making a job
looks at the job's own files, as a submission does, and so must run with the owner's rights.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import islice

from msgspec import Struct, msgpack

from roost.base.errors import UserError
from roost.classads import WireAd
from roost.config import Config
from roost.config.macros import Definition, Location
from roost.config.macros.expansion import using_environment
from roost.config.settings import pool, section, transfer

from .context import Context
from .description import FROM_CONFIGURATION, Macros
from .draft import Draft, RuleCache, Warnings
from .job_maker import JobMaker, Recipe
from .queue import Item, QueueRows
from .rules.credentials import CREDENTIAL_VARIABLES
from .rules.program import inherited_variables
from .table import TableFormat

ROWS_PER_PART = 2000
MAX_BATCH_BYTES = 4 << 20

_OTHER_SETTINGS = (pool.FILESYSTEM_DOMAIN, pool.SHARED_POOL, pool.TIMEZONE, transfer.SIGN_S3_URLS)
_VARIABLE = re.compile(r"\$ENV\(([\w./]*)(\$?)")


class _Shared(Struct, array_like=True):
    """What all of a submission's jobs depend on."""

    cluster: WireAd
    built_in: dict[str, str]
    now: float
    folder: str
    owner: str
    zone: str
    utc_offset_s: float
    touch_files: bool
    check_files: bool
    allow_crlf_script: bool
    settings: list[tuple[str, str, bool]]
    """Each name, its value, and whether that was set and is not a default."""
    environment: dict[bytes, bytes]
    sizes_kib: dict[str, int]


class _Part(Struct, array_like=True):
    """Some rows of one queue statement, with the macros that were defined at that statement."""

    definitions: dict[str, Definition]
    commands: list[str]
    first_proc: int
    count: int
    names: list[str]
    indexes: tuple[int, int, int]
    items: list[Item]
    layout: TableFormat
    path: str
    lines: list[int]


class RecipeWriter:
    """Gathers a submission's queue statements into a `Recipe`."""

    def __init__(self, macros: Macros, sizes_kib: Mapping[str, int]) -> None:
        """`sizes_kib` has the first job's files, which keep the size that they had at submission."""
        self._macros = macros
        self._sizes_kib = dict(sizes_kib)
        self._parts: dict[int, bytes] = {}
        self._jobs_per_row = 0
        self._varying: set[str] = set()
        self._environment: dict[str, str] = {}
        self._named: set[str] = set()

    def add(self, maker: JobMaker, first_proc: int) -> None:
        """Add a statement, with the macros as they now are."""
        macros, queued = self._macros, maker.queued
        self._jobs_per_row = queued.count_ if queued.names and not self._parts else 0
        self._varying |= maker.varying_attributes()
        self._keep_variables_named(" ".join(line.value for line in macros.definitions.values()))
        self._keep_inherited_variables(maker.draft)
        for start in range(0, len(queued.items), ROWS_PER_PART):
            rows, proc = slice(start, start + ROWS_PER_PART), first_proc + start * queued.count_
            indexes = queued.indexes[rows]
            part = _Part(
                macros.definitions,
                list(macros.commands),
                proc,
                queued.count_,
                list(queued.names),
                (indexes.start, indexes.stop, indexes.step),
                list(queued.items[rows]),
                queued.layout,
                queued.path,
                list(queued.lines[rows]),
            )
            self._parts[proc] = encoded = _encode(part)
            if b"$ENV(" in encoded:
                self._keep_variables_named(str(part.items))

    def finish(self, cluster: WireAd) -> Recipe:
        context = self._macros.context
        shared = _Shared(
            cluster,
            self._macros.built_in,
            context.now,
            context.folder,
            context.owner,
            getattr(context.zone, "key", ""),
            _utc_offset_s(context.now, context.zone),
            context.touch_files,
            context.check_files,
            context.allow_crlf_script,
            list(_settings_of(context)),
            {os.fsencode(name): os.fsencode(value) for name, value in self._environment.items()},
            self._sizes_kib,
        )
        return Recipe(_encode(shared), self._parts, sorted(self._varying), self._jobs_per_row)

    def _keep_variables_named(self, text: str) -> None:
        """Keep what $ENV() reads. The rest of the environment may hold secrets, and stays here."""
        environment = self._macros.context.environment
        for name, is_computed in _VARIABLE.findall(text):
            if is_computed:
                self._environment.update(environment)
            elif name in environment and name not in self._named:
                self._named.add(name)
                self._environment[name] = environment[name]
                self._keep_variables_named(environment[name])

    def _keep_inherited_variables(self, draft: Draft) -> None:
        environment = draft.context.environment
        if "getenv" in draft.lines and draft.varies("getenv"):
            self._environment.update(environment)
        else:
            self._environment.update(inherited_variables(draft, draft.text("getenv")))
        self._environment.update(
            (name, environment[name]) for name in CREDENTIAL_VARIABLES & environment.keys()
        )


def make_jobs(shared: bytes, part: bytes, first_proc: int, count: int) -> tuple[list[WireAd], str]:
    """Make up to `count` jobs of a part. If one cannot be made, return those before it, and the reason."""
    common, rows = msgpack.decode(shared, type=_Shared), msgpack.decode(part, type=_Part)
    macros = Macros(_context_of(common), common.built_in)
    macros.definitions, macros.commands = rows.definitions, dict.fromkeys(rows.commands)
    queued = QueueRows(
        rows.count, rows.names, range(*rows.indexes), rows.items, rows.layout, rows.path, rows.lines
    )
    cache = RuleCache()
    cache.sizes_kib = common.sizes_kib
    maker = JobMaker(macros, queued, common.cluster, Warnings(), cache)
    jobs, size = [], 0
    try:
        with using_environment(macros.context.environment):
            for job in islice(maker.jobs(rows.first_proc, first_proc - rows.first_proc), count):
                jobs.append(job)
                if (size := size + len(msgpack.encode(job))) > MAX_BATCH_BYTES:
                    break
    except UserError as error:
        return jobs, str(error)
    return jobs, ""


def _settings_of(context: Context) -> Iterator[tuple[str, str, bool]]:
    """The settings that submit rules may read. The rest of the configuration may hold secrets."""
    settings = (*section("submit").values(), *_OTHER_SETTINGS)
    for name in sorted({*context.names_read(), *FROM_CONFIGURATION, *(each.name for each in settings)}):
        with suppress(UserError):  # A setting that is broken has not been read, or submission had failed.
            definition = context.config.definition(name)
            yield name, context.config.text(name) or "", definition is not None


def _context_of(shared: _Shared) -> Context:
    config = Config("SUBMIT")
    for name, value, is_set in shared.settings:
        literal = value.replace("$", "$(DOLLAR)")
        if is_set:
            config.define(name, literal, Location("the submitter's configuration"))
        else:
            config.predefine(name, literal)
    zone: tzinfo | str | None = shared.zone or None
    if zone is None and _utc_offset_s(shared.now, None) != shared.utc_offset_s:
        zone = timezone(timedelta(seconds=shared.utc_offset_s))
    return Context(
        config,
        now=shared.now,
        folder=shared.folder,
        owner=shared.owner,
        environment={os.fsdecode(name): os.fsdecode(value) for name, value in shared.environment.items()},
        zone=zone,
        touch_files=shared.touch_files,
        check_files=shared.check_files,
        allow_crlf_script=shared.allow_crlf_script,
    )


def _utc_offset_s(now: float, zone: tzinfo | None) -> float:
    return (datetime.fromtimestamp(now, zone).astimezone(zone).utcoffset() or timedelta()).total_seconds()


def _encode(value: _Shared | _Part) -> bytes:
    try:
        return msgpack.encode(value)
    except UnicodeEncodeError as error:
        raise UserError(f"This is not UTF-8 text: {error.object!a}") from None
