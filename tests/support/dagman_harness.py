"""DAGMan's core, with its shell and the schedd played by hand."""

import textwrap
from pathlib import Path

from roost.config import Config
from roost.dagman import effects as fx
from roost.dagman.core import Dagman
from roost.dagman.settings import DagmanSettings
from roost.jobs.dag import nodes_log
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import read_dag
from roost.jobs.events import Code, JobEvent, format_event, parse_events

DEFAULT_LIMITS = DagmanSettings.of(Config.from_text(""), DagOptions())


def dag_of(text, folder=Path(), **others):
    """Read `text` as main.dag, beside NAME.dag for each of `others`."""
    for name, content in {"main": text, **others}.items():
        (folder / f"{name}.dag").write_text(textwrap.dedent(content).lstrip("\n"))
    return read_dag([str(folder / "main.dag")])


def jobs(names):
    return "".join(f"JOB {name} n.sub\n" for name in names.split())


class DagmanHarness:
    """Drives DAGMan's core, and plays its shell and the schedd.

    `trace` has what happened in words, such as "submit A", "PRE A" and "exit 0".

    `queue` has each queued node's cluster, and `scripts` the words of each running (stage, node).
    """

    def __init__(self, dag, sizes=None, refuse=None, **limits):
        self.dag, self.limits = dag, DEFAULT_LIMITS._replace(**limits)
        self.sizes, self.refuse = sizes or {}, refuse or {}
        self.now = 0.0
        self.trace, self.log, self.saves, self.orders = [], [], [], []
        self.queue, self.clusters = {}, {}
        self.core = None
        self.restart()

    def restart(self, crash=None):
        """Start a new core on the log, read back from its text."""
        self.core, self.scripts = Dagman(self.dag, self.limits, job_id=1), {}
        text = "".join(map(format_event, self.log))
        self.tell(fx.Begin(nodes_log.NodesLogState(parse_events(text))), crash=crash)

    def tell(self, *events, crash=None):
        """`crash` kills the core at its next submission, "before" or "after" the schedd takes it."""
        while self.core:
            answers = [self._perform(action, crash) for action in self.core.step(events, self.now)]
            if not (events := [answer for answer in answers if answer]):
                break

    def wait(self, seconds):
        self.now += seconds
        self.tell()

    def event(self, name, code, proc=0, crash=None, **details):
        self.log.append(event := JobEvent(code, self.queue[name], proc, self.now, details))
        if code in (Code.JOB_TERMINATED, Code.JOB_ABORTED):
            self.clusters[event.cluster].remove(proc)
            if not self.clusters[event.cluster]:
                del self.queue[name]
        self.tell(event, crash=crash)

    def end(self, name, status=0, proc=0, crash=None):
        how = {"ReturnValue": status} if status >= 0 else {"TerminatedBySignal": -status}
        self.event(name, Code.JOB_TERMINATED, proc, crash, TerminatedNormally=status >= 0, **how)

    def end_script(self, stage, name, status=0, crash=None):
        del self.scripts[stage, name]
        self.tell(fx.ScriptEnded(self.dag.nodes[name], stage, status), crash=crash)

    def run(self, statuses=None):
        """End the oldest script or job until none is left, each with the next status listed for it, or 0."""
        left = {key: list(values) for key, values in (statuses or {}).items()}
        while self.core.exit_code is None:
            if self.scripts:
                stage, name = next(iter(self.scripts))
                self.end_script(stage, name, (left.get(f"{stage} {name}") or [0]).pop(0))
            else:
                name = next(name for name in self.queue if not name.startswith("service"))
                self.end(name, (left.get(name) or [0]).pop(0), min(self.clusters[self.queue[name]]))
        return ", ".join(self.trace)

    def _perform(self, action, crash):
        match action if self.core else None:
            case fx.SubmitNode():
                return self._submit(action, crash)
            case fx.RunScript(node, stage, script):
                self.scripts[stage, node.name] = script.words
                self.trace.append(f"{stage} {node.name}")
            case fx.KillScripts():
                self.scripts.clear()
                self.trace.append("kill scripts")
            case fx.RemoveJobs(clusters):
                self.trace += [
                    f"remove {name}" for name, cluster in self.queue.items() if cluster in clusters
                ]
            case fx.AttemptEnded(node, number, cluster, verdict, status):
                self.log.append(nodes_log.ended(node.name, number, cluster, verdict, status, self.now))
            case fx.WriteRescue(snapshot, path):
                self.saves.append(snapshot)
                self.trace.append(" ".join([path or "rescue", *snapshot.done]))
            case fx.Finish(exit_code):
                self.trace.append(f"exit {exit_code}")
        return None

    def _submit(self, order, crash):
        self.orders.append(order)
        name, size = order.node.name, self.sizes.get(order.node.name, 1)
        if name in self.refuse:
            return fx.NodeSubmitFailed(order.node, "no", may_retry=self.refuse[name])
        cluster = order.cluster or len(self.orders) + 1
        self.log.append(nodes_log.submitted(name, order.try_number, cluster, size, self.now))
        if cluster not in self.clusters and crash != "before":
            self.clusters[cluster], self.queue[name] = set(range(size)), cluster
            self.trace.append(f"submit {name}")
        if crash:
            self.core = None
        return fx.NodeSubmitted(order.node, cluster, size)
