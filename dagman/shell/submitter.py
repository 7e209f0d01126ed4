"""Putting nodes in the queue, many at a time and each exactly once.

A try's cluster id is on disk before the schedd hears of its jobs. Whoever finds the id there with no sign of
the jobs submits them under it again, and the schedd takes an id only once.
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

_Made = tuple[SubmitNode, ClusterAds]


class NodeSubmitter:
    def __init__(self, pool: Pool, placer: NodeAdBuilder, log: NodesLog) -> None:
        self._pool = pool
        self._placer = placer
        self._log = log

    def submit(self, orders: list[SubmitNode]) -> list[Event]:
        """An answer for each order. Raises Unreachable if the schedd is gone."""
        try:
            granted = self._pool.new_clusters(len(orders))
        except Refused as refusal:
            return [NodeSubmitFailed(order.node, str(refusal), may_pass=True) for order in orders]
        new_ids, answers = count(granted.first), list[Event]()
        batch, jobs = list[_Made](), 0
        for order in orders:
            try:
                ads = self._placer.ads(order, order.cluster or next(new_ids), granted)
            except UserError as error:
                answers.append(NodeSubmitFailed(order.node, str(error)))
                continue
            self._log.add_note(
                nodes_log.placed(order.node.name, order.try_number, ads.id, len(ads.procs), granted.now)
            )
            batch.append((order, ads))
            if (jobs := jobs + len(ads.procs)) >= MAX_JOBS_PER_REQUEST:
                answers += self._send(batch)
                batch, jobs = [], 0
        return answers + self._send(batch) if batch else answers

    def _send(self, batch: list[_Made]) -> list[Event]:
        self._log.write(sync=True)
        try:
            self._placer.warnings += self._pool.submit([ads for _, ads in batch])
        except Unreachable:
            raise
        except UserError as refusal:
            if len(batch) > 1:  # A request is all or nothing, and one node must not fail the others.
                return [answer for made in batch for answer in self._send([made])]
            return [NodeSubmitFailed(batch[0][0].node, str(refusal), may_pass=True)]
        return [NodeSubmitted(order.node, ads.id, len(ads.procs)) for order, ads in batch]
