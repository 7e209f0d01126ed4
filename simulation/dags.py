"""DAGMan's real core, as a job beside the schedd. It writes no files but its nodes log, which is simulated.

Scripts are not run: a POST script gives the status of its node's jobs, and any other succeeds, at once.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from signal import SIGUSR1
from typing import cast

from ..classads import ClassAd, parse
from ..client.pool import Pool
from ..config import Config
from ..config.errors import UserError
from ..daemons.schedd.effects import SpawnLocal
from ..daemons.schedd.queries import with_ads
from ..daemons.schedd.selector import Selector
from ..daemons.startd.effects import News
from ..dagman import effects as fx
from ..dagman.core import Dagman
from ..dagman.limits import Limits
from ..dagman.placement import Placer
from ..dagman.recovery import catch_up, nodes_of
from ..dagman.tasks import State
from ..jobs.dag import history
from ..jobs.dag.files import RunFiles
from ..jobs.dag.graph import Dag
from ..jobs.dag.options import DagOptions
from ..jobs.dag.parser import read_dag
from ..jobs.events import JobEvent, format_event, parse_events
from ..jobs.status import HoldCode, Status, Universe
from ..protocol import requests as ask
from ..protocol.message import WHOLE_CLUSTER, Failure, JobId, Message, Refusal, WireAd
from .agenda import Alarm
from .hosts import ScheddHost
from .process import Process, Stage, give_runtimes

FILE, FOLDER, DEFAULT_RUNTIME = "SimulatedDag", "SimulatedDagFolder", "SimulatedDefaultRuntime"


def local_process(schedd: ScheddHost, order: SpawnLocal, report: Callable[[News], None]) -> Process:
    return (DagRun if is_dag(order.job) else Process)(schedd, order.run, order.job, None, None, report)


def is_dag(ad: WireAd | ClassAd) -> bool:
    return FILE in ad


def dag_job(path: str, folder: str, runtime_s: int | None) -> WireAd:
    """The ad of a DAG's own job. `runtime_s` is for the nodes' jobs that give none."""
    attributes = {name: parse(text, old=True) for name, text in _read(path, folder).job_attributes.items()}
    own = {FILE: path, FOLDER: folder, "JobUniverse": int(Universe.SCHEDULER), "JobStatus": int(Status.IDLE)}
    own["RemoveKillSig"] = "SIGUSR1"
    return ClassAd(attributes | own | ({} if runtime_s is None else {DEFAULT_RUNTIME: runtime_s})).to_wire()


def check_dag(
    path: str, folder: str, config: Config, runtime_s: int | None, within: Sequence[str] = ()
) -> list[str]:
    """Try each description once, and give the warnings. Raises UserError."""
    dag, whole_path = _read(path, folder), os.path.realpath(os.path.join(folder, path))
    if whole_path in within:
        raise UserError(f"{path} is a sub-DAG of itself, and only a script could end that.")
    placer, warnings = (
        Placer(config, DagOptions(), ClassAd(), os.devnull, touch_files=False),
        list(dag.warnings),
    )
    granted = ask.ClustersGranted(1, 0.0, "nobody", "", "")
    for node in {
        (node.folder, node.source, node.inline): node for node in dag.nodes.values() if not node.noop
    }.values():
        if node.is_subdag:
            warnings += check_dag(node.source, node.folder, config, runtime_s, [*within, whole_path])
        else:
            ads = placer.ads(fx.SubmitNode(node, 0, 0, 0), 1, granted)
            give_runtimes(f"{node.where}: node {node.name}", ads.shared, ads.procs, runtime_s)
    if any(node.scripts for node in dag.nodes.values()):
        warnings.append(f"{path}: scripts are not run. POST gives its jobs' status, and the others succeed.")
    return warnings + placer.warnings


def _read(path: str, folder: str) -> Dag:
    return read_dag([path], folder=folder)


class DagRun(Process):
    host: ScheddHost

    def prepare(self) -> Failure | None:
        job, options = self.job, DagOptions()
        self.path, self.owner = job[FILE], job["Owner"]
        try:
            dag = _read(self.path, job[FOLDER])
            config = RunFiles([self.path], options, job[FOLDER]).own_config(dag, self.host.config)
            self._core = Dagman(dag, Limits.of(config, options), self.run.cluster)
        except UserError as error:
            return Failure(error.problem, HoldCode.FAILED_TO_CREATE_PROCESS)
        self._log = f"/nodes.{self.run.cluster}.log"
        self._placer = Placer(config, options, job, self._log, touch_files=False)
        self._alarm = Alarm(self.host.around.agenda, self._step)
        self._inbox: list[fx.Event] = []
        self._answers: list[fx.Event] = []
        self._unanswered = 1  # The subscription.
        self._is_paused = False
        self._caller = self.host.subscribe(self.owner, nodes_of(self._log), self._on_news)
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
        for task in self._core.tasks:
            if task.state is State.FUTILE:
                yield task.node.name, "A node that it depends on failed."
            elif task.state in (State.NOT_READY, State.READY) and not task.try_number:
                over = self._core.exit_code is not None
                yield task.node.name, "The DAG ended first." if over else "It waits for nodes that never end."
            elif task.state is State.ERROR and task.status == history.SUBMIT_FAILED:
                yield task.node.name, task.details

    def _on_news(self, news: Message | None) -> None:
        if isinstance(news, ask.JobEvents):
            self._inbox += (JobEvent(*event) for event in news.events)
            self._alarm.ring_by(0.0)
        elif news:
            self._ask(ask.AwaitLogs(), self._begin)

    def _begin(self, _: Message) -> None:
        past = history.History(parse_events(self.host.disk.logs[self._log].decode()))
        catch_up(past, cast(Pool, _Lookup(self.host)), self._log)
        self._answer(fx.Begin(past))

    def _answer(self, event: fx.Event) -> None:
        self._answers.append(event)
        self._unanswered -= 1
        self._alarm.ring_by(0.0)

    def _step(self) -> None:
        if self.stage is not Stage.RUNNING or self.was_stopped or self._is_paused or self._unanswered:
            return
        events, self._answers, self._inbox = self._answers + self._inbox, [], []
        actions = self._core.step(events, self.host.around.agenda.now)
        for action in actions:
            self._perform(action)
        if orders := [action for action in actions if isinstance(action, fx.SubmitNode)]:
            self._unanswered = len(orders)
            self._ask(ask.NewClusters(len(orders)), partial(self._submit, orders))
        self._alarm.ring_by(0.0 if self._inbox else self._core.wake_at)

    def _perform(self, action: fx.Action) -> None:
        match action:
            case fx.Concluded(node, number, cluster, verdict, status):
                self._note(history.ended(node.name, number, cluster, verdict, status, self.host.time))
            case fx.RunScript(node, stage):
                status = self._core.tasks[node].status if stage == "POST" else 0
                self._inbox.append(fx.ScriptEnded(node, stage, status))
            case fx.RemoveJobs(clusters, reason):
                jobs = ask.Selection([JobId(cluster, WHOLE_CLUSTER) for cluster in clusters])
                self._ask(ask.Act("remove", jobs, reason), lambda _: None)
            case fx.Finish(exit_code):
                self.leave(exit_code)

    def _submit(self, orders: list[fx.SubmitNode], granted: Message) -> None:
        for fresh, order in enumerate(orders):
            try:
                if not isinstance(granted, ask.ClustersGranted):
                    raise UserError(cast(Refusal, granted).problem)
                ads = self._ads(order, order.cluster or granted.first + fresh, granted)
            except UserError as error:
                self._answer(fx.NotPlaced(order.node, error.problem))
                continue
            self._note(history.placed(order.node.name, order.try_number, ads.id, len(ads.procs), granted.now))
            self._ask(ask.Submit([ads]), partial(self._on_submitted, order, ads))

    def _ads(self, order: fx.SubmitNode, cluster: int, granted: ask.ClustersGranted) -> ask.ClusterAds:
        node, runtime_s = order.node, self.job.get(DEFAULT_RUNTIME)
        if node.is_subdag:
            own = {"DAGManNodesLog": self._log, "DAGNodeName": node.name}
            return ask.ClusterAds(cluster, dag_job(node.source, node.folder, runtime_s) | own, [{}])
        ads = self._placer.ads(order, cluster, granted)
        give_runtimes(node.source, ads.shared, ads.procs, runtime_s)
        return ads

    def _on_submitted(self, order: fx.SubmitNode, ads: ask.ClusterAds, answer: Message) -> None:
        if isinstance(answer, Refusal):
            self._answer(fx.NotPlaced(order.node, answer.problem, may_pass=True))
        else:
            self._answer(fx.Placed(order.node, ads.id, len(ads.procs)))

    def _ask(self, request: Message, then: Callable[[Message], None]) -> None:
        def on_answer(answer: Message | None) -> None:
            if answer and self.stage is Stage.RUNNING:
                then(answer)

        self.host.ask(self.owner, request, on_answer)

    def _note(self, event: JobEvent) -> None:
        self.host.disk.logs[self._log] += format_event(event).encode()


class _Lookup:
    """The little of a `Pool` that DAGMan's recovery uses."""

    def __init__(self, schedd: ScheddHost) -> None:
        self.now = schedd.time
        self._schedd = schedd

    def jobs(self, selection: ask.Selection, _: Sequence[str]) -> list[ClassAd]:
        return [job.ad for job in self._schedd.core.parts.queue.scan(Selector(selection))]

    def history(self, selection: ask.Selection, _: Sequence[str]) -> list[ClassAd]:
        return [ad for _, ad in with_ads(self._schedd.store.entries(selection, None, False))]
