"""A whole pool in virtual time."""

from typing import NamedTuple

from roost.config import Config

from .daemons.dagman import local_process
from .daemons.hosts import CollectorHost, NegotiatorHost, ScheddHost, StartdHost
from .daemons.shell import SimulatedShell
from .environment import Environment


class PoolConfigs(NamedTuple):
    """The configuration, as each daemon reads it."""

    collector: Config
    negotiator: Config
    schedd: Config
    nodes: list[Config]


class SimulatedPool:
    def __init__(self, around: Environment, blueprint: PoolConfigs, tick_s: float) -> None:
        """`tick_s` is how often the negotiator looks again at expressions that read the time."""
        self.around = around
        self.virtual_clock = around.virtual_clock
        self.collector = CollectorHost(around, blueprint.collector)
        self.negotiator = NegotiatorHost(around, blueprint.negotiator, tick_s)
        self.schedd = ScheddHost(around, blueprint.schedd, local_process)
        self.nodes = [StartdHost(around, config) for config in blueprint.nodes]
        self.daemons: list[SimulatedShell] = [self.collector, self.negotiator, self.schedd, *self.nodes]

    def start(self) -> None:
        """Raises UserError for settings that a daemon cannot work with."""
        for daemon in self.daemons:
            daemon.start()

    def close(self) -> None:
        self.schedd.store.close()
