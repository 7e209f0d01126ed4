"""Expanding a node's submit description and VARS into its cluster of job ads."""

import os
import re
from collections.abc import Sequence

from roost.base.errors import UserError, describe
from roost.base.text import read_text
from roost.classads import ClassAd, WireAd
from roost.config import Config
from roost.config.settings import dagman as settings
from roost.jobs import attributes as attr
from roost.jobs.dag.graph import DagNode, NodeType
from roost.jobs.dag.options import DagOptions
from roost.jobs.submit import Context, Description, expand
from roost.protocol.messages.requests import ClusterAds, ClustersGranted

from ..effects import SubmitNode

MAX_PARENT_NAMES_CHARS = 2000
SUBMITTED_BY_DAGMAN = 1
NODES_MASK = "0,1,2,4,5,7,8,9,10,11,12,13,16,17,24,27,35,36"
"""The codes of the events that go into the nodes log, as HTCondor lists them."""
ACCOUNTING = {"accounting_group": "AcctGroup", "accounting_group_user": "AcctGroupUser"}
"""What nodes take from their DAG's job: each command, and the attribute that has its value."""

_MAY_QUEUE = re.compile(r"(?im)^[ \t]*(queue|include)\b")
_BATCH = ("JobBatchName", "JobBatchId")


class CommonInputs:
    """Holds the jobs of one DAG to one list of common input files, as HTCondor does."""

    def __init__(self) -> None:
        self._first: object = None

    def add(self, shared: WireAd, jobs: Sequence[WireAd]) -> None:
        for files in filter(None, (ad.get("CommonInputFiles") for ad in (shared, *jobs))):
            self._first = self._first or files
            if files != self._first:
                raise UserError(
                    "Multiple differing common input transfer lists declared in DAG",
                    expected=f"CommonInputFiles = {self._first}, as an earlier node has",
                )


def read_description(node: DagNode) -> Description:
    """A node's description. One with no queue statement queues one job."""
    if node.inline:
        return Description.parse(node.inline.text, f"{node.inline.where}, in its description")
    # Never cached: a script or an earlier node may rewrite the file and leave its size and times alone.
    path = os.path.join(node.folder, node.source)
    text = read_text(path)
    return Description(path, text if _MAY_QUEUE.search(text) else f"{text}\nqueue", {}, path)


class NodeAdBuilder:
    """Builds nodes' job ads. `dagman_job` is the DAGMan job's ad, or empty. The caller drains `warnings`."""

    def __init__(
        self,
        config: Config,
        options: DagOptions,
        dagman_job: ClassAd,
        nodes_log: str,
        touch_files: bool = True,
    ) -> None:
        self.warnings: list[str] = []
        self._config = config
        self._options = options
        self._touch_files = touch_files
        self._priority = (
            config[settings.DAGMAN_DEFAULT_PRIORITY] if options.priority is None else options.priority
        )
        self._append_vars = config[settings.DAGMAN_DEFAULT_APPEND_VARS]
        self._one_job_each = config[settings.DAGMAN_PROHIBIT_MULTI_JOBS]
        self._holds_failed = config[settings.DAGMAN_PUT_FAILED_JOBS_ON_HOLD]
        self._records_retry = "retry" in map(str.lower, config[settings.DAGMAN_NODE_RECORD_INFO])
        self._after = {"log": ""} if config[settings.DAGMAN_SUPPRESS_JOB_LOGS] else {}
        self._before: dict[str, object] = {
            command: dagman_job[name] for command, name in ACCOUNTING.items() if name in dagman_job
        }
        self._after["dagman_log"] = nodes_log
        suppressed = options.suppress_notification
        if config[settings.DAGMAN_SUPPRESS_NOTIFICATION] if suppressed is None else suppressed:
            self._after["notification"] = "never"
        if recorded := config[settings.DAGMAN_RECORD_MACHINE_ATTRS]:
            self._before["job_machine_attrs"] = ",".join(recorded)
            self._before["job_ad_information_attrs"] = ",".join(f"MachineAttr{name}0" for name in recorded)
        self._common_inputs = CommonInputs()
        self._batch = dagman_job.project(_BATCH).to_wire()
        self._defaults = _inherited(dagman_job, config) | self._batch
        self._imposed: WireAd = {
            "DAGManNodesLog": nodes_log,
            "DAGManNodesMask": NODES_MASK,
        }
        method = options.submit_method
        if config[settings.DAGMAN_USE_DIRECT_SUBMIT] if method is None else method:
            self._imposed["JobSubmitMethod"] = SUBMITTED_BY_DAGMAN
        if attr.CLUSTER_ID in dagman_job:
            self._before[attr.DAGMAN_JOB_ID] = self._imposed[attr.DAGMAN_JOB_ID] = dagman_job[attr.CLUSTER_ID]
        self._contexts: dict[str, Context] = {}

    def ads(self, action: SubmitNode, cluster: int, granted: ClustersGranted) -> ClusterAds:
        """The ads for one attempt at a node. `granted` gives the time and the owner. Raises UserError."""
        node, parents = action.node, _parent_names(action.node)
        before, after = self._macros(action, parents)
        try:
            shared, jobs, warnings, *_ = expand(
                self._subdag_description(action) if node.is_subdag else read_description(node),
                self._context(node.folder, granted),
                cluster,
                before=before,
                after=after,
                warn_unused=False,
            )
        except OSError as error:
            raise UserError(f"{describe(error)}.") from None
        if not jobs:
            raise UserError(f"{node.source} queues no jobs.")
        if len(jobs) > 1 and self._one_job_each:
            raise UserError(f"{node.source} queues {len(jobs)} jobs, against DAGMAN_PROHIBIT_MULTI_JOBS.")
        if len(jobs) > 1 and node.node_type is NodeType.PROVISIONER:
            raise UserError(f"{node.source} queues {len(jobs)} jobs, and a PROVISIONER node has one.")
        self._common_inputs.add(shared, jobs)
        self.warnings += warnings
        shared = self._defaults | shared | self._imposed | (self._batch if node.is_subdag else {})
        shared.update(
            DAGNodeName=node.name, SubmitEventNotes=f"DAG Node: {node.name}", DAGParentNodeNames=parents
        )
        if self._records_retry:
            shared["DAGManNodeRetry"] = action.try_number
        return ClusterAds(cluster, shared, jobs)

    def priority_of(self, node: DagNode) -> int:
        return self._priority + node.priority

    def _macros(self, action: SubmitNode, parents: str) -> tuple[dict[str, object], dict[str, object]]:
        """The macros to define before the description is read, and those to define after it."""
        node = action.node
        before = self._before | {
            "JOB": node.name,
            "NODE_NAME": node.name,
            "DAG_NODE_NAME": node.name,
            "RETRY": action.try_number,
            "DAG_STATUS": action.dag_status,
            "FAILED_COUNT": action.failed_count,
            "DAG_PARENT_NAMES": parents,
        }
        after: dict[str, object] = {**self._after}
        if self._holds_failed and action.try_number > node.retries:
            after["hold"] = "true"
        is_inline = node.inline is not None  # As in HTCondor, the DAG's values win over such a description's.
        if priority := self.priority_of(node):
            (after if is_inline else before)["priority"] = priority
        for name, value, append in node.variables.values():
            is_appended = self._append_vars or is_inline if append is None else append
            (after if is_appended else before)[name] = value
        return before, after

    def _context(self, folder: str, granted: ClustersGranted) -> Context:
        if (context := self._contexts.get(folder)) is None:
            context = self._contexts[folder] = Context(
                self._config,
                now=granted.now,
                folder=folder,
                owner=granted.owner,
                zone=granted.timezone,
                touch_files=self._touch_files,
            )
        context.now = granted.now
        return context

    def _subdag_description(self, action: SubmitNode) -> Description:
        from roost.jobs.dag.files import RunFiles
        from roost.jobs.dag.submit_file import prepare

        node, options = action.node, self._options.for_subdag()
        files = RunFiles([node.source], options, node.folder)
        # With a cluster it may be running, so its files must stay as they are.
        if action.cluster is not None or not self._config[settings.DAGMAN_GENERATE_SUBDAG_SUBMITS]:
            return Description.read(files.description)
        options = options._replace(
            force=options.force and not action.try_number, priority=self.priority_of(node) or None
        )
        number = self._options.do_rescue_from
        if number and not action.try_number and os.path.exists(files.rescue(number)):
            options = options._replace(do_rescue_from=number)
        prepared = prepare([node.source], options, self._config, node.folder)
        return Description.parse(prepared.text, prepared.path)


def _inherited(dagman_job: ClassAd, config: Config) -> WireAd:
    """The attributes that nodes take from the DAG's job. A sub-DAG's job has the prefix on them."""
    prefix, names = config[settings.DAGMAN_INHERIT_ATTRS_PREFIX], config[settings.DAGMAN_INHERIT_ATTRS]
    passed_down = dagman_job.project([prefix + name for name in names]).to_wire()
    return passed_down | {prefix + name: value for name, value in dagman_job.project(names).to_wire().items()}


def _parent_names(node: DagNode) -> str:
    """The parents' names, with commas between. As in HTCondor, it is empty if it would be too long."""
    if any(len(edge.parents) > MAX_PARENT_NAMES_CHARS // 2 for edge in node.edges_in):
        return ""
    names = ",".join(parent.name for parent in node.parents())
    return names if len(names) <= MAX_PARENT_NAMES_CHARS else ""
