"""Nodes on their way. A try is a PRE script, jobs and a POST script, and the last to run gives its status.

A node holds its place under the throttles from its SubmitNode until the last of its jobs has left the queue.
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
from ..settings import has_room
from ..step import DagmanStep
from .queued_jobs import QueuedJobs
from .ready_queue import ReadyQueue
from .script_queue import ScriptQueue, filled_in
from .states import NO_PRE_SCRIPT, UNDER_WAY, DagStatus, NodeProgress, NodeStates, NodeStatus

MAX_SUBMITS_PER_STEP = 50
"""So that the first nodes of a wide DAG run while the rest are being submitted."""


class NodeAttempts:
    """`on_over` is called for each node that is done, or has failed for good.

    `on_pre_passed` is called before a node goes on from its PRE script to its jobs, and may stop it.
    """

    def __init__(
        self,
        step: DagmanStep,
        tasks: NodeStates,
        dag: Dag,
        job_id: int,
        dag_status: Callable[[], DagStatus],
        on_over: Callable[[NodeProgress], None],
        on_pre_passed: Callable[[NodeProgress], None],
    ) -> None:
        self.jobs = QueuedJobs()
        self.scripts: dict[Stage, ScriptQueue] = {stage: ScriptQueue() for stage in ("PRE", "POST", "HOLD")}
        self._step = step
        self._tasks = tasks
        self._job_id = job_id
        self._dag_status = dag_status
        self._on_over = on_over
        self._on_pre_passed = on_pre_passed
        self._unstarted: deque[NodeProgress] = deque()
        self._ready = ReadyQueue(dag.category_limits)

    def restore(self, history: NodesLogState) -> None:
        """Put each task where the history left it. Nothing follows from that until `resume`."""
        self.jobs.count_earlier(history.clusters.values())
        for task in self._tasks:
            if task.node.done:
                self._tasks.move(task, NodeStatus.DONE)
            elif past := history.nodes.get(task.node.name):
                self._restore(task, past)

    def resume(self) -> None:
        for task in self._tasks:
            if task.jobs and task.jobs.is_known and task.state is NodeStatus.SUBMITTED:
                self._review_jobs(task, task.jobs)
            elif task.jobs and task.state is NodeStatus.SUBMITTED:
                self._submit(task, task.jobs.cluster)

    def queue(self, tasks: Iterable[NodeProgress]) -> None:
        for task in tasks:
            self._tasks.move(task, NodeStatus.READY)
            self._unstarted.append(task)

    def start_what_can(self, is_halted: bool) -> None:
        limits = self._step.limits
        while self._unstarted and not is_halted:
            self._start(self._unstarted.popleft())
        maxima: dict[Stage, int] = {"PRE": limits.max_pre, "POST": limits.max_post, "HOLD": limits.max_hold}
        for stage, queue in self.scripts.items():
            while not (is_halted and stage == "PRE") and (task := queue.take(maxima[stage])):
                self._run_script(task, stage)
        for placing in range(0 if is_halted else MAX_SUBMITS_PER_STEP):
            if not (self._may_submit(placing) and (task := self._ready.take())):
                break
            self._occupy(task)
            self._submit(task)

    def are_under_way(self, is_halted: bool) -> bool:
        """Services aside. A PRE script that a halt keeps from running is not."""
        counts = self._tasks.counts
        in_pre = self.scripts["PRE"].running if is_halted else counts[NodeStatus.PRERUN]
        return bool(in_pre or counts[NodeStatus.SUBMITTED] or counts[NodeStatus.POSTRUN])

    def stop(self, tasks: Iterable[NodeProgress]) -> None:
        """Start nothing that waits, and end what these have under way, which then counts as never begun."""
        stopped, clusters = [task for task in tasks if task.state in UNDER_WAY], []
        for task in stopped:
            if task.jobs and task.jobs.queued:
                clusters.append(task.jobs.cluster)
                self.jobs.forget(task.jobs)
            task.jobs = None
            self._tasks.move(task, NodeStatus.READY)
        nodes, actions = {task.node for task in stopped}, self._step.actions
        actions[:] = (
            each for each in actions if not (isinstance(each, fx.SubmitNode) and each.node in nodes)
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

    def on_placed(self, task: NodeProgress, cluster: int, size: int) -> None:
        task.jobs = NodeJobs(cluster, size)
        self.jobs.submitted += size
        self.jobs.watch(task, task.jobs)
        self._step.say(f"Submitting HTCondor Node {task.node.name} job(s)...")
        self._step.say(f"\tassigned HTCondor ID ({cluster}.0.0)")

    def on_not_placed(self, task: NodeProgress, problem: str, may_pass: bool) -> None:
        if task.state is not NodeStatus.SUBMITTED:
            return
        task.jobs = None
        task.refusals += 1
        self._step.say(f"ERROR: node {task.node.name} was not submitted: {problem}")
        self._step.note(task, "SUBMIT_FAILURE")
        if may_pass and task.refusals < self._step.limits.max_submit_attempts:
            self._step.later(2 ** (task.refusals - 1), partial(self._submit, task))
        else:
            task.details = f"Job submit failed: {problem}"
            self._ready.vacate(task)
            self._after_jobs(task, SUBMIT_FAILED)

    def on_job_event(self, event: JobEvent) -> None:
        task = self.jobs.apply(event)
        if task is None or task.jobs is None:
            return
        self._tasks.changes += 1
        job = f"{event.cluster}.{event.proc}"
        self._step.note(task, Code(event.code).name, job)
        if event.code == Code.JOB_HELD:
            self._step.say(f"Node {task.node.name} job {job} is held: {event.details.get(attr.HOLD_REASON)}")
            if "HOLD" in task.node.scripts:
                self.scripts["HOLD"].waiting.append(task)
            if task.jobs.holds == self._step.limits.max_job_holds:
                self._step.do(fx.RemoveJobs([event.cluster], "DAG Limit: the node was held too often."))
        elif event.proc in task.jobs.exits or event.code == Code.CLUSTER_REMOVE:
            self._review_jobs(task, task.jobs)

    def on_script_ended(self, task: NodeProgress, stage: Stage, status: int) -> None:
        script, queue = task.node.scripts[stage], self.scripts[stage]
        if task not in queue.running:
            return
        queue.running.remove(task)
        self._step.say(f"{stage} Script of node {task.node.name} {_outcome(status)}.")
        if status == script.defer_status:
            self._step.later(script.defer_s, partial(queue.waiting.append, task))
            return
        if stage == "POST":
            self._step.note(task, "POST_SCRIPT_TERMINATED")
        self._step.note(task, f"{stage}_SCRIPT_{'FAILURE' if status else 'SUCCESS'}")
        if stage != "HOLD":
            task.details = f"{stage} Script {_outcome(status)}"
        if stage == "POST":
            self._conclude(task, status, stage)
        elif stage == "PRE":
            self._after_pre(task, status)

    def _restore(self, task: NodeProgress, past: LatestAttempt) -> None:
        task.try_number, task.status = past.number, past.status
        if past.jobs:
            task.jobs = past.jobs
            task.pre_status = 0 if "PRE" in task.node.scripts else NO_PRE_SCRIPT
            self._occupy(task)
            if past.jobs.is_known:
                self.jobs.watch(task, past.jobs)
        elif (past.verdict or _verdict(task, past.status)) is NodeResult.RETRIED:
            task.try_number += 1
        elif past.verdict is NodeResult.SUCCEEDED:
            self._tasks.move(task, NodeStatus.DONE)
        else:
            task.details = f"Node failed with status {past.status}"
            self._tasks.move(task, NodeStatus.ERROR)

    def _start(self, task: NodeProgress) -> None:
        task.pre_status, task.refusals, task.is_given_up = NO_PRE_SCRIPT, 0, False
        if task.node.save_file and not task.try_number:
            self._step.do(fx.WriteRescue(self._tasks.snapshot(reset_retries=True), task.node.save_file))
        if "PRE" in task.node.scripts:
            self._tasks.move(task, NodeStatus.PRERUN)
            self.scripts["PRE"].waiting.append(task)
        else:
            self._offer(task)

    def _run_script(self, task: NodeProgress, stage: Stage) -> None:
        script = filled_in(task, stage, self._tasks, self._job_id, self._dag_status())
        self._step.say(f"Running {stage} script of Node {task.node.name}: {' '.join(script.words)}")
        self._step.note(task, f"{stage}_SCRIPT_STARTED")
        self._step.do(fx.RunScript(task.node, stage, script, task.try_number))

    def _after_pre(self, task: NodeProgress, status: int) -> None:
        node, task.pre_status = task.node, status
        if status == 0:
            task.status = 0
            self._on_pre_passed(task)
            if task.state is NodeStatus.PRERUN:
                self._offer(task)
        elif status == node.pre_skip:
            self._conclude(task, 0, "PRE")
        elif self._step.limits.always_run_post and "POST" in node.scripts and not node.abort_for(status):
            self._after_jobs(task, NOT_RUN)
        else:
            self._conclude(task, status, "PRE")

    def _offer(self, task: NodeProgress) -> None:
        limits = self._step.limits
        if task.node.noop:
            self._after_jobs(task, 0)
        elif task.node.role is NodeType.ORDINARY:
            self._tasks.move(task, NodeStatus.READY)
            self._ready.add(task, first=limits.retry_first if task.try_number else limits.depth_first)
        else:
            self._occupy(task)
            self._submit(task)

    def _may_submit(self, placing: int) -> bool:
        """One node always may, or a service's idle job could stall the DAG."""
        limits, queued = self._step.limits, self._tasks.counts[NodeStatus.SUBMITTED]
        return not queued or (
            has_room(queued, limits.max_jobs) and has_room(self.jobs.idle + placing, limits.max_idle)
        )

    def _occupy(self, task: NodeProgress) -> None:
        self._ready.occupy(task)
        self._tasks.move(task, NodeStatus.SUBMITTED)

    def _submit(self, task: NodeProgress, cluster: int | None = None) -> None:
        status, failed = int(self._dag_status()), self._tasks.counts[NodeStatus.ERROR]
        self._step.do(fx.SubmitNode(task.node, task.try_number, status, failed, cluster))

    def _review_jobs(self, task: NodeProgress, jobs: NodeJobs) -> None:
        limits = self._step.limits
        tolerance = task.node.tolerance or Tolerance(limits.tolerated_failures)
        allowed = jobs.size * tolerance.failures // 100 if tolerance.is_percentage else tolerance.failures
        has_failed = jobs.failures > allowed
        if not jobs.queued:
            self.jobs.forget(jobs)
            self._ready.vacate(task)
            proc, status = next(end for end in jobs.exits.items() if end[1]) if has_failed else (0, 0)
            ending = f"proc ({jobs.cluster}.{proc}.0) {_outcome(status)}"
            task.details = f"Job {ending}"
            self._step.say(f"Node {task.node.name} job {ending}.")
            self._step.note(task, "JOB_FAILURE" if status else "JOB_SUCCESS", str(status))
            self._after_jobs(task, status)
        elif has_failed and not task.is_given_up:
            task.is_given_up = True
            if limits.fail_fast if tolerance.fail_fast is None else tolerance.fail_fast:
                reason = f"Node Error: another job of DAG node {task.node.name} failed."
                self._step.do(fx.RemoveJobs([jobs.cluster], reason))

    def _after_jobs(self, task: NodeProgress, status: int) -> None:
        task.status = status
        if "POST" in task.node.scripts:
            self._tasks.move(task, NodeStatus.POSTRUN)
            self.scripts["POST"].waiting.append(task)
        else:
            self._conclude(task, status, None)

    def _conclude(self, task: NodeProgress, status: int, decided_by: Stage | None) -> None:
        node, cluster, verdict = task.node, task.jobs.cluster if task.jobs else 0, _verdict(task, status)
        task.status, task.jobs = status, None
        self._step.do(fx.AttemptEnded(node, task.try_number, cluster, verdict, status, decided_by))
        if verdict is NodeResult.RETRIED:
            task.try_number += 1
            self._step.say(f"Retrying node {node.name} (retry #{task.try_number} of {node.retries})...")
            self.queue([task])
            return
        if task.try_number:
            task.details += f" (after {task.try_number} node retries)"
        self._step.say(f"Node {node.name} " + (f"failed: {task.details}" if status else "succeeded."))
        self._tasks.move(task, NodeStatus.ERROR if status else NodeStatus.DONE)
        self._on_over(task)


def _verdict(task: NodeProgress, status: int) -> NodeResult:
    if status == 0:
        return NodeResult.SUCCEEDED
    was_refused = task.status == SUBMIT_FAILED  # `status` may be that of a POST script that ran after it.
    is_hopeless = was_refused or status == task.node.unless_exit or task.node.abort_for(status)
    return NodeResult.FAILED if is_hopeless or task.try_number >= task.node.retries else NodeResult.RETRIED


def _outcome(status: int) -> str:
    if status == REMOVED:
        return "was removed"
    if status < 0:
        return f"died on signal {-status}"
    return f"failed with status {status}" if status else "completed successfully"
