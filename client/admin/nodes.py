"""A pool's nodes as its collector knows them, from any machine."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.wording import listed
from roost.classads import ClassAd
from roost.protocol.messages.administration import ForgetNodes, NodeReports, Order, OrderNodes
from roost.protocol.messages.common import Done

from ..pool import Pool


class DownNode(NamedTuple):
    """A node that the pool remembers and does not hear from. `slots` are its last ads."""

    since: int
    slots: list[ClassAd]


def up_hosts(pool: Pool) -> set[str]:
    return {slot["Machine"] for slot in pool.ads("Machine", "DynamicSlot =!= true", ["Machine"])}


def down_nodes(pool: Pool, attributes: Sequence[str] | None = ()) -> dict[str, DownNode]:
    """The nodes that are down, by host. Their slots have `attributes`, or with None all that they had."""
    wanted = None if attributes is None else ["Machine", "LastHeardFrom", *attributes]
    nodes: dict[str, DownNode] = {}
    for slot in pool.ads("Machine", "Absent", wanted):
        nodes.setdefault(slot["Machine"], DownNode(slot["LastHeardFrom"], [])).slots.append(slot)
    return dict(sorted(nodes.items()))


def forget_nodes(pool: Pool, names: Sequence[str]) -> list[str]:
    """Forget all of these nodes, which must be down, or none. Returns their hosts."""
    down = {host.lower(): host for host in down_nodes(pool)}
    if unknown := [name for name in names if name.lower() not in down]:
        raise UserError(
            f"The pool has no node {unknown[0]} that is down.",
            outcome="Nothing was forgotten.",
            hint="`roost node list` shows the nodes. One that is up must be stopped first.",
        )
    hosts = [down[name.lower()] for name in names]
    pool.call("collector", ForgetNodes(hosts), Done)
    return hosts


def order_nodes(pool: Pool, order: Order, hosts: Sequence[str] = ()) -> NodeReports:
    """Give an order to these nodes, or to all that are up. It needs an administrator."""
    return pool.call("collector", OrderNodes(order, list(hosts)), NodeReports, repeat=order.verb != "restart")


def check_reports(answer: NodeReports, outcome: str = "") -> None:
    """Raise a UserError that names the nodes which refused an order or did not report."""
    problems = by_text((host, report.problem) for host, report in answer.reports.items() if report.problem)
    problems += by_text((host, "No answer came in time.") for host in answer.silent)
    if problems:
        raise UserError("\n".join(problems), outcome=outcome)


def report_warnings(answer: NodeReports) -> list[str]:
    """The warnings of the nodes that obeyed. Those of the others would be about their old settings."""
    obeyed = ((host, report) for host, report in answer.reports.items() if not report.problem)
    return by_text((host, text) for host, report in obeyed for text in report.warnings)


def by_text(remarks: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a host and a text, one line for each text, with the hosts that it is true of."""
    hosts: dict[str, list[str]] = {}
    for host, text in sorted(set(remarks)):
        hosts.setdefault(text, []).append(host)
    return [f"On {listed(each)}: {text}" for text, each in hosts.items()]
