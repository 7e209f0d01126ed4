"""What would go wrong with a DAG's nodes. Their jobs are made as DAGMan makes them, and nothing is written.

A node that has a parent or a PRE script *starts late*: a file that it lacks now may be there by then.
"""

import os
import re
from collections import deque
from collections.abc import Iterator

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.classads import ClassAd
from roost.dagman.effects import SubmitNode
from roost.dagman.shell.node_ads import NodeAdBuilder
from roost.jobs import attributes as attr
from roost.jobs.dag.files import RunFiles, check_names
from roost.jobs.dag.graph import DagNode, NodeType
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import read_dag
from roost.jobs.dag.rescue import apply_rescue
from roost.matching.explain import Finding, Report
from roost.matching.explain.job_checks import shared_outputs
from roost.protocol.messages.requests import ClustersGranted

from .jobs import Checker
from .programs import missing_file, program_problems

_READS_FILES = re.compile(r"(?im)^\s*(include\b|queue\b.*\b(from|matching)\b)")


def check_dag(path: str, checker: Checker) -> Report:
    """Raises UserError for a DAG that condor_submit_dag would refuse."""
    dag_checker = _DagChecker(checker)
    dag_checker.check(path, "", "", False)
    while dag_checker.subdags:
        node, name, starts_late = dag_checker.subdags.popleft()
        try:
            dag_checker.check(node.source, node.folder, f"{name}/", starts_late)
        except UserError as error:
            checker.add([_error_finding(error)], name)
    return checker.report(path, "node", dag_checker.total, "can run")


class _DagChecker:
    """Checks DAG files, and collects their SUBDAG nodes in `subdags` to be checked next."""

    def __init__(self, checker: Checker) -> None:
        self.total = 0
        self.subdags: deque[tuple[DagNode, str, bool]] = deque()
        self._checker = checker
        self._seen: set[tuple[str, str]] = set()
        self._granted = ClustersGranted(1, checker.context.now, checker.context.owner, "", "")

    def check(self, path: str, folder: str, prefix: str, all_late: bool) -> None:
        """Check one DAG file. A SUBDAG that several nodes run is checked once."""
        place = os.path.realpath(folder), os.path.realpath(os.path.join(folder, path))
        if place in self._seen:
            return
        self._seen.add(place)
        dag, options = read_dag([path], False, folder), DagOptions()
        files = RunFiles([path], options, folder)
        config = files.dag_config(dag, self._checker.context.config)
        check_names(dag, config)
        if rescue := files.starting_point(config)[0]:
            apply_rescue(dag, rescue)
            self._checker.add([Finding("rescue", f"It would skip the nodes that {rescue} lists as done.")])
        self._checker.add_warnings(dag.warnings)
        own = ClassAd({attr.CLUSTER_ID: 1})
        ad_builders = {
            late: NodeAdBuilder(config, options, own, files.nodes_log, not late) for late in (False, True)
        }
        self.total += len(dag.nodes)
        for node in (node for node in dag.nodes.values() if not node.done):
            has_predecessor = all_late or bool(node.edges_in) or node.node_type is NodeType.FINAL
            self._checker.add(_script_findings(node, has_predecessor), prefix + node.name)
            if not node.noop:
                starts_late = has_predecessor or "PRE" in node.scripts
                self._check_node(node, prefix + node.name, starts_late, ad_builders[starts_late])

    def _check_node(self, node: DagNode, name: str, starts_late: bool, ad_builder: NodeAdBuilder) -> None:
        checker, source = self._checker, os.path.join(node.folder, node.source)
        if not (node.inline or os.path.exists(source)):
            checker.add([missing_file(source, starts_late)], name)
        elif node.is_subdag:
            self.subdags.append((node, name, starts_late))
        else:
            try:
                self._check_jobs(node, name, starts_late, ad_builder)
            except UserError as error:
                checker.add(
                    [_error_finding(error, may_resolve=starts_late and _reads_files(node, source))], name
                )
            checker.add_warnings(ad_builder.warnings, name)
            ad_builder.warnings.clear()

    def _check_jobs(self, node: DagNode, name: str, starts_late: bool, ad_builder: NodeAdBuilder) -> None:
        checker, now = self._checker, self._granted.now
        ads = ad_builder.ads(SubmitNode(node, 0, 0, 0), self._granted.first, self._granted)
        jobs = checker.admit(ads.shared, ads.procs, ad_builder.warnings)
        for job in jobs:
            checker.add_job(job, name, starts_late)
        checker.add(shared_outputs(jobs, now), name)


def _script_findings(node: DagNode, has_predecessor: bool) -> Iterator[Finding]:
    for stage, script in node.scripts.items():
        path = os.path.join(node.folder, script.words[0])
        problems = program_problems(path, runs_in_place=True, runs_here=True)
        if not os.path.exists(path):
            problems = [missing_file(path, may_appear=has_predecessor or stage != "PRE")]
        for problem in problems:
            yield problem._replace(
                text=f"{stage} script: {problem.text}", fatal=problem.fatal and stage != "HOLD"
            )


def _reads_files(node: DagNode, source: str) -> bool:
    """Whether its description takes commands or items from other files."""
    try:
        return bool(_READS_FILES.search(node.inline.text if node.inline else read_text(source)))
    except (OSError, UserError):
        return False


def _error_finding(error: UserError, may_resolve: bool = False) -> Finding:
    details = [line.strip() for line in str(error).splitlines()]
    if may_resolve:
        return Finding("not_yet", f"Unless an earlier step writes what it reads: {details[0]}", details[1:])
    return Finding("invalid", details[0], details[1:], fatal=True)
