"""Finding a DAG's mistakes before it is simulated."""

import os
from collections.abc import Sequence

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config
from roost.dagman.effects import SubmitNode
from roost.dagman.shell.node_ads import NodeAdBuilder
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import read_dag
from roost.protocol.messages.requests import ClustersGranted

from ..daemons.job_process import ensure_runtimes

_GRANTED = ClustersGranted(1, 0.0, "nobody", "", "")


def check_dag(
    path: str, folder: str, config: Config, runtime_s: int | None, within: Sequence[str] = ()
) -> list[str]:
    """Expand each node's submit description once. Returns warnings, and raises UserError for a mistake."""
    dag, whole_path = read_dag([path], folder=folder), os.path.realpath(os.path.join(folder, path))
    if whole_path in within:
        raise UserError(f"{path} is a sub-DAG of itself, and only a script could end that.")
    own_config = RunFiles([path], DagOptions(), folder).dag_config(dag, config)
    ad_builder = NodeAdBuilder(own_config, DagOptions(), ClassAd(), os.devnull, touch_files=False)
    warnings = list(dag.warnings)
    to_run = (node for node in dag.nodes.values() if not (node.noop or node.done))
    for node in {(node.folder, node.source, node.inline): node for node in to_run}.values():
        if node.is_subdag:
            warnings += check_dag(node.source, node.folder, config, runtime_s, [*within, whole_path])
        else:
            ads = ad_builder.ads(SubmitNode(node, 0, 0, 0), 1, _GRANTED)
            ensure_runtimes(f"{node.where}: node {node.name}", ads.shared, ads.procs, runtime_s)
    if any(node.scripts for node in dag.nodes.values()):
        warnings.append(f"{path}: scripts are not run. POST gives its jobs' status, and the others succeed.")
    return warnings + ad_builder.warnings
