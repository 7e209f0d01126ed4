"""The schedd's answer to the provisioner, which borrows nodes for the jobs that wait."""

from roost.protocol.addresses import Role, address
from roost.protocol.messages.grow import JobKind, QueryWorkload, Workload

from ..components import Components
from .admission import size_of

MAX_KINDS = 1000
MAX_ADS_BYTES = 8 << 20


def workload(components: Components, request: QueryWorkload) -> Workload:
    for machine in request.ended_nodes:
        if node := components.claims.nodes.get(address(Role.NODE, machine)):
            components.reports.on_allocation_ended(node)
    exits = dict(components.outcomes.exits)
    components.outcomes.exits.clear()
    is_sorting = (
        components.autoclusters.add_significant(request.attributes) or components.reconciler.is_behind
    )
    return Workload(None if is_sorting else _kinds(components), exits)


def _kinds(components: Components) -> list[JobKind]:
    """The oldest autoclusters, with no more waiting jobs than their queues would let start."""
    throttles, kinds, bytes_left = components.throttles, list[JobKind](), MAX_ADS_BYTES
    room = {"": throttles.capacity_for_matches("")}
    for autocluster in components.autoclusters.by_id.values():
        queue = autocluster.queue_name
        waiting = min(
            autocluster.wanted, room[""], room.setdefault(queue, throttles.capacity_for_matches(queue))
        )
        for name in {"", queue}:
            room[name] -= waiting
        if waiting or autocluster.claims:
            kinds.append(JobKind(autocluster.ad, waiting, autocluster.claims))
            bytes_left -= size_of(autocluster.ad)
        if len(kinds) >= MAX_KINDS or bytes_left <= 0:
            break
    return kinds
