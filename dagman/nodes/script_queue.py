"""Whose script runs next, and with what arguments."""

from collections import Counter, deque

from roost.jobs.dag.graph import Script, Stage
from roost.jobs.dag.nodes_log import REMOVED, NodeJobs

from ..settings import has_room
from .states import DagStatus, NodeProgress, NodeStates, NodeStatus


class ScriptQueue:
    """The scripts of one stage. A HOLD script may be there several times for one node."""

    def __init__(self) -> None:
        self.waiting: deque[NodeProgress] = deque()
        self.running: list[NodeProgress] = []

    def take(self, maximum: int) -> NodeProgress | None:
        if not (self.waiting and has_room(len(self.running), maximum)):
            return None
        self.running.append(task := self.waiting.popleft())
        return task


def filled_in(task: NodeProgress, stage: Stage, tasks: NodeStates, dag_id: int, status: DagStatus) -> Script:
    """A macro counts only as a whole word, in any case."""
    node, script = task.node, task.node.scripts[stage]
    macros: dict[str, object] = {
        "$JOB": node.name,
        "$NODE": node.name,
        "$RETRY": task.try_number,
        "$MAX_RETRIES": node.retries,
        "$DAGID": dag_id,
        "$DAG_STATUS": int(status),
        "$NODE_COUNT": tasks.total,
        "$QUEUED_COUNT": tasks.counts[NodeStatus.SUBMITTED],
        "$DONE_COUNT": tasks.counts[NodeStatus.DONE],
        "$FAILED_COUNT": tasks.counts[NodeStatus.ERROR],
        "$FUTILE_COUNT": tasks.counts[NodeStatus.FUTILE],
    }
    if stage != "PRE":
        macros |= _outcome_macros(task, task.jobs or NodeJobs(-1, 0))
    program, *arguments = script.words
    return script._replace(words=[program, *(str(macros.get(word.upper(), word)) for word in arguments)])


def _outcome_macros(task: NodeProgress, jobs: NodeJobs) -> dict[str, object]:
    counts = sorted(Counter(status for status in jobs.exits.values() if status != REMOVED).items())
    by_proc = (jobs.exits.get(proc, REMOVED) for proc in range(jobs.size))
    return {
        "$RETURN": task.status,
        "$SUCCESS": task.status == 0,
        "$PRE_SCRIPT_RETURN": task.pre_status,
        "$CLUSTERID": jobs.cluster,
        "$JOBID": f"{jobs.cluster}.{jobs.size - 1}",
        "$JOB_COUNT": jobs.size,
        "$JOB_ABORT_COUNT": sum(status == REMOVED for status in jobs.exits.values()),
        "$EXIT_CODES": ",".join(str(status) for status, _ in counts),
        "$EXIT_CODE_COUNTS": ",".join(f"{status}:{count}" for status, count in counts),
        "$EXIT_CODE_LIST": ",".join("" if status == REMOVED else str(status) for status in by_proc),
    }
