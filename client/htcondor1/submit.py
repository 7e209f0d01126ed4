"""Version 1's Submit, which takes any value and queues its jobs in a transaction."""

# ruff: noqa: A001, A002  Parameters have the names that HTCondor gives them.

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from roost.jobs.submit import Submission

from .. import classad2, htcondor2
from ..api.descriptions import Item
from ..htcondor2.submit import JobAds
from .adapter import adapted, adapted_class, to_version1
from .errors import raising

if TYPE_CHECKING:
    from .transaction import Transaction

_prints_queue = ContextVar("prints_queue", default=False)


@contextmanager
def printing_queue_statement() -> Iterator[None]:
    """Have `str(Submit)` always end in a queue statement, for code that was written for version 2."""
    token = _prints_queue.set(True)
    try:
        yield
    finally:
        _prints_queue.reset(token)


@adapted_class
class SubmitResult(htcondor2.SubmitResult):
    """What `Schedd.submit` or `Submit.queue_with_itemdata` queued."""


class SubmitJobsIterator(Iterator[classad2.ClassAd]):
    def __init__(self, ads: JobAds) -> None:
        self._ads = ads

    def __next__(self) -> Any:
        return to_version1(next(self._ads))

    def clusterad(self) -> Any:
        return to_version1(self._ads.clusterad())


class Submit(htcondor2.Submit):
    def __init__(self, input: Mapping[Any, object] | str | None = None, **kwargs: object) -> None:
        if isinstance(input, Mapping):
            input = {_text(key): _text(value) for key, value in input.items()}
        with raising():
            super().__init__(input)
        self.update({key: _text(value) for key, value in kwargs.items()})

    @staticmethod
    @adapted
    def from_dag(filename: str, options: Mapping[str, int | bool | str] | None = None) -> "Submit":
        return Submit(str(htcondor2.Submit.from_dag(filename, options)))

    def __setitem__(self, key: str, value: object) -> None:
        super().__setitem__(_text(key), _text(value))

    def __str__(self) -> str:
        text = super().__str__()
        return text if _prints_queue.get() or self.getQArgs() else text.removesuffix("queue\n")

    def keys(self) -> Any:
        return list(self)

    def itemdata(self, qargs: str | None = None) -> Iterator[dict[str, str]]:
        with raising():
            return super().itemdata(qargs or None) or iter(())

    def jobs(self, *arguments: Any, **keywords: Any) -> Any:
        return SubmitJobsIterator(adapted(super().jobs)(*arguments, **keywords))

    def procs(self, *arguments: Any, **keywords: Any) -> Any:
        return SubmitJobsIterator(adapted(super().procs)(*arguments, **keywords))

    def queue(self, txn: "Transaction", count: int = 0, ad_results: list[Any] | None = None) -> int:
        """Add the jobs to a transaction, and return their cluster's id."""
        made = txn.add(self, count, None)
        record_ads(made, ad_results)
        return SubmitResult(made, spool=False).cluster()

    def queue_with_itemdata(
        self, txn: "Transaction", count: int = 1, itemdata: Iterable[Item] | None = None, spool: bool = False
    ) -> SubmitResult:
        return SubmitResult(txn.add(self, count, itemdata, spool), spool)


def record_ads(submission: Submission, ad_results: list[Any] | None) -> None:
    if ad_results is not None:
        ad_results += SubmitJobsIterator(JobAds(submission, whole=True))


def _text(value: object) -> str:
    if isinstance(value, classad2.ClassAd):
        return repr(value)
    return value.decode() if isinstance(value, bytes) else "undefined" if value is None else str(value)
