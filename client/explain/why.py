"""Asks a pool what it knows of a job or a cluster, and puts that together with `matching.explain`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from roost.base.errors import UserError
from roost.base.wording import MAX_NAMED, counted, listed
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs import overuse
from roost.jobs.dependencies import parse_dependencies
from roost.jobs.policy import JobPolicy
from roost.jobs.status import Status
from roost.matching import borrowed
from roost.matching.explain import Finding, Report, could_run, obstacles
from roost.matching.explain.failed.failure_patterns import outcomes
from roost.matching.explain.failed.runs import has_failed
from roost.matching.explain.reports import OUTCOME, JobFacts, has_succeeded, job_report, overuse_findings
from roost.matching.explain.similar_jobs import alike
from roost.matching.explain.wording import moment, past_moment, sentence
from roost.matching.feasibility import needs_machine
from roost.protocol.messages import requests
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.grow import SourceList

from ..admin.configured_slots import absent_nodes
from ..admin.nodes import DownNode, down_nodes
from ..jobs.ids import id_of
from ..pool import Pool
from .output_files import OutputWithheld, path_of, saved_tail
from .why_grow import lacks_only_time, with_sources

STDERR_BYTES_READ = 2000
MAX_GROUPS_SHOWN = 3
DEPENDENCIES_FOLLOWED = 3
"""Both how many of one job's, and how far down a chain."""
_CHECK_NODE = "Ask the administrator to check that {} is on, and to run `roost doctor` there."
_WAITING = f"JobStatus == {Status.IDLE:d} || JobStatus == {Status.HELD:d}"
_ON_A_NODE = f"{attr.REMOTE_HOST} isnt undefined"


class Explainer:
    """Makes the reports of `roost why`. It caches the slots, so make a new one for each query."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool

    @cached_property
    def slots(self) -> list[ClassAd]:
        return self.pool.slots()

    @cached_property
    def _policy(self) -> JobPolicy:
        return JobPolicy.from_config(self.pool.config)

    @cached_property
    def down_nodes(self) -> dict[str, DownNode]:
        return down_nodes(self.pool, attributes=None)

    @cached_property
    def sources(self) -> SourceList:
        with suppress(UserError):  # The other reasons are of use even while the provisioner is down.
            return self.pool.sources()
        return SourceList([], {})

    def may_read_files(self, job: ClassAd) -> bool:
        """Whether to open the files that the job's ad names, such as a DAG's. The dashboard restricts it."""
        return True

    def shown(self, job: ClassAd) -> ClassAd:
        """The part of a job's ad that a report may quote. The dashboard restricts it."""
        return job

    def job(self, job_id: JobId, depth: int = 0) -> Report:
        explanation = self.pool.explain(job_id)
        job = self.shown(ClassAd.from_wire(explanation.ad))
        status = job.get(attr.JOB_STATUS)
        waits = self._wait_findings(job, explanation, depth) if status == Status.IDLE else []
        releases = self._policy.release_rules(job, explanation.now)
        self._read_local_stderr(job, explanation.attempts)
        report = job_report(JobFacts(job, explanation.attempts, waits, releases), explanation.now)
        with suppress(UserError):  # The schedd's account stands even if the collector cannot be asked.
            report = report._replace(findings=[*self._silent_node(job, explanation.now), *report.findings])
        if "DAG_NodesTotal" in job:
            from .why_dag import dag_report

            return dag_report(self, job, report)
        return report

    def cluster(self, cluster: int) -> Report:
        """Report on a whole cluster. A cluster of one job is reported as that job."""
        whole = requests.Selection([JobId(cluster, WHOLE_CLUSTER)])
        sample = next(self.pool.jobs(whole, limit=1), None) or next(self.pool.history(whole, limit=1), None)
        factory = next(self.pool.factories(whole), None)
        if (sample := sample or factory) is None:
            raise UserError(
                f"Cluster {cluster} is in neither the queue nor the history.", hint="See `condor_q`."
            )
        if sample.get("TotalSubmitProcs") == 1 and sample is not factory:
            return self.job(id_of(sample))
        headline = f"Cluster {cluster} has {self._count_summary(whole, sample, factory is not None)}."
        runs, now = self.pool.attempts(cluster), self.pool.now
        findings = outcomes(sample, runs, now) + avoided_nodes(self.pool, cluster) + self._overuse(whole)
        findings += self.on_silent_nodes(whole)
        if factory and (reason := self.shown(factory).get("JobMaterializePauseReason")):
            text, fix = "Its factory is paused, and queues no more jobs.", f"condor_release {cluster}"
            findings.insert(0, Finding("held", text, [reason], fix))
        for ids in islice(self.waiting_groups(whole), MAX_GROUPS_SHOWN):
            findings += self.group_findings(ids)
        return Report(str(cluster), "cluster", headline, findings)

    def group_findings(self, ids: Sequence[JobId]) -> list[Finding]:
        """Explain one of the `waiting_groups`. Its last job is used if its first has started since."""
        for job in dict.fromkeys((ids[0], ids[-1])):
            if (report := self.job(job)).status in ("idle", "held"):
                return report.about(jobs_label([job, *ids[1:]]))
        return []

    def on_silent_nodes(self, selection: requests.Selection) -> list[Finding]:
        """A finding for each of the first few nodes that are down and have runs of these jobs."""
        stranded: dict[str, list[ClassAd]] = {}
        with suppress(UserError):  # The schedd's account stands even if the collector cannot be asked.
            if self.down_nodes:
                for job in self.pool.jobs(_narrowed(selection, _ON_A_NODE), [attr.REMOTE_HOST]):
                    if (host := _host_of(job)) in self.down_nodes:
                        stranded.setdefault(host, []).append(job)
        return [
            finding._replace(text=f"{jobs_label(list(map(id_of, jobs)))}: {finding.text}")
            for jobs in islice(stranded.values(), MAX_GROUPS_SHOWN)
            for finding in self._silent_node(jobs[0], self.pool.now)
        ]

    def waiting_groups(self, selection: requests.Selection) -> list[list[JobId]]:
        """The idle and held jobs, in groups that wait for the same reasons. The largest comes first."""
        groups = alike(self.pool.jobs(_narrowed(selection, _WAITING)), self.slots, self.pool.now)
        return sorted(([id_of(job) for job in group] for group in groups), key=len, reverse=True)

    def obstacles(self, job: ClassAd, now: float) -> list[Finding]:
        """As `explain.obstacles`, but a job that fits a node which is not up is only waiting for that."""
        found = obstacles(job, self.slots, now)
        if any(finding.fatal for finding in found) and lacks_only_time(job, self.slots, now):
            # The node's source explains that. A repair of its START would only get the job cut off.
            found = obstacles(job, [slot for slot in self.slots if borrowed.SOURCE not in slot], now)
        if any(finding.fatal or finding.kind == "no_machines" for finding in found):
            local = absent_nodes(self.pool.config, self.slots, now)
            absent = {host: node.slots for host, node in self.down_nodes.items()} | local
            if hosts := [host for host, slots in absent.items() if could_run(job, slots, now)]:
                text = f"It fits only {listed(hosts)}, and the pool does not hear from there."
                fix = f"roost node start {hosts[0]}" if hosts[0] in local else _CHECK_NODE.format(hosts[0])
                found = [Finding("node_down", text, self._down_since(hosts[:MAX_NAMED], now), fix)]
        return with_sources(found, job, self.sources, now) if found and needs_machine(job) else found

    def _down_since(self, hosts: list[str], now: float) -> list[str]:
        down = self.down_nodes
        return [f"{h} has been down since {past_moment(down[h].since, now)}." for h in hosts if h in down]

    def _silent_node(self, job: ClassAd, now: float) -> list[Finding]:
        """A finding if the job's run is on a node that is down."""
        host = _host_of(job)
        if not host or host not in self.down_nodes:
            return []
        text = f"The pool does not hear from {host}. If that lasts for the job's lease, it runs again."
        return [Finding("node_down", text, self._down_since([host], now), _CHECK_NODE.format(host))]

    def _overuse(self, cluster: requests.Selection) -> list[Finding]:
        """What the first of a cluster's jobs that went over its requests used, and how many others did."""
        jobs = (*self.pool.jobs(cluster, overuse.READS), *self.pool.history(cluster, overuse.READS))
        over = {id_of(job): job for job in jobs if overuse.overuse(job, self.pool.now)}
        ids = sorted(over)
        return overuse_findings(over[ids[0]], self.pool.now, jobs_label(ids)) if ids else []

    def _read_local_stderr(self, job: ClassAd, attempts: list[requests.Attempt]) -> None:
        """Read the stderr of a failed run on the access point, which has no startd to report it."""
        now = self.pool.now
        if attempts and not needs_machine(job) and has_failed(job, attempts[-1], now):
            with suppress(OutputWithheld):
                _, tail = saved_tail(self.pool, job, path_of(job, "Err", now), attempts)
                attempts[-1].stderr_tail = tail[-STDERR_BYTES_READ:].decode(errors="replace")

    def _count_summary(self, cluster: requests.Selection, sample: ClassAd, is_factory: bool) -> str:
        queued = sum((Counter(group.counts) for group in self.pool.summary(cluster).groups), Counter[int]())
        counts = Counter(succeeded=0, failed=0)
        counts.update(_outcome_word(ad, self.pool.now) for ad in self.pool.history(cluster, OUTCOME))
        counts.update({Status(status).name.lower(): count for status, count in sorted(queued.items())})
        total = sample.integer("TotalSubmitProcs", self.pool.now, 0)
        counts["not queued yet" if is_factory else "no longer in the history"] = total - counts.total()
        parts = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count > 0)
        return f"{counted(total, 'job')}: {parts}"

    def _wait_findings(self, job: ClassAd, explanation: requests.Explanation, depth: int) -> list[Finding]:
        """Why an idle job waits: the schedd's conditions, the slots, and its place in the queue."""
        found = self.obstacles(job, explanation.now)
        if marks := avoided_nodes(self.pool, job[attr.CLUSTER_ID]) if "AvoidedMachines" in job else []:
            found = marks + [finding for finding in found if finding.kind != "avoided"]
        schedd_waits = [
            self._dependency(job, wait, depth) if wait.kind == "dependency" else _wait_finding(wait)
            for wait in explanation.waits
            if wait.kind != "back_off" or not any(finding.kind == "avoided" for finding in found)
        ]
        # Which machines are free matters only once the schedd lets the job start.
        if any(reason.kind != "back_off" for reason in schedd_waits):
            found = [finding for finding in found if finding.fatal or finding.kind == "node_down"]
        elif explanation.request is not None and not any(
            each.fatal or each.kind == "node_down" for each in found
        ):
            found += self._position_findings(
                explanation, explanation.request, any(each.kind == "busy" for each in found)
            )
        return [finding for finding in schedd_waits + found if finding.fatal] or schedd_waits + found

    def _position_findings(
        self, explanation: requests.Explanation, request: int, is_busy: bool
    ) -> list[Finding]:
        """The negotiator's reasons, and how many jobs are ahead of this one."""
        try:
            position = self.pool.queue_position(explanation.schedd, request)
        except UserError:  # It has been matched since, or the negotiator has not heard of it yet.
            position = requests.QueuePosition(0)
        found = [_negotiator_finding(kind, text) for kind, text in position.reasons]
        ahead = position.jobs_ahead + explanation.ahead
        if ahead or is_busy:
            verb = "is" if ahead == 1 else "are"
            text = f"{counted(ahead, 'job')} {verb} ahead of it in line." if ahead else "It is next in line."
            found.insert(0, Finding("in_line", text))
        return found

    def _dependency(self, job: ClassAd, wait: requests.WaitReason, depth: int) -> Finding:
        """Explain a wait for other jobs. It is fatal if one of those can never run."""
        named = parse_dependencies(job.string("DependsOn", self.pool.now, ""))
        ids = [JobId(each.cluster, WHOLE_CLUSTER if each.proc is None else each.proc) for each in named]
        others = self.pool.jobs(requests.Selection(ids), [attr.JOB_STATUS], DEPENDENCIES_FOLLOWED)
        reports = []
        for other in list(others) if depth < DEPENDENCIES_FOLLOWED else ():
            with suppress(UserError):
                reports.append(self.job(id_of(other), depth + 1))
        stuck = next((report for report in reports if report.never), None)
        fix = f"See `roost why {stuck.subject}`." if stuck else ""
        return Finding(wait.kind, sentence(wait.text), list(map(_dependency_line, reports)), fix, bool(stuck))


def _narrowed(selection: requests.Selection, constraint: str) -> requests.Selection:
    both = f"({selection.constraint or 'true'}) && ({constraint})"
    return requests.Selection(selection.ids, selection.owners, both)


def _host_of(job: ClassAd) -> str:
    return job.string(attr.REMOTE_HOST, 0, "").rpartition("@")[2]


def _dependency_line(report: Report) -> str:
    """The state of a job that another waits for, and what it waits for in turn."""
    causes = report.findings if report.status in ("idle", "held") else ()
    return " ".join([report.headline, *(finding.text for finding in causes)])


def _outcome_word(job: ClassAd, now: float) -> str:
    if job[attr.JOB_STATUS] == Status.REMOVED:
        return "removed"
    return "succeeded" if has_succeeded(job, now) else "failed"


def _negotiator_finding(kind: str, text: str) -> Finding:
    if kind == "over_limit":
        return Finding(kind, sentence(text), fix="Ask for less in concurrency_limits.", fatal=True)
    return Finding(kind, sentence(f"by fair share, {text}" if kind == "fair_share" else text))


def _wait_finding(wait: requests.WaitReason) -> Finding:
    return Finding(wait.kind, sentence(wait.text), fatal=wait.kind == "window" and wait.until is None)


def jobs_label(ids: Sequence[JobId]) -> str:
    return f"Job {ids[0]}" + (f" and {len(ids) - 1:,} more like it" if len(ids) > 1 else "")


def avoided_nodes(pool: Pool, cluster: int | None = None) -> list[Finding]:
    """The nodes that the schedds keep a cluster's jobs off, or any cluster's."""
    found = []
    for schedd in pool.ads("Scheduler", "AvoidedNodes isnt undefined", ["AvoidedNodes"]):
        marks = schedd.evaluate("AvoidedNodes", pool.now)
        for mark in marks if isinstance(marks, list) else ():
            if isinstance(mark, ClassAd) and cluster in (None, mark[attr.CLUSTER_ID]):
                found.append(_avoided(mark, pool.now))
    return found


def _avoided(mark: ClassAd, now: float) -> Finding:
    text = (
        f"{mark['Machine']} failed {counted(mark['Failures'], 'job')} "
        f"of cluster {mark[attr.CLUSTER_ID]} while "
        f"other machines completed theirs. It gets no more of them until {moment(mark['Until'], now)}."
    )
    return Finding("avoided", text)
