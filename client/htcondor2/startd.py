"""Startd: draining one machine, and evicting its jobs."""

from collections.abc import Sequence
from typing import Literal

from roost.classads import is_true, unparse
from roost.protocol.messages.requests import Drain

from ..classad2 import ClassAd, ExprTree
from ..jobs.ids import constraint as wire_constraint
from .collector import Collector
from .enums import CompletionType, DaemonType, DrainType, JobAction, VacateType
from .schedd import Schedd, expression_of
from .session import HTCondorException, selected, translated
from .unsupported import unsupported

_DRAIN_MODES: dict[int, Literal["graceful", "quick", "fast"]] = {
    DrainType.Graceful: "graceful",
    DrainType.Quick: "quick",
    DrainType.Fast: "fast",
}


class Startd:
    """The machine of an ad that `Collector.locate` gave, or the pool's first."""

    @translated()
    def __init__(self, location: ClassAd | None = None) -> None:
        if (location := location or Collector().locate(DaemonType.Startd)) is None:
            raise HTCondorException("The pool has no machines.")
        self._client = selected()
        self._machine: str = location["Machine"]

    @translated()
    def drainJobs(
        self,
        drain_type: DrainType = DrainType.Graceful,
        on_completion: CompletionType = CompletionType.Nothing,
        check_expr: str | None = None,
        start_expr: str | None = None,
        reason: str | None = None,
    ) -> str:
        """Start draining, and return the request's id. A machine has one request, so the id is its name."""
        if on_completion not in (CompletionType.Nothing, CompletionType.Resume):
            raise HTCondorException("After draining, a Roost machine can only stay drained or resume.")
        start = expr.text(old=True) if (expr := expression_of(start_expr)) else ""
        with self._client.borrow() as pool:
            if check := expression_of(check_expr):
                for slot in pool.ads("Machine", f"Machine == {unparse(self._machine)}"):
                    if not is_true(check.evaluate(slot, None, pool.now)):
                        raise HTCondorException(
                            f"{check} is not true of {slot['Name']}. Nothing is draining."
                        )
            resume = on_completion == CompletionType.Resume
            pool.drain(Drain(self._machine, _DRAIN_MODES[drain_type], resume, reason or "by command", start))
        return self._machine

    @translated()
    def cancelDrainJobs(self, request_id: str | None = None) -> None:
        with self._client.borrow() as pool:
            pool.drain(Drain(self._machine, "cancel"))

    def vacate(self, vacate_fast: VacateType = VacateType.Graceful) -> None:
        _vacate(self._is_here("RemoteHost"), vacate_fast)

    def vacateSlot(self, slot_name: str | None = None, vacate_fast: VacateType = VacateType.Graceful) -> None:
        if not slot_name:
            raise ValueError("slot_name must name a slot")
        name = slot_name if "@" in slot_name else f"{slot_name}@{self._machine}"
        _vacate(f"RemoteHost == {unparse(name)}", vacate_fast)

    @translated()
    def history(
        self,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] = (),
        match: int = -1,
        since: int | str | ExprTree | None = None,
    ) -> list[ClassAd]:
        """The jobs in the schedd's history whose last run was on this machine."""
        wanted = wire_constraint(expression_of(constraint)) or "true"
        here = ExprTree(f"{self._is_here('LastRemoteHost')} && ({wanted})")
        return Schedd().history(here, projection, match, since)

    rehome = unsupported("A Roost machine serves one pool, and all of that pool's schedds.")

    def _is_here(self, attribute: str) -> str:
        return f"splitSlotName({attribute})[1] == {unparse(self._machine)}"


def _vacate(constraint: str, fast: VacateType) -> None:
    Schedd().act(JobAction.VacateFast if fast else JobAction.Vacate, ExprTree(constraint))
