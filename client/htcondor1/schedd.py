"""Version 1's Schedd: transactions, queries as iterators, and spooling by ads."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from roost.classads import Expr
from roost.config.settings.pool import FULL_HOSTNAME
from roost.protocol.addresses import contact

from .. import classad2, htcondor2
from ..api.descriptions import Item
from ..htcondor2.schedd import JobSpec
from ..htcondor2.session import translated
from ..htcondor2.unsupported import NO_RECORDS, unsupported
from ..jobs.spool import upload_inputs
from .adapter import adapted_class, to_version1
from .errors import HTCondorTypeError
from .submit import SubmitResult, record_ads
from .transaction import Transaction

_NO_RAW_ADS = "Roost queues jobs from an htcondor.Submit, and not from ClassAds."


class DaemonLocation(NamedTuple):
    type: htcondor2.DaemonType
    address: str
    version: str


class QueryIterator(Iterator[classad2.ClassAd]):
    """A query's ads. All have arrived, so no call blocks."""

    def __init__(self, ads: Iterable[classad2.ClassAd], name: str = "") -> None:
        self._ads = list(map(to_version1, ads))[::-1]
        self._name = name

    def __next__(self) -> Any:
        if not self._ads:
            raise StopIteration("All ads processed")
        return self._ads.pop()

    next = __next__

    def nextAdsNonBlocking(self) -> list[classad2.ClassAd]:
        return list(self)

    def done(self) -> bool:
        return not self._ads

    def tag(self) -> str:
        return self._name


def poll(queries: Iterable[QueryIterator], timeout_ms: int = 20_000) -> Iterator[QueryIterator]:
    return iter(queries)


@adapted_class
class Schedd(htcondor2.Schedd):
    def __init__(self, location_ad: classad2.ClassAd | DaemonLocation | None = None) -> None:
        super().__init__(None if isinstance(location_ad, DaemonLocation) else location_ad)
        self._transaction = Transaction(self._client)

    @property
    def location(self) -> DaemonLocation:
        address = contact(self._client.config[FULL_HOSTNAME], "schedd")
        return DaemonLocation(htcondor2.DaemonType.Schedd, address, htcondor2.version())

    def transaction(self, flags: int = 0, continue_txn: bool = False) -> Transaction:
        """A new transaction, or with `continue_txn` the open one. It is durable, whatever `flags` says."""
        if not (continue_txn and self._transaction.is_open):
            self._transaction = Transaction(self._client)
        return self._transaction

    def submit(  # type: ignore[override]
        self,
        description: htcondor2.Submit,
        count: int = 0,
        spool: bool = False,
        ad_results: list[Any] | None = None,
        itemdata: Iterable[Item] | None = None,
    ) -> SubmitResult:
        if not isinstance(description, htcondor2.Submit):
            raise HTCondorTypeError(_NO_RAW_ADS)
        with Transaction(self._client) as transaction:
            made = transaction.add(description, count, itemdata, spool, late=ad_results is None)
        record_ads(made, ad_results)
        return SubmitResult(made, spool)

    @translated()
    def spool(self, ad_list: Iterable[classad2.ClassAd]) -> None:  # type: ignore[override]
        """Send the input files of the jobs that `Submit.jobs` or `ad_results` gave."""
        if isinstance(ad_list, htcondor2.SubmitResult):
            return super().spool(ad_list)
        with self._client.borrow() as pool:
            upload_inputs(pool, (ad.ad for ad in ad_list))
        return None

    def query(
        self,
        constraint: str | classad2.ExprTree | None = None,
        projection: Sequence[str] = (),
        callback: Callable[[classad2.ClassAd], Any] | None = None,
        limit: int = -1,
        opts: htcondor2.QueryOpt = htcondor2.QueryOpt.Default,
    ) -> list[Any]:
        return super().query(
            constraint, projection, callback and (lambda ad: callback(to_version1(ad))), limit, opts
        )

    def xquery(
        self,
        constraint: str | classad2.ExprTree | None = None,
        projection: Sequence[str] = (),
        limit: int = -1,
        opts: htcondor2.QueryOpt = htcondor2.QueryOpt.Default,
        name: str | None = None,
    ) -> QueryIterator:
        return QueryIterator(super().query(constraint, projection, None, limit, opts), name or self._name)

    def history(self, *arguments: Any, **keywords: Any) -> Any:
        return QueryIterator(super().history(*arguments, **keywords))

    def edit(self, job_spec: JobSpec, attr: Any, value: object = None, flags: Any = 0) -> int:
        """Set an attribute, or those of a mapping, and count the jobs. In a transaction the count is 0."""
        values = attr if isinstance(attr, Mapping) else {attr: value}
        if isinstance(attr, classad2.ClassAd):
            values = {name: classad2.ExprTree(Expr.of(stored)) for name, stored in attr.ad.items()}
        edit = partial(self._edit, job_spec, values)
        if not self._transaction.is_open:
            return edit()
        self._transaction.defer(edit)
        return 0

    def edit_multiple(self, edits: Iterable[classad2.ClassAd], flags: int = 0) -> int:
        """Apply each ad's other attributes to the job that its ClusterId and ProcId name."""
        total = 0
        for ad in edits:
            values = classad2.ClassAd(ad.ad.flattened())
            job = ".".join(str(values.pop(name)) for name in ("ClusterId", "ProcId") if name in values)
            total += self.edit([job], values)
        return total

    def query_users(
        self, constraint: str | classad2.ExprTree = "", projection: Sequence[str] = (), limit: int = -1
    ) -> list[classad2.ClassAd]:
        return super().queryUserAds(constraint, projection, None, limit)

    submitMany = insert_jobs = unsupported(_NO_RAW_ADS)
    enable_users = enable_users_matching = disable_users = disable_users_matching = unsupported(NO_RECORDS)
    negotiate = unsupported("Only Roost's own negotiator gives a schedd matches.")
