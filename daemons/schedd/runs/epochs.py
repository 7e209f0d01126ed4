"""The epoch history: a record of each run's start, its transfers and its end."""

from dataclasses import dataclass

from roost.classads import ClassAd, Expr, ParseError
from roost.jobs import attributes as attr
from roost.jobs.epochs import EPOCH, SPAWN, TRANSFER_TYPES, TYPE_ATTRIBUTE
from roost.protocol.messages.claims import UrlReport
from roost.protocol.messages.common import WireAd

from ..queue.job import Run
from ..queue.job_queue import JobQueue
from ..requests.admission import size_of
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import Epoch

MAX_LIST_BYTES = 256 * 1024
_EMPTY_LIST = Expr.of([])
_ALWAYS_COPIED = {SPAWN: ("NumShadowStarts", "ShadowBday")} | dict.fromkeys(
    TRANSFER_TYPES, (attr.REMOTE_HOST,)
)


@dataclass(eq=False, repr=False)
class Epochs:
    """Adds records to the step's commit, so that each is stored with the change that it tells of."""

    _step: ScheddStep
    _settings: ScheddSettings
    _queue: JobQueue

    def record_start(self, run: Run) -> None:
        if self._settings.keeps_reports:
            self._add(run, SPAWN, self._excerpt(run, SPAWN))

    def record_transfer(self, run: Run, kind: str, urls: UrlReport | None = None) -> None:
        if not self._settings.keeps_reports:
            return
        ad = self._excerpt(run, kind)
        ad["TransferClass"] = TRANSFER_TYPES.index(kind) + 1
        ad[f"{kind.title()}PluginResultList"] = _ads(urls.results) if urls else _EMPTY_LIST
        ad[f"{kind.title()}PluginInvocations"] = _ads(urls.invocations) if urls else _EMPTY_LIST
        self._add(run, kind, ad)

    def record_end(self, run: Run) -> None:
        """Call it once the outcome is in the job's ad, and before the job leaves its slot."""
        if not self._settings.keeps_reports:
            return
        if run.record.transfers and (ended := run.ended):
            urls = {report.direction.upper(): report for report in ended.urls}
            for kind, happened in (("INPUT", run.record.started is not None), ("OUTPUT", ended.outputs)):
                if happened or kind in urls:
                    self.record_transfer(run, kind, urls.get(kind))
        self._add(run, EPOCH, _with_recorded_expansions(run))

    def _excerpt(self, run: Run, kind: str) -> ClassAd:
        job, excerpt = run.job.ad, ClassAd()
        for name in (*_ALWAYS_COPIED[kind], *self._settings.epoch_attributes[kind]):
            if (value := job.lookup(name.lower())) is not None:
                excerpt[name] = value
        excerpt.update({attr.PROC_ID: run.id.proc, attr.OWNER: run.job.cluster.owner})
        return excerpt

    def _add(self, run: Run, kind: str, ad: ClassAd) -> None:
        job, now = run.job, self._step.now
        ad["RunInstanceID"] = job.ad.integer("NumShadowStarts", now, 1) - 1
        ad[TYPE_ATTRIBUTE], ad["EpochWriteDate"] = kind, int(now)
        self._queue.pending.epochs.append(Epoch(job.id, job.cluster.owner, kind, ad.to_wire()))


def _with_recorded_expansions(run: Run) -> ClassAd:
    """The run's ad, less any $$() that put a private value in a public attribute, and so has no MATCH_EXP."""
    ad = run.job.ad.copy()
    expanded = ClassAd.from_wire(run.record.expanded).items()
    ad.update({name: value for name, value in expanded if ad.get(f"MATCH_EXP_{name}") == value})
    return ad


def _ads(reported: list[WireAd]) -> list[ClassAd]:
    """The first of a node's ads that fit the limit. One that is not valid is left out."""
    ads, size = [], 0
    for wire in reported:
        if (size := size + size_of(wire)) > MAX_LIST_BYTES:
            break
        try:
            ads.append(ClassAd.from_wire(wire))
        except ParseError:
            continue
    return ads
