"""The schedd's own ad, and one for each submitter with jobs, kept current at the collector."""

from collections import Counter

from roost.base.version import VERSION_STRING, platform_string
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.status import Status, Universe
from roost.protocol.addresses import COLLECTOR, contact
from roost.protocol.core import NEVER
from roost.protocol.messages.common import WireAd
from roost.protocol.messages.matchmaking import Advertise

from .eligibility.bad_nodes import BadNodes
from .queue.job_queue import JobQueue
from .runs.local_universe import LocalJobs
from .settings import ScheddSettings
from .step import ScheddStep

MIN_UPDATE_INTERVAL_S = 0.5
_COUNTED_AS = {
    Status.IDLE: "Idle",
    Status.RUNNING: "Running",
    Status.SUSPENDED: "Running",
    Status.HELD: "Held",
}
_UNIVERSE_PREFIXES: dict[object, str] = {Universe.LOCAL: "Local", Universe.SCHEDULER: "Scheduler"}
_SUBMITTER_COUNTS = (
    *("IdleJobs", "RunningJobs", "HeldJobs"),
    *("LocalJobsIdle", "LocalJobsRunning", "SchedulerJobsIdle", "SchedulerJobsRunning"),
)


class Advertiser:
    """Sends the collector the Scheduler and Submitter ads that have changed."""

    def __init__(
        self,
        step: ScheddStep,
        settings: ScheddSettings,
        queue: JobQueue,
        local: LocalJobs,
        bad_nodes: BadNodes,
    ) -> None:
        self._step = step
        self._settings = settings
        self._queue = queue
        self._local = local
        self._bad_nodes = bad_nodes
        self._started = int(step.now)
        self._sent: dict[str, WireAd] | None = None
        self._sent_revision = (-1, -1)
        self._next_at = -NEVER

    @property
    def wake_at(self) -> float:
        return NEVER if self._sent is None or self._sent_revision == self._revision else self._next_at

    def on_session(self, is_open: bool) -> None:
        self._sent = {} if is_open else None
        self._sent_revision, self._next_at = (-1, -1), -NEVER

    def on_reconfigured(self) -> None:
        self._sent_revision = (-1, -1)

    def flush(self) -> None:
        if self._sent is None or self._step.steady < self.wake_at:
            return
        ads = self._ads()
        changed = {name: ad for name, ad in ads.items() if ad != self._sent.get(name)}
        gone = [name for name in self._sent if name not in ads]
        if changed or gone:
            self._step.send(COLLECTOR, Advertise(None if self._sent else self._shared(), changed, gone))
        self._sent, self._sent_revision = ads, self._revision
        self._next_at = self._step.steady + MIN_UPDATE_INTERVAL_S

    @property
    def _revision(self) -> tuple[int, int]:
        return self._queue.revision, self._bad_nodes.revision

    def _shared(self) -> WireAd:
        return {
            "Machine": self._settings.machine,
            "MyAddress": contact(self._settings.machine, "schedd"),
            "DaemonStartTime": self._started,
            "CondorVersion": VERSION_STRING,
            "CondorPlatform": platform_string(),
            "ScheddIpAddr": contact(self._settings.machine, "schedd"),
        }

    def _ads(self) -> dict[str, WireAd]:
        settings = self._settings
        users = {owner: counts for owner, counts in self._queue.totals.items() if counts.total()}
        total = sum(users.values(), Counter[int]())
        submitters = self._submitters()
        ads: dict[str, WireAd] = {
            f"{name}@{settings.uid_domain}": {"MyType": "Submitter", "ScheddName": settings.name, **counts}
            for name, counts in submitters.items()
        }
        ads[settings.name] = (
            ClassAd(settings.advertised).to_wire()
            | {"MyType": "Scheduler", "NumUsers": len(users), "MaxJobsRunning": settings.max_running}
            | {"TotalJobAds": total.total(), "TotalRemovedJobs": total[Status.REMOVED]}
            | {"TotalIdleJobs": total[Status.IDLE], "TotalHeldJobs": total[Status.HELD]}
            | {"TotalRunningJobs": total[Status.RUNNING] + total[Status.SUSPENDED]}
            | {
                f"Total{name}": sum(counts[name] for counts in submitters.values())
                for name in ("LocalJobsIdle", "SchedulerJobsIdle")
            }
            | {"RecentDaemonCoreDutyCycle": self._step.duty_cycle}
            | self._local.counts()
            | self._capacity(submitters)
            | self._avoided()
        )
        return {name: ad | {"Name": name} for name, ad in ads.items()}

    def _capacity(self, submitters: dict[str, dict[str, int]]) -> WireAd:
        """What tells a submitter whether there is room. The two policies are expressions over this ad."""
        settings = self._settings
        return ClassAd(
            {
                "StartLocalUniverse": settings.start_local,
                "StartSchedulerUniverse": settings.start_scheduler,
                "CurbMatchmaking": False,
                "ShadowsRunning": sum(counts["RunningJobs"] for counts in submitters.values()),
                "TotalFlockedJobs": 0,
                "MaxJobsSubmitted": settings.max_jobs,
                "MaxJobsPerSubmission": settings.max_jobs_per_submission,
                "MaxJobsPerOwner": settings.max_jobs_per_owner,
            }
        ).to_wire()

    def _submitters(self) -> dict[str, dict[str, int]]:
        """Count jobs by submitter. As in HTCondor, jobs that need no slot have counts of their own."""
        submitters: dict[str, dict[str, int]] = {}
        for ((name, universe), status), count in self._queue.accounts.items():
            if name not in submitters:
                submitters[name] = dict.fromkeys(_SUBMITTER_COUNTS, 0)
            if state := _COUNTED_AS.get(status):
                prefix = _UNIVERSE_PREFIXES.get(universe) if status != Status.HELD else None
                submitters[name][f"{prefix}Jobs{state}" if prefix else f"{state}Jobs"] += count
        return submitters

    def _avoided(self) -> WireAd:
        marks = [
            {"Machine": machine, attr.CLUSTER_ID: cluster.id, "Failures": len(tally.failed_procs)}
            | {"Until": int(self._step.to_pool(tally.marked_until))}
            for cluster, machine, tally in self._bad_nodes.marks()
        ]
        return ClassAd({"AvoidedNodes": marks}).to_wire() if marks else {}
