"""What became of each job, and of each start. Times are seconds from the start of the simulation."""

from dataclasses import dataclass
from typing import Literal

from roost.classads import ClassAd
from roost.daemons.schedd.storage.records import Commit
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.messages.common import JobId

from ..daemons.disk import job_of
from ..daemons.job_process import SimulatedProcess
from ..environment import Observer
from ..virtual_time import VirtualClock

OutcomeStatus = Literal["left", "succeeded", "failed", "removed"]


@dataclass(slots=True, eq=False)
class JobOutcome:
    """What became of one job."""

    name: str
    source: str
    user: str
    submitted_s: float
    first_start_s: float | None = None
    starts: int = 0
    status: OutcomeStatus = "left"
    ended_s: float | None = None
    reason: str = ""
    """Why it was removed, refused or never submitted."""
    last: "Start | None" = None


@dataclass(slots=True)
class Start:
    """One run of a job."""

    job: JobOutcome
    node: str
    """Empty for a job of the local or scheduler universe."""
    slot: str
    cores: float
    began_s: float
    ended_s: float = 0.0
    ending: str = "unfinished"
    kept_s: float = 0.0
    """The useful part of the run: what a checkpoint saved, or all if the job ended with it."""
    is_wasted: bool = False


class Recorder(Observer):
    """An observer that records each job's outcome and each start."""

    def __init__(self, virtual_clock: VirtualClock) -> None:
        self.queued: dict[JobId, JobOutcome] = {}
        """Every job that the schedd took, except DAGMan's own."""
        self.unqueued: list[JobOutcome] = []
        self.starts: list[Start] = []
        self.running: dict[SimulatedProcess, tuple[Start, float]] = {}
        self.active_at = 0.0
        self._virtual_clock = virtual_clock

    def on_start(self, process: SimulatedProcess) -> None:
        now = self.active_at = self._virtual_clock.now
        if (job := self.queued.get(job_of(process.run))) is None:
            return
        if job.first_start_s is None:
            job.first_start_s = now
        job.starts += 1
        slot = process.slot or ClassAd()
        node, name, cores = (slot.get(key, default) for key, default in _SLOT_ATTRIBUTES)
        assert isinstance(cores, int | float)
        job.last = Start(job, str(node), str(name), cores, now)
        self.starts.append(job.last)
        self.running[process] = job.last, process.saved_s

    def on_death(self, process: SimulatedProcess) -> None:
        if found := self.running.pop(process, None):
            start, saved_before_s = found
            start.ended_s = self.active_at = self._virtual_clock.now
            start.ending = f"exit {process.exit.code}" if process.exit else "evicted"
            start.kept_s = process.saved_s - saved_before_s
            start.is_wasted = not start.kept_s

    def on_commit(self, commit: Commit) -> None:
        for job_id, _, succeeded, record in commit.departures:
            self.on_end(job_id, succeeded, record.ad)

    def on_end(self, job_id: JobId, succeeded: bool, ad: dict[str, object]) -> None:
        if (job := self.queued.get(job_id)) is None:
            return
        job.ended_s = self._virtual_clock.now
        if ad[attr.JOB_STATUS] == Status.REMOVED:
            job.status, job.reason = "removed", str(ad.get("RemoveReason", ""))
            return
        job.status = "succeeded" if succeeded else "failed"
        if start := job.last:
            job.ended_s, start.kept_s, start.is_wasted = start.ended_s, start.ended_s - start.began_s, False

    def close(self) -> None:
        """End the runs that are still going. Their work counts as useful, since they might have completed."""
        for start, _ in self.running.values():
            start.ended_s = self._virtual_clock.now
            start.kept_s = start.ended_s - start.began_s


_SLOT_ATTRIBUTES = (("machine", ""), ("name", ""), ("cpus", 0))
