"""Expanding a submit description into one cluster of job ads. Nothing is written, so errors need no undo."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from roost.base.errors import UserError
from roost.classads import WireAd
from roost.config.macros import Definition, Lines, Location, MacroError, Statement
from roost.config.settings import submit as settings

from ..status import MATERIALIZE_LIMITS
from .commands import BY_NAME
from .context import Context
from .description import Description, Macros, SubmitReader
from .draft import RuleCache, Warnings
from .job_maker import JOB_NUMBERS, JobMaker, Recipe
from .queue import QueueRows, parse_queue_statement, rows_of

if TYPE_CHECKING:
    from .recipe import RecipeWriter

MAX_JOBS = 1_000_000
MAX_DIFFERING_CHARS = 128 * 2**20
FACTORY_FIRST_JOBS = 1000
"""How many of a factory's jobs are made at submission, so that most mistakes are refused at once."""

_NOT_DEFINABLE = ("cluster", "process")
_DAG_KEYWORDS = frozenset({"job", "parent", "splice", "subdag", "vars", "script", "submit-description"})
_IN_COMMANDS = Location("<commands>")
_DAG_MACROS = frozenset({"job", "retry", "dag_status", "failed_count"})

Commands = Description | Mapping[str, object]


class Submission(NamedTuple):
    """The ads of one cluster. Each of `jobs` holds its ProcId and what differs from `cluster`.

    With no jobs, `cluster` is empty.
    """

    cluster: WireAd
    jobs: list[WireAd]
    warnings: list[str]
    size: int
    """How many jobs there are. With a recipe, `jobs` may hold only the first of them."""
    recipe: Recipe | None = None


def expand(
    description: Description,
    context: Context,
    cluster_id: int,
    *,
    before: Commands | None = None,
    after: Commands | None = None,
    queue: str | None = None,
    count: int | None = None,
    items: Sequence[Mapping[str, object]] | None = None,
    first_proc: int = 0,
    max_jobs: int | None = None,
    warn_unused: bool | None = None,
) -> Submission:
    """The jobs that a description asks for. Raises UserError.

    `before` is read ahead of the description, and `after` ahead of each queue statement. `queue` is what
    follows that word, for a description that has no such statement. `count` and `items`, the variables of
    each row, take the place of the description's own queue statement.
    """
    expansion = _Expansion(description, context, cluster_id, first_proc, after, max_jobs)
    expansion.define(before)
    statements = expansion.queue_statements()
    if count is not None or items is not None:
        next(statements, None)
        expansion.define(after)
        expansion.add(rows_of(1 if count is None else count, items), Location(description.name))
    elif queue is not None:
        if statement := next(statements, None):
            raise _syntax_error(
                statement.where, "-queue argument conflicts with queue statement in submit file"
            )
        expansion.queue(queue, Location("-queue"), None)
    else:
        for statement in statements:
            expansion.queue(statement.text[len("queue") :], statement.where, statement.lines)
    return expansion.finish(
        context[settings.WARN_ON_UNUSED_SUBMIT_FILE_MACROS] if warn_unused is None else warn_unused
    )


class _Expansion:
    def __init__(
        self,
        description: Description,
        context: Context,
        cluster_id: int,
        first_proc: int,
        after: Commands | None,
        max_jobs: int | None,
    ) -> None:
        self._description = description
        self._context = context
        self._cluster_id = cluster_id
        self._first_proc = first_proc
        self._after = after
        self._max_jobs = max_jobs
        built_in = dict.fromkeys(JOB_NUMBERS, "0")
        built_in.update(
            cluster=str(cluster_id), submit_file=description.path, submit_time=str(int(context.now))
        )
        self._macros = Macros(context, built_in)
        self._reader = SubmitReader(self._macros)
        self._warnings = Warnings()
        self._rule_cache = RuleCache()
        self._cluster: WireAd = {}
        self._jobs: list[WireAd] = []
        self._size = 0
        self._recipe: RecipeWriter | None = None
        self._differing_chars = 0
        self._queued_with: dict[str, Definition] | None = None

    def define(self, commands: Commands | None) -> None:
        if isinstance(commands, Description):
            for statement in commands.statements(self._reader):
                raise _unknown_line(statement)
        elif commands:
            for name, value in commands.items():
                self._macros.assign(name, str(value), _IN_COMMANDS)

    def queue_statements(self) -> Iterator[Statement]:
        for statement in self._description.statements(self._reader):
            if statement.text.split(None, 1)[0].lower() != "queue":
                raise _unknown_line(statement)
            if statement.where.path != self._description.name:
                raise _syntax_error(statement.where, "Queue statement not allowed in include file or command")
            yield statement
            if statement.lines.where.line >= self._description.last_line:
                return  # HTCondor stops here too, and so lets an `if` around the rest of a file go unclosed.

    def queue(self, text: str, where: Location, lines: Lines | None) -> None:
        self.define(self._after)
        try:
            queued = parse_queue_statement(
                self._macros.expand(text).strip(),
                lines,
                self._context.folder,
                self._warnings.add,
                self._macros.needs_quotes,
            )
        except MacroError as error:
            raise _syntax_error(where, error.problem, error.expected, error.hint) from None
        self.add(queued, where)

    def add(self, queued: QueueRows, where: Location) -> None:
        macros = self._macros
        self._check_size(self._size + queued.size, where)
        self._queued_with = dict(macros.definitions)
        if not queued.size:
            return
        for key in _NOT_DEFINABLE:
            macros.definitions.pop(key, None)
        for name in queued.names:
            macros.assign(name, "", where)
        self._add_jobs(JobMaker(macros, queued, self._cluster, self._warnings, self._rule_cache))
        self._size += queued.size
        for name in queued.names:
            if (
                Macros.key(name) not in macros.used
                and self._context[settings.WARN_ON_UNUSED_SUBMIT_FILE_MACROS]
            ):
                self._warnings.add(f"the Queue variable '{name}' was unused by condor_submit. Is it a typo?")
        macros.row, macros.definitions, macros.folder = {}, dict(self._queued_with), self._context.folder

    def _add_jobs(self, maker: JobMaker) -> None:
        first_proc = self._first_proc + self._size
        jobs = maker.jobs(first_proc)
        first = next(jobs)  # Even a factory checks the first job of each statement.
        if (
            not self._size
            and self._context.late
            and any(name in self._cluster for name in MATERIALIZE_LIMITS)
        ):
            from .recipe import RecipeWriter

            self._recipe = RecipeWriter(self._macros, self._rule_cache.sizes_kib)
        wanted = FACTORY_FIRST_JOBS - len(self._jobs) if self._recipe else None
        for job in islice(chain([first], jobs), wanted):
            self._add_job(job)
        if self._recipe:
            self._recipe.add(maker, first_proc)

    def _add_job(self, job: WireAd) -> None:
        for value in job.values():
            if isinstance(value, (str, bytes)):
                self._differing_chars += len(value)
        if self._differing_chars > MAX_DIFFERING_CHARS:
            raise UserError(
                f"The jobs differ from each other by over {MAX_DIFFERING_CHARS:,} characters.",
                hint="Submit them in parts. With getenv, a variable that differs repeats all the others.",
            )
        self._jobs.append(job)

    def _check_size(self, size: int, where: Location) -> None:
        limits = {
            "-maxjobs": self._max_jobs or 0,
            settings.SUBMIT_MAX_PROCS_IN_CLUSTER.name: self._context[settings.SUBMIT_MAX_PROCS_IN_CLUSTER],
            "the limit for one submission": MAX_JOBS,
        }
        for name, limit in limits.items():
            if 0 < limit < size:
                raise UserError(
                    f"Number of submitted jobs would exceed {name} ({limit})\n  At {where}: {size:,} jobs.",
                    hint="Submit them in parts, or give each job more of the work.",
                )

    def finish(self, warn_unused: bool) -> Submission:
        name = self._description.name
        if self._queued_with is None:
            raise UserError(
                f'"{name}" doesn\'t contain any "queue" commands -- no jobs queued',
                hint="End the description with the line: queue",
            )
        if not self._jobs:
            self._warnings.add(f'"{name}" has only empty "queue" commands -- no jobs queued')
        elif warn_unused:
            self._warn_of_unused_lines(self._queued_with)
        recipe = self._recipe.finish(self._cluster) if self._recipe else None
        if self._cluster.get("JobMaterializeMaxIdle") is not None:
            self._cluster.setdefault("JobMaterializeLimit", self._size)
        warnings = [*self._reader.warnings, *self._warnings.texts]
        return Submission(self._cluster, self._jobs, warnings, self._size, recipe)

    def _warn_of_unused_lines(self, queued_with: dict[str, Definition]) -> None:
        for key, line in self._macros.definitions.items():
            if self._warnings.is_full:
                return
            if queued_with.get(key) != line:
                advice = "It comes after the last queue statement."
            elif key in self._macros.used or key in _DAG_MACROS:
                continue
            elif key.startswith("submit."):
                advice = "Leave out SUBMIT., which Roost does not take for a prefix."
            elif "." in key:
                continue
            else:
                advice = _advice_for_unused(key)
            self._warnings.add(
                f"the line '{line.name} = {line.value}' was unused by condor_submit. Is it a typo?"
                f"\n  At {line.where}. {advice}".rstrip()
            )


def _advice_for_unused(key: str) -> str:
    if key in _NOT_DEFINABLE:
        return f"$({key.title()}) is always part of the job's id. Choose another name."
    if command := BY_NAME.get(key):
        return command.note or "It has no effect with this job's other commands."
    from roost.base.spelling import nearest

    meant = nearest(key, (name for command in BY_NAME.values() for name in (command.name, *command.aliases)))
    return f"The nearest command is {BY_NAME[meant].name}." if meant else ""


def _syntax_error(where: Location, problem: str, expected: str = "", hint: str = "") -> UserError:
    place = f"on Line {where.line} of submit file" if where.line else f"in {where}"
    return UserError(f"{place}: {problem}\n  At {where}.", expected=expected, hint=hint)


def _unknown_line(statement: Statement) -> UserError:
    word, *rest = statement.text.split(None, 1)
    if word.lower() in _DAG_KEYWORDS:
        return UserError(
            "A DAG file was provided. Please provide a submit file or use condor_submit_dag."
            f"\n  At {statement.where}: {statement.text}"
        )
    return _syntax_error(
        statement.where,
        f"this is not a command: {statement.text}",
        expected="NAME = VALUE, or a queue statement",
        hint=f"Perhaps: {word} = {''.join(rest)}" if rest and word.lower() in BY_NAME else "",
    )
