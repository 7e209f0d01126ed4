"""Which nodes of a running DAG wait for which parents, computed from its files without asking DAGMan."""

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config

from .. import attributes as attr
from ..arguments import arguments_of
from .control import NODES_LOG
from .files import RunFiles
from .graph import Dag, Edge, NodeType
from .nodes_log import NodeResult, NodesLogState
from .options import from_arguments
from .parser import read_dag
from .rescue import apply_rescue


def waiting_nodes(dagman: ClassAd, now: float) -> dict[str, list[str]]:
    """The result of `waits` for the DAG that this job runs. Raises UserError if its files cannot be read."""
    return waits(*read_run(dagman, now))


def read_run(dagman: ClassAd, now: float) -> tuple[Dag, NodesLogState]:
    """The DAG that this job runs, and its nodes' attempts. Raises UserError if its files cannot be read."""
    folder = dagman.string(attr.IWD, now, "")
    try:
        paths, options = from_arguments(arguments_of(dagman, now))
        dag, files = read_dag(paths, options.use_dag_dir, folder), RunFiles(paths, options, folder)
        files.nodes_log = dagman.string(NODES_LOG, now, files.nodes_log)
        if start := files.starting_point(files.dag_config(dag, Config()))[0]:
            apply_rescue(dag, start)
        return dag, NodesLogState.read(files)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the DAG's files: {error}") from None


def waits(dag: Dag, history: NodesLogState) -> dict[str, list[str]]:
    """For each node that has neither ended nor been submitted, the parents that keep it from starting.

    The FINAL node has no parents to list. Nodes of one PARENT line may share a list.
    """
    verdicts = {name: past.verdict for name, past in history.nodes.items()}
    verdicts |= {name: NodeResult.SUCCEEDED for name, node in dag.nodes.items() if node.done}

    def unmet(edge: Edge) -> list[str]:
        enough = (NodeResult.SUCCEEDED, NodeResult.FAILED) if edge.weak else (NodeResult.SUCCEEDED,)
        return [parent.name for parent in edge.parents if verdicts.get(parent.name) not in enough]

    by_edge, waiting = {edge: unmet(edge) for edge in dag.edges}, {}
    for name, node in dag.nodes.items():
        if (
            node.node_type is not NodeType.SERVICE
            and verdicts.get(name, NodeResult.RETRIED) is NodeResult.RETRIED
        ):
            lists = [by_edge[edge] for edge in node.edges_in]
            waiting[name] = (
                lists[0]
                if len(lists) == 1
                else list({parent: None for parents in lists for parent in parents})
            )
    return waiting
