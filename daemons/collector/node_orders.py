"""Passing an administrator's orders to nodes, and gathering their reports."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count

from roost.protocol.addresses import Address, Role, name_of, role_of
from roost.protocol.core import NEVER, Action, Now, Send
from roost.protocol.messages.administration import NodeOrder, NodeReport, NodeReports, OrderNodes
from roost.protocol.messages.common import Refusal

REPORT_TIMEOUT_S = 10.0


@dataclass
class _OpenOrder:
    caller: Address
    sent: Now
    awaited: set[Address]
    reports: dict[str, NodeReport] = field(default_factory=dict)


class NodeOrders:
    """An order is answered once every node has reported, or after REPORT_TIMEOUT_S."""

    def __init__(self) -> None:
        self._numbers = count(1)
        self._open: dict[int, _OpenOrder] = {}

    @property
    def wake_at(self) -> float:
        return min((order.sent.steady for order in self._open.values()), default=NEVER) + REPORT_TIMEOUT_S

    def send(
        self, caller: Address, request: OrderNodes, peers: Collection[Address], now: Now
    ) -> list[Action]:
        """Send the order to all the nodes that it names, or to none."""
        nodes = {name_of(peer).lower(): peer for peer in peers if role_of(peer) == Role.NODE}
        if missing := [host for host in request.hosts if host.lower() not in nodes]:
            problem = f"The pool has no node {missing[0]} that is up."
            return [Send(caller, Refusal(problem, "`roost node list` shows the nodes."))]
        chosen = dict.fromkeys(nodes[host.lower()] for host in request.hosts or nodes)
        self._open[number := next(self._numbers)] = _OpenOrder(caller, now, set(chosen))
        return [Send(node, NodeOrder(number, request.order)) for node in chosen]

    def on_report(self, node: Address, report: NodeReport, now: Now) -> None:
        if (order := self._open.get(report.number)) and node in order.awaited:
            order.awaited.remove(node)
            # The node read its clock at some moment between the order and now.
            latest = now.pool - now.offset_s
            earliest = latest - (now.steady - order.sent.steady)
            report.clock_ahead_s = report.time - min(max(report.time, earliest), latest)
            order.reports[name_of(node)] = report

    def due_replies(self, now: Now) -> list[Action]:
        replies: list[Action] = []
        for number, order in list(self._open.items()):
            if not order.awaited or now.steady >= order.sent.steady + REPORT_TIMEOUT_S:
                del self._open[number]
                silent = sorted(map(name_of, order.awaited))
                replies.append(Send(order.caller, NodeReports(order.reports, silent)))
        return replies
