"""The API's result types (Ad, Job, Cluster), and job selections made from them. No I/O."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from ..jobs.ids import NO_JOB, constraint, id_of, job_id

_JOB_ATTRIBUTES = (
    attr.CLUSTER_ID,
    attr.PROC_ID,
    attr.JOB_STATUS,
    attr.EXIT_BY_SIGNAL,
    attr.EXIT_CODE,
    attr.EXIT_SIGNAL,
    attr.HOLD_REASON,
    "JobSuccessExitCode",
)
"""What the properties of a Job read."""


class Ad(Mapping[str, Any]):
    """An ad's values when it was fetched, by names in any case. `ad` has the expressions."""

    __slots__ = ("ad", "now")

    def __init__(self, ad: ClassAd, now: float) -> None:
        self.ad = ad
        self.now = now

    def __getitem__(self, name: str) -> Any:
        if name not in self.ad:
            raise KeyError(name)
        return self.ad.evaluate(name, self.now)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ad)

    def __len__(self) -> int:
        return len(self.ad)

    def __repr__(self) -> str:
        return f"<Ad {self.get('Name', '')}>"


class Job(Ad):
    """A job as it was when it was fetched."""

    __slots__ = ()

    @property
    def id(self) -> JobId:
        return id_of(self.ad)

    @property
    def status(self) -> Status:
        return Status(self[attr.JOB_STATUS])

    @property
    def exit_signal(self) -> int | None:
        """The signal that ended the job, if it completed that way."""
        by_signal = self.status is Status.COMPLETED and self.get(attr.EXIT_BY_SIGNAL)
        return self.ad.integer(attr.EXIT_SIGNAL, self.now, None) if by_signal else None

    @property
    def exit_code(self) -> int | None:
        """None unless the job completed by exiting."""
        exited = self.status is Status.COMPLETED and not self.get(attr.EXIT_BY_SIGNAL)
        return self.ad.integer(attr.EXIT_CODE, self.now, None) if exited else None

    @property
    def succeeded(self) -> bool:
        return self.exit_code == self.ad.integer("JobSuccessExitCode", self.now, 0)

    @property
    def hold_reason(self) -> str | None:
        return self.ad.string(attr.HOLD_REASON, self.now, None)

    @property
    def state(self) -> str:
        """The status in words, such as "completed: exit code 1"."""
        signal = self.exit_signal and f"signal {self.exit_signal}"
        code = self.exit_code is not None and f"exit code {self.exit_code}"
        detail = self.hold_reason or signal or code
        return self.status.name.lower() + (f": {detail}" if detail else "")

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.state}>"


@dataclass(frozen=True)
class Cluster:
    """The jobs of one submission. `cluster[2]` is the id of its third."""

    id: int
    size: int
    warnings: tuple[str, ...] = ()

    def __getitem__(self, proc: int) -> JobId:
        return JobId(self.id, range(self.size)[proc])

    def __len__(self) -> int:
        return self.size

    def __str__(self) -> str:
        return str(self.id)


JobName: TypeAlias = Cluster | Job | JobId | int | str
Jobs: TypeAlias = JobName | Iterable[JobName]
"""A Cluster, a Job, a JobId, a cluster's number, "12" or "12.3", or several of those."""
Where: TypeAlias = str | Expr
"""An expression, as -constraint takes it."""


def select(jobs: Jobs | None, where: Where | None = None) -> Selection:
    """Turn the API's `jobs` and `where` into a Selection. None selects every job, and an empty list none."""
    if jobs is None:
        return Selection(constraint=constraint(where))
    names = jobs if isinstance(jobs, Iterable) and not isinstance(jobs, JobName) else [jobs]
    return Selection([_id_of(name) for name in names] or [NO_JOB], constraint=constraint(where))


def _id_of(name: object) -> JobId:
    match name:
        case JobId():
            return name
        case Job():
            return name.id
        case Cluster():
            return JobId(name.id, WHOLE_CLUSTER)
        case int() | str() if found := job_id(str(name)):
            return found
    raise UserError(
        f"{name!r} is not a job id.",
        expected='12, "12", "12.3", or what submit or query gave',
        hint="An expression goes in the argument `where`." if isinstance(name, str | Expr) else "",
    )


def projection_of(
    attributes: Iterable[str] | None, needed: Iterable[str] = _JOB_ATTRIBUTES
) -> list[str] | None:
    """The attributes to ask for: `attributes` and `needed`. None means all."""
    if attributes is None:
        return None
    return [*([attributes] if isinstance(attributes, str) else attributes), *needed]
