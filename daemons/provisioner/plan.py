"""The provisioner's settings, with the slots that each source's nodes are expected to have."""

from typing import NamedTuple

from roost.classads import ClassAd
from roost.config import Config
from roost.config.settings import grow, startd
from roost.matching.borrowed import IS_ESTIMATE
from roost.matching.negotiation.settings import NegotiatorSettings
from roost.protocol.core import Now

from ..startd.borrowed import BorrowedStartd
from ..startd.core import Startd
from ..startd.effects import MachineFacts
from .node_script import node_config, node_spec
from .sources import Source

NEW_NODE = "new-node"


class GrowPlan(NamedTuple):
    sources: dict[str, Source]
    slots: dict[str, list[ClassAd]]
    """By source."""
    interval_s: float
    horizon_s: float
    negotiator: NegotiatorSettings


def make_plan(config: Config, sources: list[Source], facts: MachineFacts) -> GrowPlan:
    """`facts` are this machine's, which stand for a source's until one of its nodes has been seen."""
    return GrowPlan(
        {source.name: source for source in sources},
        {source.name: _expected_slots(config, source, facts) for source in sources},
        config[grow.GROW_INTERVAL],
        config[grow.GROW_HORIZON],
        NegotiatorSettings(config),
    )


def _expected_slots(config: Config, source: Source, facts: MachineFacts) -> list[ClassAd]:
    """The startd's own core makes them, from the settings that a real node would get."""
    spec = node_spec(config, source, NEW_NODE)
    gpus = ",".join(f"GPU-{number}" for number in range(source.gpus))
    settings = node_config(spec, {startd.MACHINE_RESOURCE.named("GPUs"): gpus} if gpus else {})
    core = BorrowedStartd(Startd(settings, facts._replace(inventories={})), spec.terms)
    core.step([], Now(0.0, 0.0))
    return [ClassAd({IS_ESTIMATE: True}, slot.ad).flattened() for slot in core.startd.node.configured]
