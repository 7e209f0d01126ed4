"""The queues of PRE, POST and HOLD scripts, and the expansion of script macros such as $RETURN."""

from collections import Counter, deque

from roost.jobs.dag.graph import Script, Stage
from roost.jobs.dag.nodes_log import REMOVED, NodeJobs

from ..settings import is_under_limit
from .states import DagStatus, NodeProgress, NodeStates, NodeStatus


class ScriptQueue:
    """The scripts of one stage. A HOLD script may be there several times for one node."""

    def __init__(self) -> None:
        self.waiting: deque[NodeProgress] = deque()
        self.running: list[NodeProgress] = []

    def take(self, maximum: int) -> NodeProgress | None:
        if not (self.waiting and is_under_limit(len(self.running), maximum)):
            return None
        self.running.append(progress := self.waiting.popleft())
        return progress


def expand_script(
    progress: NodeProgress, stage: Stage, nodes: NodeStates, dag_id: int, status: DagStatus
) -> Script:
    """A node's script with its macros expanded. A macro must be a whole word, and is case-insensitive."""
    node, script = progress.node, progress.node.scripts[stage]
    macros: dict[str, object] = {
        "$JOB": node.name,
        "$NODE": node.name,
        "$RETRY": progress.try_number,
        "$MAX_RETRIES": node.retries,
        "$DAGID": dag_id,
        "$DAG_STATUS": int(status),
        "$NODE_COUNT": nodes.total,
        "$QUEUED_COUNT": nodes.counts[NodeStatus.SUBMITTED],
        "$DONE_COUNT": nodes.counts[NodeStatus.DONE],
        "$FAILED_COUNT": nodes.counts[NodeStatus.ERROR],
        "$FUTILE_COUNT": nodes.counts[NodeStatus.FUTILE],
    }
    if stage != "PRE":
        macros |= _outcome_macros(progress, progress.jobs or NodeJobs(-1, 0))
    program, *arguments = script.words
    return script._replace(words=[program, *(str(macros.get(word.upper(), word)) for word in arguments)])


def _outcome_macros(progress: NodeProgress, jobs: NodeJobs) -> dict[str, object]:
    counts = sorted(Counter(status for status in jobs.exits.values() if status != REMOVED).items())
    by_proc = (jobs.exits.get(proc, REMOVED) for proc in range(jobs.size))
    return {
        "$RETURN": progress.status,
        "$SUCCESS": progress.status == 0,
        "$PRE_SCRIPT_RETURN": progress.pre_status,
        "$CLUSTERID": jobs.cluster,
        "$JOBID": f"{jobs.cluster}.{jobs.size - 1}",
        "$JOB_COUNT": jobs.size,
        "$JOB_ABORT_COUNT": sum(status == REMOVED for status in jobs.exits.values()),
        "$EXIT_CODES": ",".join(str(status) for status, _ in counts),
        "$EXIT_CODE_COUNTS": ",".join(f"{status}:{count}" for status, count in counts),
        "$EXIT_CODE_LIST": ",".join("" if status == REMOVED else str(status) for status in by_proc),
    }
