"""Transaction: jobs that are collected here, and queued all together when the `with` block ends."""

import warnings
from collections.abc import Callable, Iterable
from typing import Self

from roost.jobs.submit import Submission
from roost.jobs.submit.job_template import difference
from roost.protocol.messages.requests import ClusterAds, ClustersGranted

from .. import htcondor2
from ..api.blocking import Client
from ..api.descriptions import Item
from ..htcondor2.session import translated
from ..jobs import submission
from .errors import HTCondorValueError, raising


class Transaction:
    """An exception in the block queues nothing. Blocks may nest, and the outermost commits."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._depth = 0
        self._clusters: list[ClusterAds] = []
        self._latest: tuple[htcondor2.Submit, ClustersGranted] | None = None
        self._edits: list[Callable[[], object]] = []

    @property
    def is_open(self) -> bool:
        return self._depth > 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        self._depth -= 1
        if self.is_open:
            return
        clusters, edits = self._clusters, self._edits
        self._clusters, self._edits, self._latest = [], [], None
        if error_type is None:
            with raising(), translated():
                self._commit(clusters)
                for edit in edits:
                    edit()

    @raising()
    @translated()
    def add(
        self,
        description: htcondor2.Submit,
        count: int,
        items: Iterable[Item] | None,
        spool: bool = False,
        late: bool = False,
    ) -> Submission:
        """Add jobs. As in HTCondor, those of the description that was added last join its cluster.

        With `late`, a factory's jobs are made by the schedd, and so none can be added to its cluster.
        """
        if not self.is_open:
            raise HTCondorValueError("Jobs are queued only inside `with schedd.transaction() as txn`.")
        latest = self._latest if self._latest and self._latest[0] is description else None
        first_proc = len(self._clusters[-1].procs) if latest else 0
        with self._client.borrow() as pool:
            granted = latest[1] if latest else pool.new_clusters()
            context = submission.context_of(pool, granted, spool=spool, check_files=False, late=late)
        made = description.make_jobs(
            context, granted.first, count, description.items_for(count, items), first_proc
        )
        if not made.jobs:
            raise HTCondorValueError("The description queues no jobs.")
        if latest:
            cluster = self._clusters[-1]
            cluster.procs += [difference(made.cluster | job, cluster.shared) for job in made.jobs]
        else:
            self._clusters.append(submission.cluster_ads(granted.first, made))
        self._latest = description, granted
        _warn(made.warnings)
        return made

    def defer(self, edit: Callable[[], object]) -> None:
        """Make an edit once the jobs are queued, and only then."""
        self._edits.append(edit)

    def _commit(self, clusters: list[ClusterAds]) -> None:
        if clusters:
            with self._client.borrow() as pool:
                _warn(submission.commit(pool, clusters))


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=2)
