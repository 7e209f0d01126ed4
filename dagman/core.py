"""DAGMan's decisions: events and the time in, actions out.

The ordinary nodes are over when none is under way and none can start, or at once on an abort or a removal.
Then the FINAL node, if there is one, runs alone and has the last word.

Given the `NodesLogState` of any earlier moment, a new core carries on from there. It repeats no job,
and only the scripts that the history shows no result of.
"""

from collections.abc import Iterable

from roost.jobs.dag.graph import Dag, NodeType
from roost.jobs.dag.nodes_log import NodesLogState
from roost.jobs.events import JobEvent

from . import effects as fx
from .nodes.attempts import NodeAttempts
from .nodes.states import OVER, DagStatus, NodeProgress, NodeStates, NodeStatus
from .settings import DagmanSettings
from .step import DagmanStep

EXIT_FAILED, EXIT_REMOVED = 1, 2


class Dagman:
    """`now` may be on any clock that does not go back. Call `step` again by `wake_at`."""

    def __init__(self, dag: Dag, limits: DagmanSettings, job_id: int = -1) -> None:
        self.dag = dag
        self.tasks = NodeStates(dag)
        self.is_halted = False
        self.exit_code: int | None = None
        self._step = DagmanStep(limits, wants_milestones=bool(dag.jobstate_log))
        self.tries = NodeAttempts(
            self._step, self.tasks, dag, job_id, lambda: self.status, self._on_node_over, self._abort_if_asked
        )
        self._ending: DagStatus | None = None  # Set once the ordinary nodes are over.
        self._is_rescued = False

    @property
    def limits(self) -> DagmanSettings:
        return self._step.limits

    @property
    def wake_at(self) -> float:
        return self._step.wake_at

    @property
    def status(self) -> DagStatus:
        if self._ending is not None:
            return self._ending
        if self.is_halted:
            return DagStatus.HALTED
        return DagStatus.NODE_FAILED if self.tasks.counts[NodeStatus.ERROR] else DagStatus.OK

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
                self.tries.on_job_event(event)
            case fx.NodeSubmitted(node, cluster, size):
                self.tries.on_placed(self.tasks[node], cluster, size)
            case fx.NodeSubmitFailed(node, problem, may_pass):
                self.tries.on_not_placed(self.tasks[node], problem, may_pass)
            case fx.ScriptEnded(node, stage, status):
                self.tries.on_script_ended(self.tasks[node], stage, status)
            case fx.Begin(history):
                self._begin(history)
            case fx.Halt(on):
                self.is_halted = on
                self._step.say("The DAG is halted: no more nodes start." if on else "The halt is over.")
            case fx.Throttle(values):
                self._step.limits = self.limits._replace(**values)
            case fx.Removed():
                self._step.say("The DAG was removed.")
                self._end_ordinary_nodes(DagStatus.RM, EXIT_REMOVED)

    def _begin(self, history: NodesLogState) -> None:
        self.tries.restore(history)
        over = [task for task in self.tasks if task.state in OVER]
        for task in over:
            self.tasks.follow(task)
        startable = [task for task in self.tasks if task.state is NodeStatus.NOT_READY and not task.unmet]
        for role in (NodeType.SERVICE, NodeType.ORDINARY):
            self.tries.queue(task for task in startable if task.node.role is role)
        for task in over:
            if task.node.name in history.nodes and self._ending is None:
                self._abort_if_asked(task)
        if self.dag.final and self.dag.final.name in history.nodes and self._ending is None:
            self._end_ordinary_nodes(self.status, 0)
        self.tries.resume()

    def _advance(self) -> None:
        self._step.run_timers()
        self.tries.start_what_can(self.is_halted and self._ending is None)
        if self._ending is None and not self.tries.are_under_way(self.is_halted):
            if self.tasks.counts[NodeStatus.DONE] + bool(self.dag.final) == self.tasks.total:
                self._end_ordinary_nodes(DagStatus.OK, 0)
            else:
                self._end_ordinary_nodes(self.status or DagStatus.ERROR, EXIT_FAILED)
            self.tries.start_what_can(is_halted=False)

    def _on_node_over(self, task: NodeProgress) -> None:
        self.tries.queue(self.tasks.follow(task))
        self._abort_if_asked(task)
        if task.node.role is NodeType.FINAL:
            self._finish_as(task)

    def _abort_if_asked(self, task: NodeProgress) -> None:
        if abort := task.node.abort_for(task.status):
            self._step.say(f"Aborting DAG because node {task.node.name} gave status {task.status}.")
            self._end_ordinary_nodes(DagStatus.ABORT if abort.exit_code else DagStatus.OK, abort.exit_code)

    def _end_ordinary_nodes(self, status: DagStatus, exit_code: int) -> None:
        final = self.tasks[self.dag.final] if self.dag.final else None
        were_over, self._ending = self._ending is not None, status
        if exit_code:
            self._rescue()
        if final is None:
            self._finish(exit_code)
        elif final.state in OVER:
            self._finish_as(final)
        elif not were_over:
            self.tries.stop(task for task in self.tasks if task.node.role is NodeType.ORDINARY)
            if final.state is NodeStatus.NOT_READY:
                self.tries.queue([final])

    def _finish_as(self, final: NodeProgress) -> None:
        if final.status:
            self._ending = self._ending or DagStatus.NODE_FAILED
            self._rescue()
        self._finish(EXIT_FAILED if final.status else 0)

    def _finish(self, exit_code: int) -> None:
        self.tries.stop(self.tasks)
        self.exit_code = exit_code
        self._step.do(fx.Finish(exit_code))

    def _rescue(self) -> None:
        if not self._is_rescued:
            self._is_rescued = True
            self._step.do(fx.WriteRescue(self.tasks.snapshot(self.limits.reset_retries)))
