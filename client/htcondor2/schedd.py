"""Schedd: submitting, querying and changing jobs."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Any

from roost import classads
from roost.config.settings.pool import SCHEDD_NAME, UID_DOMAIN
from roost.jobs.epochs import EPOCH, types_named
from roost.jobs.status import Status
from roost.protocol.messages import requests
from roost.protocol.messages.common import WHOLE_CLUSTER

from ..api.descriptions import Item
from ..api.results import select
from ..classad2 import ClassAd, ClassAdException, ExprTree
from ..jobs import submission
from ..jobs.ids import NO_JOB, id_clause, job_id
from ..jobs.ids import constraint as wire_constraint
from ..jobs.job_groups import MATCHING_ATTRIBUTES, job_groups
from ..jobs.job_sets import job_set_ads
from ..pool import Pool
from ..transport.identity import user_name
from .enums import JobAction, QueryOpt, TransactionFlag
from .session import HTCondorException, selected, translated
from .submit import Submit, SubmitResult
from .unsupported import NO_CREDENTIALS, NO_EXPORT, NO_OCUS, NO_RECORDS, unsupported

JobSpec = list[str] | str | int | ExprTree
"""Ids such as "12" and "12.3", or a constraint."""

_OWN_ITEMS: Any = object()
_COUNTED_STATUSES = [status for status in Status if status is not Status.TRANSFERRING_OUTPUT]
_GROUPING = QueryOpt.AutoCluster | QueryOpt.GroupBy
_QUERY_OPTIONS = _GROUPING | QueryOpt.DefaultMyJobsOnly | QueryOpt.SummaryOnly | QueryOpt.IncludeJobsetAds
_DEFAULT_REASON = "Python-initiated action"
_ACTIONS: dict[JobAction, requests.JobAction] = {
    JobAction.Hold: "hold",
    JobAction.Release: "release",
    JobAction.Remove: "remove",
    JobAction.RemoveX: "force_remove",
    JobAction.Vacate: "vacate",
    JobAction.VacateFast: "vacate_fast",
    JobAction.Suspend: "suspend",
    JobAction.Continue: "continue",
}
_TOTALS: dict[requests.Obstacle, str] = {
    "not_found": "TotalNotFound",
    "wrong_status": "TotalBadStatus",
    "already_done": "TotalAlreadyDone",
    "denied": "TotalPermissionDenied",
    "limit_exceeded": "TotalLimitExceeded",
}


class Schedd:
    """The pool's own schedd, or the one of an ad that `Collector.locate` gave."""

    @translated()
    def __init__(self, location: ClassAd | None = None) -> None:
        if location is not None and not isinstance(location, ClassAd):
            raise TypeError("location must be a ClassAd")
        self._client = selected()
        own_name = self._client.config[SCHEDD_NAME]
        self._name: str = own_name if location is None else location["Name"]
        if self._name != own_name:
            self._client = selected(self._name)

    @translated()
    def submit(
        self,
        description: Submit,
        count: int = 0,
        spool: bool = False,
        itemdata: Iterable[Item] | None = _OWN_ITEMS,
        queue: str | None = None,
    ) -> SubmitResult:
        """`count` jobs for each item. What is not given comes from the description's queue statement."""
        if not isinstance(description, Submit):
            raise TypeError("description must be an htcondor2.Submit object")
        if count < 0:
            raise ValueError("count cannot be negative")
        if queue is not None:
            if count or itemdata is not _OWN_ITEMS:
                raise ValueError("queue and count/itemdata are mutually exclusive")
            method, description = description.getSubmitMethod(), Submit(description, queue)
            description.setSubmitMethod(method, allow_reserved_values=True)
        if itemdata is _OWN_ITEMS:
            itemdata = description.items_for(count, None)
        else:
            count = count or 1
        make_jobs = partial(description.make_jobs, count=count, items=itemdata)
        with self._client.borrow() as pool:
            made = submission.submit(pool, make_jobs, spool=spool, check_files=False)
        if not made.jobs:
            raise HTCondorException("The description queues no jobs.")
        for warning in made.warnings:
            warnings.warn(warning, stacklevel=3)
        return SubmitResult(made, spool)

    @translated()
    def spool(self, result: SubmitResult) -> None:
        if result.submission is None:
            raise ValueError("result must have come from submit() with spool set")
        with self._client.borrow() as pool:
            submission.send_inputs(pool, result.submission)

    @translated()
    def retrieve(self, job_spec: JobSpec) -> None:
        jobs, where = _ids_or_constraint(job_spec)
        self._client.retrieve(jobs, where=where)

    @translated()
    def query(
        self,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] = (),
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
        opts: QueryOpt = QueryOpt.Default,
    ) -> list[Any]:
        """The ads, or those results of `callback` that are not None."""
        if missing := QueryOpt(opts) & ~_QUERY_OPTIONS:
            raise HTCondorException(f"Roost has no QueryOpt.{missing.name}.")
        selection = select(None, expression_of(constraint))
        if opts & QueryOpt.DefaultMyJobsOnly:
            selection.owners = [user_name(self._client.config)]
        with self._client.borrow() as pool:
            if opts & QueryOpt.SummaryOnly:
                ads = [_summary(pool, selection)]
            elif opts & _GROUPING:
                ads = _groups(pool, selection, projection, opts)[: limit if limit >= 0 else None]
            else:
                ads = list(
                    map(ClassAd, pool.jobs(selection, names_of(projection), limit if limit >= 0 else None))
                )
            if opts & QueryOpt.IncludeJobsetAds:
                ads += _matching(job_set_ads(pool, selection.owners), constraint, pool.now)
        for ad in ads:
            ad.ad["ServerTime"] = int(pool.now)
        return _through(callback, ads)

    @translated()
    def queryUserAds(
        self,
        constraint: str | ExprTree = "",
        projection: Sequence[str] = (),
        callback: Callable[[ClassAd], Any] | None = None,
        limit: int = -1,
    ) -> list[Any]:
        """An ad for each user who has jobs in the queue, with their counts."""
        with self._client.borrow() as pool:
            totals = pool.summary(requests.Selection([NO_JOB])).totals
        domain = self._client.config[UID_DOMAIN]
        ads = [_user_ad(owner, domain, counts) for owner, counts in sorted(totals.items())]
        return _through(callback, _matching(ads, constraint, pool.now)[: limit if limit >= 0 else None])

    @translated()
    def get_claims(
        self, constraint: str | ExprTree | None = None, projection: Sequence[str] = ()
    ) -> list[ClassAd]:
        """The ads of the slots that this schedd has claimed."""
        ours = f"RemoteScheddName == {classads.unparse(self._name)}"
        wanted = wire_constraint(expression_of(constraint)) or "true"
        with self._client.borrow() as pool:
            return list(map(ClassAd, pool.ads("Machine", f"{ours} && ({wanted})", names_of(projection))))

    @translated()
    def history(
        self,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: int | str | ExprTree | None = None,
    ) -> list[ClassAd]:
        """Jobs that have left the queue, latest first, back to but without the first that `since` names."""
        return self._history(constraint, projection, match, since)

    @translated()
    def jobEpochHistory(
        self,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: int | str | ExprTree | None = None,
        **kwargs: str | Sequence[str],
    ) -> list[ClassAd]:
        """As `history`, with an ad for each run. `ad_type` selects other records, such as "TRANSFER"."""
        names = kwargs.get("ad_type") or EPOCH
        types = types_named(names if isinstance(names, str) else ",".join(names))
        return self._history(constraint, projection, match, since, types)

    def _history(
        self,
        constraint: str | ExprTree | None,
        projection: Sequence[str],
        match: int,
        since: int | str | ExprTree | None,
        epoch_types: Sequence[str] = (),
    ) -> list[ClassAd]:
        wanted, names, limit = expression_of(constraint), names_of(projection), match if match > 0 else None
        with self._client.borrow() as pool:
            if since is None:
                ads = pool.history(select(None, wanted), names, limit, epoch_types=epoch_types)
                return list(map(ClassAd, ads))
            return list(
                map(ClassAd, _history_since(pool, wanted, _stop_at(since), names, limit, epoch_types))
            )

    @translated()
    def act(
        self, action: JobAction, job_spec: JobSpec, reason: str | tuple[str, int | str] | None = None
    ) -> ClassAd:
        """Act on jobs and count the outcomes. For a hold, `reason` may be a (text, subcode) pair."""
        if not isinstance(action, JobAction):
            raise TypeError("action must be a JobAction")
        text, subcode = reason if isinstance(reason, tuple) else (reason or _DEFAULT_REASON, 0)
        selection = select(*_ids_or_constraint(job_spec))
        with self._client.borrow() as pool:
            acted = pool.act(_ACTIONS[action], selection, text, int(subcode))
        # HTCondor counts a job that it leaves alone only if its whole id was given.
        named_by_id = {job for job in selection.ids if job.proc != WHOLE_CLUSTER} - {NO_JOB}
        obstacles = Counter(obstacle for job, obstacle in acted.unchanged if job in named_by_id)
        totals = {name: obstacles[obstacle] for obstacle, name in _TOTALS.items()}
        changed = {"TotalSuccess": len(acted.changed), "TotalChangedAds": int(bool(acted.changed))}
        return ClassAd({**totals, **changed, "TotalError": 0, "TotalJobAds": 0})

    def edit(
        self,
        job_spec: JobSpec,
        attr: str,
        value: str | ExprTree,
        flags: TransactionFlag = TransactionFlag.Default,
    ) -> int:
        """Set an attribute to an expression, and count the jobs. It is durable, whatever `flags` says."""
        return self._edit(job_spec, {attr: value})

    @translated()
    def _edit(self, job_spec: JobSpec, values: Mapping[str, object]) -> int:
        jobs, where = _ids_or_constraint(job_spec)
        expressions = {name: _parsed(value) for name, value in values.items()}
        if not (edited := self._client.edit(jobs, expressions, where=where)):
            raise HTCondorException(f"Unable to edit jobs matching {job_spec}: there are none.")
        return len(edited)

    def reschedule(self) -> None:
        """Does nothing: every change already starts a negotiation cycle."""

    daemonHistory = unsupported("Roost keeps no history of its daemons' ads.")
    refreshGSIProxy = unsupported(NO_CREDENTIALS)
    export_jobs = import_exported_job_results = unexport_jobs = unsupported(NO_EXPORT)
    create_ocu = query_ocu = remove_ocu = unsupported(NO_OCUS)
    addUserRec = enableUserRec = disableUserRec = updateUserRec = removeUserRec = unsupported(NO_RECORDS)
    addProjectRec = enableProjectRec = disableProjectRec = updateProjectRec = unsupported(NO_RECORDS)
    removeProjectRec = queryProjectAds = unsupported(NO_RECORDS)


def _through(callback: Callable[[ClassAd], Any] | None, ads: list[ClassAd]) -> list[Any]:
    return [result for result in map(callback, ads) if result is not None] if callback else ads


def _matching(ads: Iterable[classads.ClassAd], constraint: object, now: float) -> list[ClassAd]:
    wanted = expression_of(constraint)
    return [ClassAd(ad) for ad in ads if wanted is None or classads.is_true(wanted.evaluate(ad, None, now))]


def _user_ad(owner: str, domain: str, counts: dict[int, int]) -> classads.ClassAd:
    identity = {"MyType": "Owner", "Name": owner, "Owner": owner, "User": f"{owner}@{domain}"}
    by_status = {f"Num{status.name.title()}": counts.get(status, 0) for status in _COUNTED_STATUSES}
    return classads.ClassAd({**identity, "Enabled": True, "NumJobs": sum(counts.values()), **by_status})


def expression_of(constraint: object) -> classads.Expr | None:
    return None if constraint is None or str(constraint) == "" else _parsed(constraint)


def _parsed(value: object) -> classads.Expr:
    try:
        return value.expr if isinstance(value, ExprTree) else classads.parse(str(value), old=True)
    except classads.ParseError as error:
        raise HTCondorException(f"Unable to parse {value}: {error}") from None


def names_of(projection: Sequence[str] | None) -> Sequence[str] | None:
    if isinstance(projection, str) and projection:
        raise TypeError("projection must be a list of names")
    return projection or None


def _ids_or_constraint(spec: JobSpec) -> tuple[list[str] | None, classads.Expr | None]:
    """A job_spec as ids, or else as a constraint."""
    if not isinstance(spec, list | str | int | ExprTree):
        raise TypeError("The job_spec must be a list of strings, a string, an int, or an ExprTree.")
    words = list(map(str, spec if isinstance(spec, list) else [spec]))
    if not isinstance(spec, ExprTree) and all(map(job_id, words)):
        return words, None
    if isinstance(spec, list):
        raise ValueError("Each member of a job_spec list must be of the form clusterID[.procID].")
    try:
        return None, ExprTree(spec if isinstance(spec, ExprTree) else words[0]).expr
    except ClassAdException as error:
        raise ValueError(f"The job_spec is neither clusterID[.procID] nor an expression. {error}") from None


def _stop_at(since: int | str | ExprTree) -> classads.Expr:
    if isinstance(since, ExprTree) or not (job := job_id(str(since))):
        return _parsed(since)
    return _parsed(id_clause(job))


def _history_since(
    pool: Pool,
    wanted: classads.Expr | None,
    stop: classads.Expr,
    projection: Sequence[str] | None,
    limit: int | None,
    epoch_types: Sequence[str],
) -> list[classads.ClassAd]:
    """The `wanted` jobs that ended after the first `stop` job, which is fetched even if not wanted."""
    wanted = wanted or classads.parse("true")
    reads = [name for _, name in (*wanted.references, *stop.references)]
    either = select(None, classads.parse(b"(%b) || (%b)" % (stop.wire, wanted.wire)))
    ads = pool.history(either, [*projection, *reads] if projection else None, limit, epoch_types=epoch_types)
    return list(takewhile(lambda ad: not classads.is_true(stop.evaluate(ad, None, pool.now)), ads))


def _groups(
    pool: Pool, selection: requests.Selection, projection: Sequence[str], opts: QueryOpt
) -> list[ClassAd]:
    names = list(names_of(projection) or ())
    if opts & QueryOpt.GroupBy:
        return list(map(ClassAd, job_groups(pool, selection, names)))
    ads = job_groups(pool, selection, [*MATCHING_ATTRIBUTES, *names])
    for ad in ads:
        ad["AutoClusterId"] = ad.pop("Id")
    return list(map(ClassAd, ads))


def _summary(pool: Pool, selection: requests.Selection) -> ClassAd:
    page = pool.summary(selection)
    ad = ClassAd({"MyType": "Summary"})
    for prefix, parts in (("", [group.counts for group in page.groups]), ("Allusers", page.totals.values())):
        counts = sum(map(Counter, parts), Counter[int]())
        ad[f"{prefix}Jobs"] = counts.total()
        for status in _COUNTED_STATUSES:
            ad[prefix + status.name.title()] = counts[status]
    return ad
