"""Putting nodes in the queue, many at a time and each exactly once.

An attempt's cluster id is in the journal before its jobs are sent. A DAGMan that recovers an id with no sign
of its jobs submits them again under that id, and the schedd accepts an id only once.
"""

from itertools import count

from roost.base.errors import UserError
from roost.client.pool import Pool, Refused
from roost.client.transport.connection import Unreachable
from roost.jobs.dag import nodes_log
from roost.protocol.messages.requests import ClusterAds

from ..effects import Event, NodeSubmitFailed, NodeSubmitted, SubmitNode
from .node_ads import NodeAdBuilder
from .nodes_log import NodesLog

MAX_JOBS_PER_REQUEST = 10_000

_NodeCluster = tuple[SubmitNode, ClusterAds]


class NodeSubmitter:
    def __init__(self, pool: Pool, ad_builder: NodeAdBuilder, log: NodesLog) -> None:
        self._pool = pool
        self._ad_builder = ad_builder
        self._log = log

    def submit(self, submissions: list[SubmitNode]) -> list[Event]:
        """Submit the nodes, and return an event for each. Raises Unreachable if the schedd is gone."""
        try:
            granted = self._pool.new_clusters(len(submissions))
        except Refused as refusal:
            return [NodeSubmitFailed(action.node, str(refusal), may_retry=True) for action in submissions]
        new_ids, answers = count(granted.first), list[Event]()
        batch, jobs = list[_NodeCluster](), 0
        for action in submissions:
            try:
                ads = self._ad_builder.ads(action, action.cluster or next(new_ids), granted)
            except UserError as error:
                answers.append(NodeSubmitFailed(action.node, str(error)))
                continue
            self._log.add_note(
                nodes_log.submitted(action.node.name, action.try_number, ads.id, len(ads.procs), granted.now)
            )
            batch.append((action, ads))
            if (jobs := jobs + len(ads.procs)) >= MAX_JOBS_PER_REQUEST:
                answers += self._send(batch)
                batch, jobs = [], 0
        return answers + self._send(batch) if batch else answers

    def _send(self, batch: list[_NodeCluster]) -> list[Event]:
        self._log.write(sync=True)
        try:
            self._ad_builder.warnings += self._pool.submit([ads for _, ads in batch])
        except Unreachable:
            raise
        except UserError as refusal:
            if len(batch) > 1:  # A request is all or nothing, and one node must not fail the others.
                return [answer for entry in batch for answer in self._send([entry])]
            return [NodeSubmitFailed(batch[0][0].node, str(refusal), may_retry=True)]
        return [NodeSubmitted(action.node, ads.id, len(ads.procs)) for action, ads in batch]
