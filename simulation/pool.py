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
    """A collector, a negotiator, a schedd and startds, which share one environment."""

    def __init__(self, environment: Environment, configs: PoolConfigs, tick_s: float) -> None:
        """`tick_s` is how often the negotiator looks again at expressions that read the time."""
        self.environment = environment
        self.virtual_clock = environment.virtual_clock
        self.collector = CollectorHost(environment, configs.collector)
        self.negotiator = NegotiatorHost(environment, configs.negotiator, tick_s)
        self.schedd = ScheddHost(environment, configs.schedd, local_process)
        self.nodes = [StartdHost(environment, config) for config in configs.nodes]
        self.daemons: list[SimulatedShell] = [self.collector, self.negotiator, self.schedd, *self.nodes]

    def start(self) -> None:
        """Start every daemon. Raises UserError for settings that one cannot work with."""
        for daemon in self.daemons:
            daemon.start()

    def close(self) -> None:
        self.schedd.store.close()
