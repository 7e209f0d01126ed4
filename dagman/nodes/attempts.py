"""Running nodes. One attempt is a PRE script, jobs and a POST script; the last to run gives its status.

A node counts against the throttles from its SubmitNode until the last of its jobs has left the queue.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial

from roost.jobs import attributes as attr
from roost.jobs.dag.graph import Dag, NodeType, Stage, Tolerance
from roost.jobs.dag.nodes_log import (
    NOT_RUN,
    REMOVED,
    SUBMIT_FAILED,
    LatestAttempt,
    NodeJobs,
    NodeResult,
    NodesLogState,
)
from roost.jobs.events import Code, JobEvent

from .. import effects as fx
from ..settings import is_under_limit
from ..step import DagmanStep
from .queued_jobs import QueuedJobs
from .ready_queue import ReadyQueue
from .script_queue import ScriptQueue, expand_script
from .states import ACTIVE_STATES, NO_PRE_SCRIPT, DagStatus, NodeProgress, NodeStates, NodeStatus

MAX_SUBMITS_PER_STEP = 50
"""Limits each step's submissions, so that the first nodes of a wide DAG run while the rest are submitted."""


class NodeAttempts:
    """Takes ready nodes through their scripts, jobs and retries, within the throttles.

    `on_finished` is called for each node that has succeeded or has failed with no retry left. `on_pre_passed`
    is called before a node goes on from its PRE script to its jobs, and may stop it.
    """

    def __init__(
        self,
        step: DagmanStep,
        nodes: NodeStates,
        dag: Dag,
        job_id: int,
        dag_status: Callable[[], DagStatus],
        on_finished: Callable[[NodeProgress], None],
        on_pre_passed: Callable[[NodeProgress], None],
    ) -> None:
        self.jobs = QueuedJobs()
        self.scripts: dict[Stage, ScriptQueue] = {stage: ScriptQueue() for stage in ("PRE", "POST", "HOLD")}
        self._step = step
        self._nodes = nodes
        self._job_id = job_id
        self._dag_status = dag_status
        self._on_finished = on_finished
        self._on_pre_passed = on_pre_passed
        self._unstarted: deque[NodeProgress] = deque()
        self._ready = ReadyQueue(dag.category_limits)
        self._provisioner = nodes[dag.provisioner] if dag.provisioner else None
        self._recent_submits = 0  # Counted only while the submissions are paced.

    def restore(self, history: NodesLogState) -> None:
        """Restore each node's state from the history. No action results until `resume`."""
        self.jobs.count_earlier(history.clusters.values())
        for progress in self._nodes:
            if progress.node.done:
                self._nodes.set_state(progress, NodeStatus.DONE)
            elif previous := history.nodes.get(progress.node.name):
                self._restore(progress, previous)

    def resume(self) -> None:
        for progress in self._nodes:
            if progress.jobs and progress.jobs.is_known and progress.state is NodeStatus.SUBMITTED:
                self._check_jobs(progress, progress.jobs)
            elif progress.jobs and progress.state is NodeStatus.SUBMITTED:
                self._submit(progress, progress.jobs.cluster)

    def queue(self, nodes: Iterable[NodeProgress]) -> None:
        for progress in nodes:
            self._nodes.set_state(progress, NodeStatus.READY)
            self._unstarted.append(progress)

    def start_ready_nodes(self, is_halted: bool) -> None:
        limits = self._step.limits
        while self._unstarted and not is_halted:
            self._start(self._unstarted.popleft())
        maxima: dict[Stage, int] = {"PRE": limits.max_pre, "POST": limits.max_post, "HOLD": limits.max_hold}
        for stage, queue in self.scripts.items():
            while not (is_halted and stage == "PRE") and (progress := queue.take(maxima[stage])):
                self._run_script(progress, stage)
        for submitting in range(0 if is_halted else MAX_SUBMITS_PER_STEP):
            if not (self._may_submit(submitting) and (progress := self._ready.take())):
                break
            self._mark_submitted(progress)
            self._submit(progress)
            if interval_s := limits.pace[1]:
                if not self._recent_submits:
                    self._step.later(interval_s, self._end_interval)
                self._recent_submits += 1

    def any_active(self, is_halted: bool) -> bool:
        """Whether any node but a SERVICE node is active. A PRE script that waits during a halt is not."""
        counts = self._nodes.counts
        in_pre = self.scripts["PRE"].running if is_halted else counts[NodeStatus.PRERUN]
        awaits_interval = self._recent_submits and counts[NodeStatus.READY] and not is_halted
        return bool(awaits_interval or in_pre or counts[NodeStatus.SUBMITTED] or counts[NodeStatus.POSTRUN])

    def stop(self, nodes: Iterable[NodeProgress]) -> None:
        """Cancel all waiting work, and abort these nodes' attempts, which then count as never started."""
        stopped, clusters = [progress for progress in nodes if progress.state in ACTIVE_STATES], []
        for progress in stopped:
            if progress.jobs and progress.jobs.queued:
                clusters.append(progress.jobs.cluster)
                self.jobs.forget(progress.jobs)
            progress.jobs = None
            self._nodes.set_state(progress, NodeStatus.READY)
        stopped_nodes, actions = {progress.node for progress in stopped}, self._step.actions
        actions[:] = (
            each for each in actions if not (isinstance(each, fx.SubmitNode) and each.node in stopped_nodes)
        )
        if clusters:
            self._step.do(fx.RemoveJobs(clusters, "DAG Abort: DAG is ending."))
        if any(queue.running for queue in self.scripts.values()):
            self._step.do(fx.KillScripts())
        for queue in self.scripts.values():
            queue.waiting.clear()
            queue.running.clear()
        self._unstarted.clear()
        self._ready = ReadyQueue({})
        self._step.cancel_timers()
        self._end_interval()

    def on_submitted(self, progress: NodeProgress, cluster: int, size: int) -> None:
        progress.jobs = NodeJobs(cluster, size)
        self.jobs.submitted += size
        self.jobs.watch(progress, progress.jobs)
        self._step.log(f"Submitting HTCondor Node {progress.node.name} job(s)...")
        self._step.log(f"\tassigned HTCondor ID ({cluster}.0.0)")

    def on_submit_failed(self, progress: NodeProgress, problem: str, may_retry: bool) -> None:
        if progress.state is not NodeStatus.SUBMITTED:
            return
        progress.jobs = None
        progress.submit_failures += 1
        self._step.log(f"ERROR: node {progress.node.name} was not submitted: {problem}")
        self._step.log_job_state(progress, "SUBMIT_FAILURE")
        if may_retry and progress.submit_failures < self._step.limits.max_submit_attempts:
            self._step.later(2 ** (progress.submit_failures - 1), partial(self._submit, progress))
        else:
            self._step.log(f"Job submit failed after {progress.submit_failures} tries.")
            progress.details = f"Job submit failed: {problem}"
            self._ready.release_category(progress)
            self._after_jobs(progress, SUBMIT_FAILED)

    def on_job_event(self, event: JobEvent) -> None:
        progress = self.jobs.apply(event)
        if progress is None or progress.jobs is None:
            return
        self._nodes.changes += 1
        job = f"{event.cluster}.{event.proc}"
        name = Code(event.code).name
        self._step.do(fx.EventLine(progress.node, name, job, event.time))
        self._step.log_job_state(progress, name, job)
        if event.code == Code.JOB_TERMINATED:
            ending = _describe_status(progress.jobs.exits[event.proc]).replace("died on", "failed with")
            self._step.log(f"Node {progress.node.name} job proc ({job}.0) {ending}.")
        if event.code == Code.JOB_HELD:
            self._step.log(f"  Hold reason: {event.details.get(attr.HOLD_REASON)}")
            if "HOLD" in progress.node.scripts:
                self.scripts["HOLD"].waiting.append(progress)
            if progress.jobs.holds == self._step.limits.max_job_holds:
                self._step.do(fx.RemoveJobs([event.cluster], "DAG Limit: the node was held too often."))
        elif event.proc in progress.jobs.exits or event.code == Code.CLUSTER_REMOVE:
            self._check_jobs(progress, progress.jobs)

    def on_script_ended(self, progress: NodeProgress, stage: Stage, status: int) -> None:
        script, queue = progress.node.scripts[stage], self.scripts[stage]
        if progress not in queue.running:
            return
        queue.running.remove(progress)
        if stage == "POST" and status != script.defer_status:
            job = f"{progress.jobs.cluster}.{progress.jobs.size - 1}" if progress.jobs else "-1.-1"
            self._step.do(fx.EventLine(progress.node, "POST_SCRIPT_TERMINATED", job))
        self._step.log(f"{stage} Script of node {progress.node.name} {_describe_status(status)}.")
        if status == script.defer_status:
            self._step.later(script.defer_s, partial(queue.waiting.append, progress))
            return
        if stage == "POST":
            self._step.log_job_state(progress, "POST_SCRIPT_TERMINATED")
        self._step.log_job_state(progress, f"{stage}_SCRIPT_{'FAILURE' if status else 'SUCCESS'}")
        if stage != "HOLD":
            progress.details = f"{stage} Script {_describe_status(status)}"
        if stage == "POST":
            self._end_attempt(progress, status, stage)
        elif stage == "PRE":
            self._after_pre(progress, status)

    def _restore(self, progress: NodeProgress, previous: LatestAttempt) -> None:
        progress.try_number, progress.status = previous.number, previous.status
        if previous.jobs:
            progress.jobs = previous.jobs
            progress.pre_status = 0 if "PRE" in progress.node.scripts else NO_PRE_SCRIPT
            self._mark_submitted(progress)
            if previous.jobs.is_known:
                self.jobs.watch(progress, previous.jobs)
        elif (previous.verdict or _verdict(progress, previous.status)) is NodeResult.RETRIED:
            progress.try_number += 1
        elif previous.verdict is NodeResult.SUCCEEDED:
            self._nodes.set_state(progress, NodeStatus.DONE)
        else:
            progress.details = f"Node failed with status {previous.status}"
            self._nodes.set_state(progress, NodeStatus.ERROR)

    def _start(self, progress: NodeProgress) -> None:
        progress.pre_status, progress.submit_failures, progress.has_too_many_failures = (
            NO_PRE_SCRIPT,
            0,
            False,
        )
        if progress.node.save_file and not progress.try_number:
            self._step.do(fx.WriteRescue(self._nodes.snapshot(reset_retries=True), progress.node.save_file))
        if "PRE" in progress.node.scripts:
            self._nodes.set_state(progress, NodeStatus.PRERUN)
            self.scripts["PRE"].waiting.append(progress)
        else:
            self._mark_ready_to_submit(progress)

    def _run_script(self, progress: NodeProgress, stage: Stage) -> None:
        script = expand_script(progress, stage, self._nodes, self._job_id, self._dag_status())
        self._step.log(f"Running {stage} script of Node {progress.node.name}...")
        self._step.log(f"\t{' '.join(script.words)}")
        self._step.log_job_state(progress, f"{stage}_SCRIPT_STARTED")
        self._step.do(fx.RunScript(progress.node, stage, script, progress.try_number))

    def _after_pre(self, progress: NodeProgress, status: int) -> None:
        node, progress.pre_status = progress.node, status
        if status == 0:
            progress.status = 0
            self._on_pre_passed(progress)
            if progress.state is NodeStatus.PRERUN:
                self._mark_ready_to_submit(progress)
        elif status == node.pre_skip:
            self._end_attempt(progress, 0, "PRE")
        elif self._step.limits.always_run_post and "POST" in node.scripts and not node.abort_for(status):
            self._after_jobs(progress, NOT_RUN)
        else:
            self._end_attempt(progress, status, "PRE")

    def _mark_ready_to_submit(self, progress: NodeProgress) -> None:
        limits = self._step.limits
        if progress.node.noop:
            self._after_jobs(progress, 0)
        elif progress.node.node_type is NodeType.ORDINARY:
            self._nodes.set_state(progress, NodeStatus.READY)
            self._ready.add(progress, first=limits.retry_first if progress.try_number else limits.depth_first)
        else:
            self._mark_submitted(progress)
            self._submit(progress)

    def _may_submit(self, submitting: int) -> bool:
        """Whether the throttles allow a submission.

        One node is always allowed, or an idle SERVICE job or the PROVISIONER's could stall the DAG.
        """
        limits, queued = self._step.limits, self._nodes.counts[NodeStatus.SUBMITTED]
        queued -= bool(self._provisioner and self._provisioner.state is NodeStatus.SUBMITTED)
        if not is_under_limit(self._recent_submits, limits.pace[0]):
            return False
        return not queued or (
            is_under_limit(queued, limits.max_jobs)
            and is_under_limit(self.jobs.idle + submitting, limits.max_idle)
        )

    def _end_interval(self) -> None:
        self._recent_submits = 0

    def _mark_submitted(self, progress: NodeProgress) -> None:
        self._ready.acquire_category(progress)
        self._nodes.set_state(progress, NodeStatus.SUBMITTED)

    def _submit(self, progress: NodeProgress, cluster: int | None = None) -> None:
        status, failed = int(self._dag_status()), self._nodes.counts[NodeStatus.ERROR]
        self._step.do(fx.SubmitNode(progress.node, progress.try_number, status, failed, cluster))

    def _check_jobs(self, progress: NodeProgress, jobs: NodeJobs) -> None:
        limits = self._step.limits
        tolerance = progress.node.tolerance or Tolerance(limits.tolerated_failures)
        allowed = jobs.size * tolerance.failures // 100 if tolerance.is_percentage else tolerance.failures
        has_failed = jobs.failures > allowed
        if not jobs.queued:
            self.jobs.forget(jobs)
            self._ready.release_category(progress)
            proc, status = next(end for end in jobs.exits.items() if end[1]) if has_failed else (0, 0)
            ending = f"proc ({jobs.cluster}.{proc}.0) {_describe_status(status)}"
            progress.details = f"Job {ending}"
            self._step.log(f"Node {progress.node.name} job(s) have exited the queue")
            self._step.log_job_state(progress, "JOB_FAILURE" if status else "JOB_SUCCESS", str(status))
            self._after_jobs(progress, status)
        elif has_failed and not progress.has_too_many_failures:
            progress.has_too_many_failures = True
            if limits.fail_fast if tolerance.fail_fast is None else tolerance.fail_fast:
                reason = f"Node Error: another job of DAG node {progress.node.name} failed."
                self._step.do(fx.RemoveJobs([jobs.cluster], reason))

    def _after_jobs(self, progress: NodeProgress, status: int) -> None:
        progress.status = status
        if "POST" in progress.node.scripts:
            self._nodes.set_state(progress, NodeStatus.POSTRUN)
            self.scripts["POST"].waiting.append(progress)
        else:
            self._end_attempt(progress, status, None)

    def _end_attempt(self, progress: NodeProgress, status: int, decided_by: Stage | None) -> None:
        node, cluster, verdict = (
            progress.node,
            progress.jobs.cluster if progress.jobs else 0,
            _verdict(progress, status),
        )
        jobs_failed = decided_by is None and status not in (0, REMOVED, SUBMIT_FAILED)
        if (
            jobs_failed
            and self._step.limits.hold_failed
            and not node.abort_for(status)
            and status != node.unless_exit
        ):
            verdict = NodeResult.RETRIED  # An attempt beyond the node's retries is submitted on hold.
        progress.status, progress.jobs = status, None
        self._step.do(fx.AttemptEnded(node, progress.try_number, cluster, verdict, status, decided_by))
        if verdict is NodeResult.RETRIED:
            progress.try_number += 1
            self._step.log(f"Retrying node {node.name} (retry #{progress.try_number} of {node.retries})...")
            self.queue([progress])
            return
        if progress.try_number:
            progress.details += f" (after {progress.try_number} node retries)"
        self._step.log(f"Node {node.name} " + (f"failed: {progress.details}" if status else "succeeded."))
        self._nodes.set_state(progress, NodeStatus.ERROR if status else NodeStatus.DONE)
        self._on_finished(progress)


def _verdict(progress: NodeProgress, status: int) -> NodeResult:
    if status == 0:
        return NodeResult.SUCCEEDED
    was_refused = progress.status == SUBMIT_FAILED  # `status` may be that of a POST script that ran after it.
    is_final = was_refused or status == progress.node.unless_exit or progress.node.abort_for(status)
    return (
        NodeResult.FAILED if is_final or progress.try_number >= progress.node.retries else NodeResult.RETRIED
    )


def _describe_status(status: int) -> str:
    if status == REMOVED:
        return "was removed"
    if status < 0:
        return f"died on signal {-status}"
    return f"failed with status {status}" if status else "completed successfully"
