"""DAGMan's decisions: events and the time in, actions out.

A try of a node is its PRE script, its jobs and its POST script, and the last of them to run gives its status.
The ordinary nodes end when none is under way and none can start, or at once on an abort or a removal. Then
the FINAL node, if there is one, runs alone and has the last word.

Given the `History` of any earlier moment, a new core carries on from there. It repeats at most the scripts
that were running.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from heapq import heappop, heappush
from itertools import count

from ..jobs.dag.graph import Dag, Node, Role, Stage, Tolerance
from ..jobs.dag.history import NOT_RUN, REMOVED, SUBMIT_FAILED, History, NodeJobs, Past, Verdict
from ..jobs.events import Code, JobEvent
from . import effects as fx
from .limits import Limits, has_room
from .ready import ReadyQueue
from .scripts import ScriptQueue, filled_in
from .tasks import NO_PRE_SCRIPT, UNDER_WAY, DagStatus, State, Task, Tasks
from .watchlist import Watchlist

MOST_SUBMITS_PER_STEP = 50
"""So that the first nodes of a wide DAG run while the rest are being submitted."""
EXIT_FAILED, EXIT_REMOVED = 1, 2
NEVER = float("inf")


class Dagman:
    """`now` may be on any clock that does not go back. Call `step` again by `wake_at`."""

    def __init__(self, dag: Dag, limits: Limits, job_id: int = -1) -> None:
        self.dag = dag
        self.limits = limits
        self.tasks = Tasks(dag)
        self.jobs = Watchlist()
        self.scripts: dict[Stage, ScriptQueue] = {stage: ScriptQueue() for stage in ("PRE", "POST", "HOLD")}
        self.is_halted = False
        self.exit_code: int | None = None
        self._job_id = job_id
        self._now = 0.0
        self._actions: list[fx.Action] = []
        self._unstarted: deque[Task] = deque()
        self._ready = ReadyQueue(dag.category_limits)
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._timer_numbers = count()
        self._ending: DagStatus | None = None
        """Set once the ordinary nodes are over."""
        self._is_rescued = False

    @property
    def wake_at(self) -> float:
        return self._timers[0][0] if self._timers else NEVER

    @property
    def status(self) -> DagStatus:
        if self._ending:
            return self._ending
        if self.is_halted:
            return DagStatus.HALTED
        return DagStatus.NODE_FAILED if self.tasks.counts[State.ERROR] else DagStatus.OK

    def step(self, events: Iterable[fx.Event], now: float) -> list[fx.Action]:
        self._now, self._actions = now, []
        for event in events:
            if self.exit_code is None:
                self._handle(event)
        while self.wake_at <= now:
            heappop(self._timers)[2]()
        if self.exit_code is None:
            self._advance()
        return self._actions

    def _handle(self, event: fx.Event) -> None:
        match event:
            case JobEvent():
                self._on_job_event(event)
            case fx.Begin(history):
                self._begin(history)
            case fx.Placed(node, cluster, size):
                self._on_placed(self.tasks[node], cluster, size)
            case fx.NotPlaced(node, problem, may_pass):
                self._on_not_placed(self.tasks[node], problem, may_pass)
            case fx.ScriptEnded(node, stage, status):
                self._on_script_ended(self.tasks[node], stage, status)
            case fx.Halt(on):
                self.is_halted = on
                self._say("The DAG is halted: no more nodes start." if on else "The DAG is no longer halted.")
            case fx.Throttle(values):
                self.limits = self.limits._replace(**values)
            case fx.Removed():
                self._say("The DAG was removed.")
                self._end_ordinary_nodes(DagStatus.RM, EXIT_REMOVED)

    def _advance(self) -> None:
        self._start_what_can()
        if self._ending is None and not self._is_busy():
            is_complete = self.tasks.counts[State.DONE] + bool(self.dag.final) == self.tasks.total
            if is_complete:
                self._end_ordinary_nodes(DagStatus.OK, 0)
            else:
                self._end_ordinary_nodes(self.status or DagStatus.ERROR, EXIT_FAILED)
            self._start_what_can()

    def _start_what_can(self) -> None:
        limits, is_paused = self.limits, self.is_halted and self._ending is None
        while self._unstarted and not is_paused:
            self._start(self._unstarted.popleft())
        maxima: dict[Stage, int] = {"PRE": limits.max_pre, "POST": limits.max_post, "HOLD": limits.max_hold}
        for stage, queue in self.scripts.items():
            while not (is_paused and stage == "PRE") and (task := queue.take(maxima[stage])):
                self._run_script(task, stage)
        for placing in range(0 if is_paused else MOST_SUBMITS_PER_STEP):
            has_slot = has_room(self.tasks.counts[State.SUBMITTED], limits.max_jobs)
            if not (has_slot and has_room(self.jobs.idle + placing, limits.max_idle)):
                break
            if not (task := self._ready.take()):
                break
            self._occupy(task)
            self._submit(task)

    def _is_busy(self) -> bool:
        counts = self.tasks.counts
        in_pre = self.scripts["PRE"].running if self.is_halted else counts[State.PRERUN]
        return bool(in_pre or counts[State.SUBMITTED] or counts[State.POSTRUN])

    # Beginning, or carrying on.

    def _begin(self, history: History) -> None:
        self.jobs.count_earlier(history.clusters.values())
        pasts = [(task, history.nodes.get(task.node.name)) for task in self.tasks]
        for task, past in pasts:
            if task.node.done:
                self.tasks.move(task, State.DONE)
            elif past:
                self._restore(task, past)
        over = [task for task in self.tasks if task.state in (State.DONE, State.ERROR)]
        for task in over:
            self.tasks.follow(task)
        startable = [task for task in self.tasks if task.state is State.NOT_READY and not task.unmet]
        for role in (Role.SERVICE, Role.ORDINARY):
            self._queue(task for task in startable if task.node.role is role)
        for task in over:
            if task.node.name in history.nodes and self._ending is None:
                self._abort_if_asked(task)
        if self.dag.final and self.dag.final.name in history.nodes and self._ending is None:
            self._end_ordinary_nodes(self.status, 0)
        for task, _ in pasts:
            if task.jobs and task.state is State.SUBMITTED:
                self._resume(task, task.jobs)

    def _restore(self, task: Task, past: Past) -> None:
        task.try_number, task.status = past.number, past.status
        if past.jobs:
            task.jobs = past.jobs
            task.pre_status = 0 if "PRE" in task.node.scripts else NO_PRE_SCRIPT
            self._occupy(task)
            if past.jobs.is_known:
                self.jobs.watch(task, past.jobs)
        elif past.verdict is Verdict.RETRIED:
            task.try_number += 1
        elif past.verdict is Verdict.SUCCEEDED:
            self.tasks.move(task, State.DONE)
        else:
            task.details = f"Node failed with status {past.status}"
            self.tasks.move(task, State.ERROR)

    def _resume(self, task: Task, jobs: NodeJobs) -> None:
        if jobs.is_known:
            self._review_jobs(task, jobs)
        else:
            task.jobs = None
            self._submit(task, jobs.cluster)

    # One try of a node.

    def _queue(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            self.tasks.move(task, State.READY)
            self._unstarted.append(task)

    def _start(self, task: Task) -> None:
        task.jobs, task.pre_status, task.refusals, task.details = None, NO_PRE_SCRIPT, 0, ""
        if task.node.save_file and not task.try_number:
            self._actions.append(fx.Save(self.tasks.snapshot(reset_retries=True), task.node.save_file))
        if "PRE" in task.node.scripts:
            self.tasks.move(task, State.PRERUN)
            self.scripts["PRE"].waiting.append(task)
        else:
            self._offer(task)

    def _offer(self, task: Task) -> None:
        if task.node.noop:
            self._after_jobs(task, 0)
        elif task.node.role is Role.ORDINARY:
            self.tasks.move(task, State.READY)
            self._ready.add(task, self.limits.retry_first if task.try_number else self.limits.depth_first)
        else:
            self._occupy(task)
            self._submit(task)

    def _occupy(self, task: Task) -> None:
        self._ready.occupy(task)
        self.tasks.move(task, State.SUBMITTED)

    def _submit(self, task: Task, cluster: int | None = None) -> None:
        failed = self.tasks.counts[State.ERROR]
        self._actions.append(fx.SubmitNode(task.node, task.try_number, int(self.status), failed, cluster))

    def _on_placed(self, task: Task, cluster: int, size: int) -> None:
        task.jobs = NodeJobs(cluster, size)
        self.jobs.submitted += size
        self.jobs.watch(task, task.jobs)
        self._say(f"Node {task.node.name} was submitted as cluster {cluster}, with {size} job(s).")

    def _on_not_placed(self, task: Task, problem: str, may_pass: bool) -> None:
        if task.state is not State.SUBMITTED:
            return
        self._say(f"ERROR: node {task.node.name} was not submitted: {problem}")
        self._note(task, "SUBMIT_FAILURE", "-")
        task.refusals += 1
        if may_pass and task.refusals < self.limits.max_submit_attempts:
            self._later(2 ** (task.refusals - 1), partial(self._submit, task))
        else:
            task.details = f"Job submit failed: {problem}"
            self._ready.vacate(task)
            self._after_jobs(task, SUBMIT_FAILED)

    def _on_job_event(self, event: JobEvent) -> None:
        task = self.jobs.apply(event)
        if task is None or task.jobs is None:
            return
        self.tasks.changes += 1
        job, name = f"{event.cluster}.{event.proc}", task.node.name
        self._note(task, Code(event.code).name, job)
        if event.code == Code.JOB_HELD:
            self._say(f"Node {name} job {job} is held: {event.details.get('HoldReason')}")
            if "HOLD" in task.node.scripts:
                self.scripts["HOLD"].waiting.append(task)
            if task.jobs.holds == self.limits.max_job_holds:
                reason = "DAG Limit: Max number of held jobs was reached."
                self._actions.append(fx.RemoveJobs([event.cluster], reason))
        elif event.proc in task.jobs.exits or event.code == Code.CLUSTER_REMOVE:
            self._review_jobs(task, task.jobs)

    def _review_jobs(self, task: Task, jobs: NodeJobs) -> None:
        tolerance = task.node.tolerance or Tolerance(self.limits.tolerated_failures)
        allowed = jobs.size * tolerance.failures // 100 if tolerance.is_percentage else tolerance.failures
        has_failed = jobs.failures > min(allowed, jobs.size - 1)
        if not jobs.queued:
            self.jobs.forget(jobs)
            self._ready.vacate(task)
            proc, status = next(end for end in jobs.exits.items() if end[1]) if has_failed else (0, 0)
            task.details = f"Job proc ({jobs.cluster}.{proc}.0) {_outcome(status)}" if status else ""
            self._note(task, "JOB_FAILURE" if status else "JOB_SUCCESS", str(status))
            self._after_jobs(task, status)
        elif has_failed and not task.details:
            task.details = "A job has failed"
            if self.limits.fail_fast if tolerance.fail_fast is None else tolerance.fail_fast:
                reason = f"Node Error: DAG node {task.node.name} has a job that failed."
                self._actions.append(fx.RemoveJobs([jobs.cluster], reason))

    def _after_jobs(self, task: Task, status: int) -> None:
        task.status = status
        if "POST" in task.node.scripts:
            self.tasks.move(task, State.POSTRUN)
            self.scripts["POST"].waiting.append(task)
        else:
            self._conclude(task, status, None)

    def _run_script(self, task: Task, stage: Stage) -> None:
        script = filled_in(task, stage, self.tasks, self._job_id, self.status)
        self._say(f"Running {stage} script of Node {task.node.name}: {' '.join(script.words)}")
        self._note(task, f"{stage}_SCRIPT_STARTED")
        self._actions.append(fx.RunScript(task.node, stage, script, task.try_number))

    def _on_script_ended(self, task: Task, stage: Stage, status: int) -> None:
        node, queue = task.node, self.scripts[stage]
        if task not in queue.running:
            return
        queue.running.remove(task)
        self._say(f"{stage} script of Node {node.name} {_outcome(status)}.")
        if status == (script := node.scripts[stage]).defer_status:
            self._later(script.defer_s, partial(queue.waiting.append, task))
            return
        if stage == "POST":
            self._note(task, "POST_SCRIPT_TERMINATED")
        self._note(task, f"{stage}_SCRIPT_{'FAILURE' if status else 'SUCCESS'}")
        if stage != "HOLD":
            task.details = f"{stage} script {_outcome(status)}" if status else ""
        if stage == "POST":
            self._conclude(task, status, stage)
        elif stage == "PRE":
            self._after_pre(task, status)

    def _after_pre(self, task: Task, status: int) -> None:
        node, task.pre_status = task.node, status
        if status == 0:
            self._offer(task)
        elif status == node.pre_skip:
            task.details = ""
            self._conclude(task, 0, "PRE")
        elif self.limits.always_run_post and "POST" in node.scripts and not _aborts(node, status):
            self._after_jobs(task, NOT_RUN)
        else:
            self._conclude(task, status, "PRE")

    def _conclude(self, task: Task, status: int, decided_by: Stage | None) -> None:
        node, task.status = task.node, status
        is_hopeless = status in (node.unless_exit, SUBMIT_FAILED) or _aborts(node, status)
        verdict = Verdict.FAILED if is_hopeless or task.try_number >= node.retries else Verdict.RETRIED
        verdict = verdict if status else Verdict.SUCCEEDED
        cluster = task.jobs.cluster if task.jobs else 0
        self._actions.append(fx.Concluded(node, task.try_number, cluster, verdict, status, decided_by))
        task.jobs = None
        if verdict is Verdict.RETRIED:
            task.try_number += 1
            self._say(
                f"Retrying node {node.name} (retry #{task.try_number} of {node.retries}): {task.details}"
            )
            self._queue([task])
            return
        if status and task.try_number:
            task.details += f" (after {task.try_number} node retries)"
        self._say(f"Node {node.name} " + (f"failed: {task.details}" if status else "completed successfully."))
        self.tasks.move(task, State.ERROR if status else State.DONE)
        self._queue(self.tasks.follow(task))
        self._abort_if_asked(task)
        if node.role is Role.FINAL:
            self._finish(EXIT_FAILED if status else 0)

    # The end.

    def _abort_if_asked(self, task: Task) -> None:
        if task.node.abort and _aborts(task.node, task.status):
            self._say(
                f"Aborting DAG because node {task.node.name} gave its ABORT-DAG-ON status, {task.status}."
            )
            self._end_ordinary_nodes(DagStatus.ABORT, task.node.abort.exit_code)

    def _end_ordinary_nodes(self, status: DagStatus, exit_code: int) -> None:
        final = self.tasks[self.dag.final] if self.dag.final else None
        was_in_final, self._ending = self._ending is not None, status
        if status in (DagStatus.ABORT, DagStatus.RM) and exit_code:
            self._rescue()
        if final is None:
            self._finish(exit_code)
        elif final.state in (State.DONE, State.ERROR):
            self._finish(EXIT_FAILED if final.status else 0)
        elif not was_in_final:
            self._stop(task for task in self.tasks if task.node.role is Role.ORDINARY)
            if final.state is State.NOT_READY:
                self._queue([final])

    def _stop(self, tasks: Iterable[Task]) -> None:
        """Start nothing that waits, and end what these have under way, which counts as never begun."""
        clusters = []
        for task in (task for task in tasks if task.state in UNDER_WAY):
            if task.jobs and task.jobs.queued:
                clusters.append(task.jobs.cluster)
                self.jobs.forget(task.jobs)
            task.jobs = None
            self.tasks.move(task, State.READY)
        if clusters:
            self._actions.append(fx.RemoveJobs(clusters, "DAG Abort: DAG is ending."))
        if any(queue.running for queue in self.scripts.values()):
            self._actions.append(fx.KillScripts())
        for queue in self.scripts.values():
            queue.waiting.clear()
            queue.running.clear()
        self._unstarted.clear()
        self._timers.clear()
        self._ready = ReadyQueue({})

    def _finish(self, exit_code: int) -> None:
        if exit_code:
            self._rescue()
        self._stop(self.tasks)
        self.exit_code = exit_code
        self._actions.append(fx.Finish(exit_code))

    def _rescue(self) -> None:
        if not self._is_rescued:
            self._is_rescued = True
            self._actions.append(fx.Save(self.tasks.snapshot(self.limits.reset_retries)))

    def _later(self, delay_s: float, call: Callable[[], None]) -> None:
        heappush(self._timers, (self._now + delay_s, next(self._timer_numbers), call))

    def _say(self, text: str) -> None:
        self._actions.append(fx.Say(text))

    def _note(self, task: Task, name: str, value: str = "") -> None:
        if self.dag.jobstate_log:
            last_job = f"{task.jobs.cluster}.{task.jobs.size - 1}" if task.jobs else "-"
            self._actions.append(fx.Milestone(task.node, task.try_number, name, value or last_job))


def _aborts(node: Node, status: int) -> bool:
    return node.abort is not None and node.abort.status == status


def _outcome(status: int) -> str:
    if status == REMOVED:
        return "was removed"
    if status < 0:
        return f"died on signal {-status}"
    return f"failed with status {status}" if status else "completed successfully"
