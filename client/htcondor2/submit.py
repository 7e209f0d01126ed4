"""Submit, a description that can be edited like a dict, and SubmitResult."""

# ruff: noqa: A002  Parameters have the names that HTCondor gives them.

import os
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any

from roost import classads
from roost.base.errors import UserError
from roost.config.macros import Lines, Location
from roost.jobs import attributes as attr
from roost.jobs.submit import Context, Description, Submission, expand
from roost.jobs.submit.description import Macros, SubmitReader
from roost.jobs.submit.queue import parse_queue_statement

from ..api.descriptions import Item, rows_of
from ..classad2 import ClassAd, ExprTree
from .dagman import dag_description, print_dag_options
from .enums import SubmitMethod
from .session import selected, translated

_NAME = "<Submit>"
_DEFAULT_COMMANDS = {"skip_filechecks": "warn"}
"""HTCondor's bindings queue a job whose executable is missing, and it is held when it starts."""


class Submit(MutableMapping[str, str]):
    """A submit description, from a dict, keywords, or a submit file's text up to its queue statement."""

    def __init__(
        self, input: Mapping[str, object] | str | None = None, queue: str | None = None, **kwargs: object
    ) -> None:
        self._commands: dict[str, tuple[str, str]] = {}
        self._queue = ""
        self._table = ""
        """The lines after the queue statement, which may list its items."""
        self._method: int = SubmitMethod.PythonBindings
        if isinstance(input, str):
            self._read(input)
        elif input is not None and not isinstance(input, Mapping):
            raise TypeError("input must be a dictionary, a string, or None")
        for key, value in {**(input if isinstance(input, Mapping) else {}), **kwargs}.items():
            self[key] = _text_of(key, value)
        if queue is not None:
            self.setQArgs(queue)

    @staticmethod
    def from_dag(filename: str, options: Mapping[str, int | bool | str] | None = None) -> "Submit":
        """The job that runs a DAG. `from_dag_options` lists the options."""
        return Submit(dag_description(filename, options or {}))

    from_dag_options = staticmethod(print_dag_options)

    def __getitem__(self, key: str) -> str:
        try:
            return self._commands[Macros.key(key)][1]
        except KeyError:
            raise KeyError(key) from None

    def __setitem__(self, key: str, value: str) -> None:
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError("keys and values must be strings")
        if key.lower() == "queue":
            raise ValueError("the queue statement is not a key: use setQArgs, or submit's count or itemdata")
        self._commands[Macros.key(key)] = ("MY." + key[1:] if key.startswith("+") else key, value)

    def __delitem__(self, key: str) -> None:
        del self._commands[Macros.key(key)]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._commands.values())

    def __len__(self) -> int:
        return len(self._commands)

    def __str__(self) -> str:
        return "".join(f"{name} = {value}\n" for name, value in self.items()) + self._statement()

    def __repr__(self) -> str:
        return f"Submit({self})"

    @translated()
    def expand(self, attr: str) -> str:
        return self._macros().expand(self[attr])

    def getQArgs(self) -> str:
        return self._queue

    def setQArgs(self, args: str) -> None:
        first, _, self._table = args.strip().partition("\n")
        self._queue = first[len("queue") :].strip() if _is_queue(first) else first

    @translated()
    def itemdata(self, qargs: str | None = None) -> Iterator[dict[str, str]] | None:
        """The variables of each item of the queue statement, or of `qargs`. None if it has no items."""
        if qargs is not None:
            return Submit(self, qargs).itemdata()
        macros = self._macros()
        text = macros.expand(self._queue)
        batch = parse_queue_statement(
            text, Lines(self._table, _NAME), os.getcwd(), warnings.warn, macros.needs_quotes
        )
        rows = [dict(zip(batch.names, batch.values(row), strict=True)) for row in range(len(batch.items))]
        return iter(rows) if batch.names else None

    def getSubmitMethod(self) -> int:
        return int(self._method)

    def setSubmitMethod(self, method_value: int = -1, allow_reserved_values: bool = False) -> None:
        if 0 <= method_value < SubmitMethod.UserSet and not allow_reserved_values:
            raise ValueError(
                "Submit method value must be 100 or greater, or allowed_reserved_values must be True."
            )
        self._method = method_value

    def issue_credentials(self) -> None:
        """Does nothing: submit commands that ask for credentials are refused on submission."""

    def jobs(
        self,
        count: int = 0,
        itemdata: Iterable[Item] | None = None,
        clusterid: int = 1,
        procid: int = 0,
        qdate: int = 0,
        owner: str = "",
    ) -> "JobAds":
        """The ads that a submission would queue. This needs no pool, and looks at no files."""
        return JobAds(self._dry_run(count, itemdata, clusterid, procid, qdate, owner), whole=True)

    def procs(
        self,
        count: int = 0,
        itemdata: Iterable[Item] | None = None,
        clusterid: int = 1,
        procid: int = 0,
        qdate: int = 0,
        owner: str = "",
    ) -> "JobAds":
        """As `jobs`, but each ad after the first has only what differs from the first."""
        return JobAds(self._dry_run(count, itemdata, clusterid, procid, qdate, owner), whole=False)

    @translated()
    def _dry_run(
        self, count: int, items: Iterable[Item] | None, cluster: int, first_proc: int, qdate: int, owner: str
    ) -> Submission:
        context = Context(selected().config, now=qdate or time.time(), owner=owner, touch_files=False)
        return self.make_jobs(context, cluster, count, self.items_for(count, items), first_proc)

    def items_for(self, count: int, given: Iterable[Item] | None) -> Iterable[Item] | None:
        """The items for `make_jobs`. A count replaces that of the queue statement, and leaves its items."""
        return Submit.itemdata(self) if count and given is None else given

    def make_jobs(
        self, context: Context, cluster: int, count: int, items: Iterable[Item] | None, first_proc: int = 0
    ) -> Submission:
        """What Schedd.submit queues. With a `count` of 0 and no `items`, the queue statement decides."""
        description = Description(_NAME, self._statement(), dict(self._commands.values()))
        made = expand(
            description,
            context,
            cluster,
            before=_DEFAULT_COMMANDS,
            count=count or None,
            items=rows_of(items),
            first_proc=first_proc,
            warn_unused=False,
        )
        if self._method < 0:
            made.cluster.pop("JobSubmitMethod", None)
        elif made.jobs:
            made.cluster["JobSubmitMethod"] = int(self._method)
        return made

    def _statement(self) -> str:
        return f"queue {self._queue}".rstrip() + "\n" + (self._table and self._table + "\n")

    def _macros(self) -> Macros:
        macros = Macros(Context(selected().config, now=time.time()), {})
        for name, value in self._commands.values():
            macros.assign(name, value, Location(_NAME))
        return macros

    def _read(self, text: str) -> None:
        try:
            macros = self._macros()
            statement = next(SubmitReader(macros).statements(text, _NAME), None)
        except UserError as error:
            raise ValueError(str(error)) from None
        self._commands = {key: (line.name, line.value) for key, line in macros.definitions.items()}
        if statement is None:
            return
        if not _is_queue(statement.text):
            raise ValueError(f"{statement.where}: this is not a command: {statement.text}")
        is_open = "(" in statement.text and not statement.text.endswith(")")
        self.setQArgs(
            "\n".join([statement.text, *(_through_closing_parenthesis(statement.lines) if is_open else ())])
        )


def _is_queue(line: str) -> bool:
    return line.lower().split(None, 1)[:1] == ["queue"]


def _through_closing_parenthesis(lines: Lines) -> Iterator[str]:
    for line in lines:
        yield line
        if line.startswith(")"):
            return


def _text_of(key: str, value: object) -> str:
    if isinstance(value, ClassAd | ExprTree):
        return classads.unparse(value.ad if isinstance(value, ClassAd) else value.expr, old=True)
    if not isinstance(value, str | int | float | os.PathLike):
        raise TypeError(f"the value of {key} must be a string")
    return str(value)


class JobAds(Iterator[ClassAd]):
    """The ads of `Submit.jobs` and `Submit.procs`."""

    def __init__(self, submission: Submission, whole: bool) -> None:
        self._shared = shared = submission.cluster
        self._wires = (
            shared | job if whole or not place else job for place, job in enumerate(submission.jobs)
        )

    def __next__(self) -> ClassAd:
        return ClassAd(classads.ClassAd.from_wire(next(self._wires)))

    def clusterad(self) -> ClassAd:
        return ClassAd(classads.ClassAd.from_wire(self._shared))


class SubmitResult:
    """What `Schedd.submit` queued. `submission` is set only if the jobs are still to be spooled."""

    def __init__(self, submission: Submission, spool: bool) -> None:
        self._shared: dict[str, Any] = submission.cluster
        self._size = submission.size
        self._first_proc: Any = submission.jobs[0][attr.PROC_ID]
        self.submission = submission if spool else None

    def cluster(self) -> int:
        return int(self._shared[attr.CLUSTER_ID])

    def first_proc(self) -> int:
        return int(self._first_proc)

    def num_procs(self) -> int:
        return self._size

    def clusterad(self) -> ClassAd:
        return ClassAd(classads.ClassAd.from_wire(self._shared))

    __int__ = cluster

    def __repr__(self) -> str:
        return (
            f"SubmitResult(cluster={self.cluster()}, first_proc={self._first_proc}, num_procs={self._size})"
        )
