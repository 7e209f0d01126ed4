"""DAGMan's state machine, without I/O: events and the time go in, actions come out.

The ordinary nodes are finished when none is active and none can start, or at once on an abort or a removal.
Then the FINAL node, if there is one, runs alone and decides the DAG's exit code. A PROVISIONER node starts
first, and the other nodes wait for its word.

A new core can resume from the `NodesLogState` of any earlier moment. It repeats no job, and reruns only the
scripts whose results were not recorded.
"""

from collections.abc import Iterable

from roost.jobs.dag.graph import Dag, NodeType
from roost.jobs.dag.nodes_log import NodesLogState
from roost.jobs.events import JobEvent

from . import effects as fx
from .nodes.attempts import NodeAttempts
from .nodes.states import FINISHED_STATES, DagStatus, NodeProgress, NodeStates, NodeStatus
from .settings import DagmanSettings
from .step import DagmanStep

EXIT_FAILED, EXIT_REMOVED = 1, 2


class Dagman:
    """The state of one DAG's run. Call `step` with each batch of events, and again by `wake_at`.

    `now` may be on any monotonic clock.
    """

    def __init__(self, dag: Dag, limits: DagmanSettings, job_id: int = -1) -> None:
        self.dag = dag
        self.nodes = NodeStates(dag)
        self.is_halted = self.is_paused = False
        self.awaits_provisioner = False
        self.exit_code: int | None = None
        self._step = DagmanStep(limits, has_jobstate_log=bool(dag.jobstate_log))
        self.attempts = NodeAttempts(
            self._step,
            self.nodes,
            dag,
            job_id,
            lambda: self.status,
            self._on_node_finished,
            self._abort_if_asked,
        )
        self._final_status: DagStatus | None = None  # Set once the ordinary nodes have finished.
        self._has_written_rescue = False

    @property
    def limits(self) -> DagmanSettings:
        return self._step.limits

    @property
    def wake_at(self) -> float:
        return self._step.wake_at

    @property
    def status(self) -> DagStatus:
        if self._final_status is not None:
            return self._final_status
        if self.is_halted:
            return DagStatus.HALTED
        return DagStatus.NODE_FAILED if self.nodes.counts[NodeStatus.ERROR] else DagStatus.OK

    def step(self, events: Iterable[fx.Event], now: float) -> list[fx.Action]:
        self._step.now, self._step.actions = now, []
        for event in events:
            if self.exit_code is None:
                self._handle(event)
        if self.exit_code is None:
            self._advance()
        return self._step.actions

    def _handle(self, event: fx.Event) -> None:
        match event:
            case JobEvent():
                self.attempts.on_job_event(event)
            case fx.NodeSubmitted(node, cluster, size):
                self.attempts.on_submitted(self.nodes[node], cluster, size)
            case fx.NodeSubmitFailed(node, problem, may_retry):
                self.attempts.on_submit_failed(self.nodes[node], problem, may_retry)
            case fx.ScriptEnded(node, stage, status):
                self.attempts.on_script_ended(self.nodes[node], stage, status)
            case fx.Begin(history):
                self._begin(history)
            case fx.Halt(on):
                self.is_halted = on
                self._step.log("The DAG is halted: no more nodes start." if on else "The halt is over.")
            case fx.Pause(on):
                self.is_paused = on
                self._step.log("The DAG is paused." if on else "The pause is over.")
            case fx.Provisioned() if self.awaits_provisioner and self._final_status is None:
                self.awaits_provisioner = False
                self._step.log("Provisioning is complete.")
                self._queue_startable(NodeType.SERVICE, NodeType.ORDINARY)
            case fx.Throttle(values):
                self._step.limits = self.limits._replace(**values)
            case fx.Removed():
                self._step.log("Received SIGUSR1: the DAG was removed.")
                self._step.log("Aborting DAG...")
                self._end_ordinary_nodes(DagStatus.RM, EXIT_REMOVED)

    def _begin(self, history: NodesLogState) -> None:
        self.attempts.restore(history)
        finished = [progress for progress in self.nodes if progress.state in FINISHED_STATES]
        for progress in finished:
            self.nodes.release_children(progress)
        provisioner = self.dag.provisioner
        self.awaits_provisioner = bool(
            provisioner and not provisioner.noop and history.nodes.keys() <= {provisioner.name}
        )
        self._queue_startable(NodeType.PROVISIONER)
        if not self.awaits_provisioner:
            self._queue_startable(NodeType.SERVICE, NodeType.ORDINARY)
        for progress in finished:
            if progress.node.name in history.nodes and self._final_status is None:
                self._abort_if_asked(progress)
        if self.dag.final and self.dag.final.name in history.nodes and self._final_status is None:
            self._end_ordinary_nodes(self.status, 0)
        self.attempts.resume()

    def _queue_startable(self, *node_types: NodeType) -> None:
        for node_type in node_types:
            self.attempts.queue(
                progress
                for progress in self.nodes
                if progress.node.node_type is node_type
                and progress.state is NodeStatus.NOT_READY
                and not progress.unmet_edges
            )

    def _advance(self) -> None:
        self._step.run_timers()
        if self.is_paused and self._final_status is None:
            return
        self.attempts.start_ready_nodes(self.is_halted and self._final_status is None)
        if self._final_status is None and not self.attempts.any_active(self.is_halted):
            if self.nodes.counts[NodeStatus.DONE] + bool(self.dag.final) == self.nodes.total:
                self._end_ordinary_nodes(DagStatus.OK, 0)
            else:
                self._end_ordinary_nodes(self.status or DagStatus.ERROR, EXIT_FAILED)
            self.attempts.start_ready_nodes(is_halted=False)

    def _on_node_finished(self, progress: NodeProgress) -> None:
        self.attempts.queue(self.nodes.release_children(progress))
        self._abort_if_asked(progress)
        if progress.node is self.dag.provisioner and self.awaits_provisioner:
            self._step.log(f"ERROR: node {progress.node.name} ended before it set ProvisionerState to 2.")
        if progress.node.node_type is NodeType.FINAL:
            self._finish_by_final_node(progress)

    def _abort_if_asked(self, progress: NodeProgress) -> None:
        if abort := progress.node.abort_for(progress.status):
            self._step.log(f"Aborting DAG because node {progress.node.name} gave status {progress.status}.")
            self._end_ordinary_nodes(DagStatus.ABORT if abort.exit_code else DagStatus.OK, abort.exit_code)

    def _end_ordinary_nodes(self, status: DagStatus, exit_code: int) -> None:
        final = self.nodes[self.dag.final] if self.dag.final else None
        had_finished, self._final_status = self._final_status is not None, status
        if exit_code:
            self._write_rescue()
        if final is None:
            self._finish(exit_code)
        elif final.state in FINISHED_STATES:
            self._finish_by_final_node(final)
        elif not had_finished:
            self.attempts.stop(
                progress for progress in self.nodes if progress.node.node_type is NodeType.ORDINARY
            )
            if final.state is NodeStatus.NOT_READY:
                self.attempts.queue([final])

    def _finish_by_final_node(self, final: NodeProgress) -> None:
        if final.status:
            self._final_status = self._final_status or DagStatus.NODE_FAILED
            self._write_rescue()
        self._finish(EXIT_FAILED if final.status else 0)

    def _finish(self, exit_code: int) -> None:
        self.attempts.stop(self.nodes)
        self.exit_code = exit_code
        self._step.do(fx.Finish(exit_code))

    def _write_rescue(self) -> None:
        if not self._has_written_rescue:
            self._has_written_rescue = True
            self._step.do(fx.WriteRescue(self.nodes.snapshot(self.limits.reset_retries)))
