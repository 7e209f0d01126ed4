"""DAGMan's real core, as a scheduler-universe job. It writes only its own notes, on the simulated disk.

Scripts are not run: a POST script gives the status of its node's jobs, and any other succeeds, at once.
A PROVISIONER node has provisioned as soon as its job runs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from signal import SIGUSR1
from typing import cast

from roost.base.errors import UserError
from roost.classads import ClassAd, ParseError, parse
from roost.client.pool import Pool
from roost.daemons.schedd.effects import SpawnLocal
from roost.daemons.schedd.requests.queries import with_ads
from roost.daemons.schedd.requests.selector import Selector
from roost.daemons.startd.effects import RunReport
from roost.dagman import effects as fx
from roost.dagman.core import Dagman
from roost.dagman.nodes.states import NodeStatus
from roost.dagman.settings import DagmanSettings, within_pool_limits
from roost.dagman.shell.node_ads import ACCOUNTING, NodeAdBuilder
from roost.dagman.shell.recovery import catch_up, nodes_of
from roost.jobs import attributes as attr
from roost.jobs.dag import nodes_log as history
from roost.jobs.dag.control import THROTTLE_ATTRIBUTES
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import read_dag
from roost.jobs.events import JobEvent, format_event, parse_events
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import Status, Universe
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import WHOLE_CLUSTER, Failure, JobId, Message, Refusal, WireAd

from ..virtual_time import VirtualAlarm
from .hosts import ScheddHost
from .job_process import LINEAGE, SimulatedProcess, Stage, ensure_runtimes

FILE, FOLDER, DEFAULT_RUNTIME = "SimulatedDag", "SimulatedDagFolder", "SimulatedDefaultRuntime"
_PRIORITY = "SimulatedDagPriority"


def local_process(
    schedd: ScheddHost, action: SpawnLocal, report: Callable[[RunReport], None]
) -> SimulatedProcess:
    return (DagmanProcess if is_dag(action.job) else SimulatedProcess)(
        schedd, action.run, action.job, None, None, report
    )


def is_dag(ad: WireAd | ClassAd) -> bool:
    return FILE in ad


def dag_job(path: str, folder: str, runtime_s: int | None) -> WireAd:
    """The ad of a DAG's own job. `runtime_s` is for the nodes' jobs that give none. Raises UserError."""
    texts = read_dag([path], folder=folder).job_attributes
    try:
        attributes = {name: parse(text, old=True) for name, text in texts.items()}
    except ParseError as error:
        raise UserError(f"{path}: a SET_JOB_ATTR value is no expression: {error}") from None
    own = {
        FILE: path,
        FOLDER: folder,
        attr.JOB_UNIVERSE: int(Universe.SCHEDULER),
        attr.JOB_STATUS: int(Status.IDLE),
    }
    own["RemoveKillSig"] = "SIGUSR1"
    return ClassAd(attributes | own | ({} if runtime_s is None else {DEFAULT_RUNTIME: runtime_s})).to_wire()


class DagmanProcess(SimulatedProcess):
    """A DAGMan process: it steps the core, submits the nodes' jobs and follows their events."""

    host: ScheddHost

    def prepare(self) -> Failure | None:
        job, options = self.job, DagOptions(priority=self.job.get(_PRIORITY))
        self.path, self.owner = job[FILE], job[attr.OWNER]
        try:
            dag = read_dag([self.path], folder=job[FOLDER])
            config = RunFiles([self.path], options, job[FOLDER]).dag_config(dag, self.host.config)
            limits = DagmanSettings.of(config, options)
            asked = {name: getattr(limits, name) for name in THROTTLE_ATTRIBUTES}
            self._core = Dagman(
                dag, limits._replace(**within_pool_limits(asked, self.host.config)), self.run.cluster
            )
        except UserError as error:
            return Failure(error.problem, HoldCode.FAILED_TO_CREATE_PROCESS)
        self._nodes_log = f"/nodes.{self.run.cluster}.log"
        self._notes_path = f"/nodes.{self.run.cluster}.journal"
        self._ad_builder = NodeAdBuilder(config, options, job, self._nodes_log, touch_files=False)
        self._alarm = VirtualAlarm(self.host.environment.virtual_clock, self._step)
        self._inbox: list[fx.Event] = []
        self._answers: list[fx.Event] = []
        self._unanswered = 1  # The subscription.
        self._is_paused = False
        self._caller = self.host.subscribe(self.owner, nodes_of(self._nodes_log), self._on_message)
        return None

    def work(self) -> None:
        self._is_paused = False
        self._alarm.ring_by(0.0)

    def pause(self, paused: bool) -> None:
        self._is_paused = paused
        super().pause(paused)

    def stop(self, signal: int | None, keep_state: bool) -> None:
        if signal == SIGUSR1 and self.stage is Stage.RUNNING:
            self._inbox.append(fx.Removed())
            self.work()
        else:
            super().stop(signal, keep_state)

    def kill(self) -> None:
        if self.stage is Stage.RUNNING:
            self.host.hang_up(self._caller)
        super().kill()

    def unsubmitted(self) -> Iterator[tuple[str, str]]:
        """The nodes that never had jobs, each with the reason."""
        tried = self._read_logs().nodes
        for task in (task for task in self._core.nodes if not task.node.noop):
            if task.state is NodeStatus.FUTILE:
                yield task.node.name, "A node that it depends on failed."
            elif task.state in (NodeStatus.NOT_READY, NodeStatus.READY) and task.node.name not in tried:
                over = self._core.exit_code is not None
                yield task.node.name, "The DAG ended first." if over else "It waits for nodes that never end."
            elif task.state is NodeStatus.ERROR and task.status == history.SUBMIT_FAILED:
                yield task.node.name, task.details

    def _on_message(self, message: Message | None) -> None:
        if isinstance(message, ask.JobEvents):
            self._inbox += (JobEvent(*event) for event in message.events)
            self._alarm.ring_by(0.0)
        elif message:
            self._ask(ask.AwaitLogs(), self._begin)

    def _read_logs(self) -> history.NodesLogState:
        logs = self.host.disk.logs
        return history.NodesLogState(
            *(parse_events(logs[path].decode()) for path in (self._nodes_log, self._notes_path))
        )

    def _begin(self, _: Message) -> None:
        catch_up(past := self._read_logs(), cast(Pool, _JobQueries(self.host)), self._nodes_log)
        self._answer(fx.Begin(past))

    def _answer(self, event: fx.Event) -> None:
        self._answers.append(event)
        self._unanswered -= 1
        self._alarm.ring_by(0.0)

    def _step(self) -> None:
        if self.stage is not Stage.RUNNING or self.was_stopped or self._is_paused or self._unanswered:
            return
        events, self._answers, self._inbox = self._answers + self._inbox, [], []
        actions = self._core.step(events, self.host.environment.virtual_clock.now)
        if self._core.awaits_provisioner and self._core.attempts.jobs.running:
            self._inbox.append(fx.Provisioned())
        for action in actions:
            self._perform(action)
        if submissions := [action for action in actions if isinstance(action, fx.SubmitNode)]:
            self._unanswered = len(submissions)
            self._ask(ask.NewClusters(len(submissions)), partial(self._submit, submissions))
        self._alarm.ring_by(0.0 if self._inbox else self._core.wake_at)

    def _perform(self, action: fx.Action) -> None:
        match action:
            case fx.AttemptEnded(node, number, cluster, verdict, status):
                self._write_note(history.ended(node.name, number, cluster, verdict, status, self.host.time))
            case fx.RunScript(node, stage):
                status = self._core.nodes[node].status if stage == "POST" else 0
                self._inbox.append(fx.ScriptEnded(node, stage, status))
            case fx.RemoveJobs(clusters, reason):
                jobs = ask.Selection([JobId(cluster, WHOLE_CLUSTER) for cluster in clusters])
                self._ask(ask.Act("remove", jobs, reason), lambda _: None)
            case fx.Finish(exit_code):
                self.exit_with(exit_code)

    def _submit(self, submissions: list[fx.SubmitNode], granted: Message) -> None:
        for fresh, action in enumerate(submissions):
            try:
                if not isinstance(granted, ask.ClustersGranted):
                    raise UserError(cast(Refusal, granted).problem)
                ads = self._ads(action, action.cluster or granted.first + fresh, granted)
            except UserError as error:
                self._answer(fx.NodeSubmitFailed(action.node, error.problem))
                continue
            self._write_note(
                history.submitted(action.node.name, action.try_number, ads.id, len(ads.procs), granted.now)
            )
            self._ask(ask.Submit([ads]), partial(self._on_submitted, action, ads))

    def _ads(self, action: fx.SubmitNode, cluster: int, granted: ask.ClustersGranted) -> ask.ClusterAds:
        node, runtime_s = action.node, self.job.get(DEFAULT_RUNTIME)
        if node.is_subdag:
            shared = self.job.project(ACCOUNTING.values()).to_wire() | dag_job(
                node.source, node.folder, runtime_s
            )
            shared |= {"DAGManNodesLog": self._nodes_log, attr.DAG_NODE_NAME: node.name}
            shared[_PRIORITY] = self._ad_builder.priority_of(node)
            ads = ask.ClusterAds(cluster, shared, [{}])
        else:
            ads = self._ad_builder.ads(action, cluster, granted)
            ensure_runtimes(node.source, ads.shared, ads.procs, runtime_s)
        ads.shared[LINEAGE] = f"{self.job.get(LINEAGE, self.run.cluster)}/{node.name}"
        return ads

    def _on_submitted(self, action: fx.SubmitNode, ads: ask.ClusterAds, answer: Message) -> None:
        if isinstance(answer, Refusal):
            self._answer(fx.NodeSubmitFailed(action.node, answer.problem, may_retry=True))
        else:
            self._answer(fx.NodeSubmitted(action.node, ads.id, len(ads.procs)))

    def _ask(self, request: Message, then: Callable[[Message], None]) -> None:
        def on_answer(answer: Message | None) -> None:
            if answer and self.stage is Stage.RUNNING:
                then(answer)

        self.host.ask(self.owner, request, on_answer)

    def _write_note(self, event: JobEvent) -> None:
        self.host.disk.logs[self._notes_path] += format_event(event).encode()


class _JobQueries:
    """The part of the client's `Pool` that DAGMan's recovery uses."""

    def __init__(self, schedd: ScheddHost) -> None:
        self.now = schedd.time
        self._schedd = schedd

    def jobs(self, selection: ask.Selection, _: Sequence[str]) -> list[ClassAd]:
        return [
            job.ad for job in self._schedd.core.components.queue.scan(Selector(selection, lambda _: True))
        ]

    def history(self, selection: ask.Selection, _: Sequence[str]) -> list[ClassAd]:
        return [ad for _, ad in with_ads(self._schedd.store.entries(selection, None, False))]
