"""What condor_dag_checker finds: the mistakes in a DAG and in the files it names, and its statistics."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from roost.base.errors import UserError, describe
from roost.config import Config
from roost.config.macros import Location
from roost.config.settings import dagman as settings
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.graph import Dag, DagNode
from roost.jobs.dag.line import DagError
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import parse_dag
from roost.jobs.dag.shape import shape_of
from roost.jobs.submit import Context, expand

from .shell.node_ads import CommonInputs, read_description

MAX_SUBDAG_DEPTH = 100

_UNUSED = re.compile(r"(the line '(\S+) = .*' was unused by )condor_submit(.*)")


class Checks(NamedTuple):
    """What to look at besides the DAG's own files. With `strict`, a missing file is a mistake."""

    use_dag_dir: bool = False
    any_names: bool = False
    descriptions: bool = False
    scripts: bool = False
    subdags: bool = False
    strict: bool = False


class CheckedDag:
    """One DAG file's graph and `errors`. `ancestors` has the real paths of the DAGs that lead to it."""

    def __init__(
        self, path: str, checks: Checks, config: Config, folder: str = "", ancestors: tuple[str, ...] = ()
    ) -> None:
        self.errors: list[DagError] = []
        self._checks = checks
        self._config = config
        self._ancestors = (*ancestors, os.path.realpath(os.path.join(folder, path)))
        self._common_inputs = CommonInputs()
        try:
            self.dag = parse_dag([path], checks.use_dag_dir, folder, self.errors.append)
        except UserError as error:
            self.dag = Dag()
            self.errors.append(DagError(Location(path), "", error.problem))
        found = [*self._config_errors(path), *self._node_errors(folder)]
        # Nodes may share a script's line or a description.
        self.errors += {(error.where, error.reason): error for error in found}.values()

    def place(self, error: DagError) -> Location:
        """Where the error is, with the file's name as the DAG gives it."""
        return error.where._replace(path=self.dag.file_names.get(error.where.path, error.where.path))

    def statistics(self, use_joins: bool) -> dict[str, object]:
        dag, shape = self.dag, shape_of(self.dag, use_joins)
        kinds = Counter(map(_keyword, dag.nodes.values()))
        values: dict[str, object] = {
            "NumNodes": kinds["JOB"],
            "NumSubDAGs": kinds["SUBDAG"],
            "NumServiceNodes": kinds["SERVICE"],
            "NumJoinNodes": shape.joins,
            "NumArcs": shape.arcs,
            "NumSplices": dag.splice_count,
            "FinalNode": dag.final and dag.final.name,
            "ProvisionerNode": dag.provisioner and dag.provisioner.name,
        }
        if shape.cycle:
            values |= {"IsCyclic": True, "DetectedCycle": shape.cycle}
        elif widths := shape.widths:
            values |= {"GraphHeight": len(widths), "GraphWidth": max(widths), "WidthByDepth": widths}
        return {"TotalNodes": len(dag.nodes) + shape.joins} | {k: v for k, v in values.items() if v}

    def _config_errors(self, path: str) -> Iterator[DagError]:
        dag = self.dag
        try:
            self._config = RunFiles([path], DagOptions()).dag_config(dag, self._config)
        except UserError as error:
            is_missing = dag.config_file and not os.path.exists(dag.config_file)
            problem = f"Configuration file {dag.config_file} does not exist" if is_missing else error.problem
            yield DagError(dag.config_where, "CONFIG", problem)
        if not (self._checks.any_names or self._config[settings.DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS]):
            yield from dag.name_errors

    def _node_errors(self, folder: str) -> Iterator[DagError]:
        checks, nodes = self._checks, self.dag.nodes.values()
        shared = {description.where for description in self.dag.descriptions}
        for node in nodes:
            for script in node.scripts.values() if checks.scripts else ():
                if not os.path.exists(os.path.join(node.folder, script.words[0])):
                    yield DagError(script.where, "SCRIPT", "Script file does not exist")
            if checks.subdags if node.is_subdag else checks.descriptions and not node.noop:
                where = node.inline.where if node.inline else node.where
                keyword = "SUBMIT-DESCRIPTION" if where in shared else _keyword(node)
                yield from (DagError(where, keyword, text, reason=text) for text in self._file_problems(node))
        used = {node.inline for node in nodes}
        for description in self.dag.descriptions if checks.descriptions else ():
            if description not in used:
                node = DagNode(0, "", "", folder, description.where)
                node.inline = description
                yield from (
                    DagError(node.where, "SUBMIT-DESCRIPTION", text) for text in self._job_problems(node)
                )

    def _file_problems(self, node: DagNode) -> Iterator[str]:
        path = os.path.join(node.folder, node.source)
        if not (node.inline or os.path.exists(path)):
            if self._checks.strict:
                yield f"{node.source if node.is_subdag else 'Submit JDL'} does not exist"
        elif not node.is_subdag:
            yield from self._job_problems(node)
        elif os.path.realpath(path) in self._ancestors or len(self._ancestors) > MAX_SUBDAG_DEPTH:
            yield "Recursive sub-DAG detected"
        else:
            subdag = CheckedDag(node.source, self._checks, self._config, node.folder, self._ancestors)
            yield from (f"{subdag.place(error)}>{error.reason}" for error in subdag.errors)
            if cycle := shape_of(subdag.dag).cycle:
                yield f"{node.source}>Cycle detected: {cycle}"

    def _job_problems(self, node: DagNode) -> Iterator[str]:
        given = {"job": node.name, "dag_node_name": node.name, "retry": "0"}
        given |= {key: variable.value for key, variable in node.variables.items()}
        context = Context(self._config, now=time.time(), folder=node.folder, touch_files=False)
        try:
            description = read_description(node)
            shared, jobs, warnings, *_ = expand(description, context, 1, before=given, warn_unused=True)
            self._common_inputs.add(shared, jobs)
        except OSError as error:
            yield describe(error)
        except UserError as error:
            yield f"Submit:-1:{error.problem}"
        else:
            for unused in filter(None, map(_UNUSED.match, warnings)):
                if unused[2].lower() not in given:
                    yield f"Submit warning: Submit:0:{unused[1]}DAGMAN{unused[3]}"


def _keyword(node: DagNode) -> str:
    return "SUBDAG" if node.is_subdag else node.node_type.value
