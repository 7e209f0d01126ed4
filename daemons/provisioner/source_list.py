"""The provisioner's answer to `roost grow list` and `roost why`."""

from collections.abc import Mapping

from msgspec.structs import replace

from roost.protocol.messages.grow import AllocationState, SourceList, SourceState

from .allocations import Allocations
from .plan import GrowPlan
from .source_health import SourceHealth
from .store import Allocation


def source_list(
    plan: GrowPlan, health_of: Mapping[str, SourceHealth], allocations: Allocations, steady: float
) -> SourceList:
    """The sources of the plan, and those that were stopped and still have allocations."""
    live, states = allocations.records.live(), []
    stopped = {each.source.name: each.source for each in live if each.source.name not in plan.sources}
    for source in (*plan.sources.values(), *(replace(each, max_nodes=0) for each in stopped.values())):
        health = health_of.get(source.name) or SourceHealth([])
        states.append(
            SourceState(
                source.name,
                source.engine.name,
                source.max_nodes,
                source.cpus,
                source.memory_mib,
                source.gpus,
                source.walltime_s,
                source.idle_s,
                [_state_of(each) for each in live if each.source.name == source.name],
                health.problem or allocations.problem_of(source.engine),
                max(health.retry_at - steady, 0.0),
            )
        )
    return SourceList(states, {name: [ad.to_wire() for ad in each.slots] for name, each in health_of.items()})


def _state_of(allocation: Allocation) -> AllocationState:
    return AllocationState(
        allocation.name,
        allocation.id,
        allocation.host,
        "ending" if allocation.is_cancelled else "running" if allocation.phase == "running" else "queued",
        allocation.status,
    )
