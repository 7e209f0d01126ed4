"""A caller's `Selection`, checked and made ready for scanning."""

from ...classads import ClassAd, Expr, ParseError, is_true, parse
from ...config.errors import UserError
from ...protocol.message import WHOLE_CLUSTER, JobId
from ...protocol.requests import Selection

MAX_ID = 2**31 - 1


class Selector:
    def __init__(self, selection: Selection) -> None:
        self.owners = {owner.partition("@")[0] for owner in selection.owners}
        self.procs: dict[int, set[int]] = {}
        for cluster, proc in selection.ids:
            if not (0 <= cluster <= MAX_ID and WHOLE_CLUSTER <= proc <= MAX_ID):
                raise UserError(f"{cluster}.{proc} is not a job id.")
            self.procs.setdefault(cluster, set()).add(proc)
        try:
            self.constraint: Expr | None = parse(selection.constraint) if selection.constraint else None
        except ParseError as error:
            raise UserError(f"The constraint is not a ClassAd expression: {error}") from None

    def named_procs(self, cluster: int, owner: str) -> set[int] | None:
        """Which of a cluster's jobs the ids and owners name. None: all."""
        if owner in self.owners or not (self.owners or self.procs):
            return None
        procs = self.procs.get(cluster, set())
        return None if WHOLE_CLUSTER in procs else procs

    def names(self, job: JobId, owner: str) -> bool:
        procs = self.named_procs(job.cluster, owner)
        return procs is None or job.proc in procs

    def admits(self, ad: ClassAd, now: float) -> bool:
        return self.constraint is None or is_true(self.constraint.evaluate(ad, None, now))
