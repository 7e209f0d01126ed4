"""The collector's process."""

from collections.abc import Callable
from contextlib import suppress

import structlog

from roost.base.errors import UserError
from roost.config import Config
from roost.config.central_settings import read_central
from roost.config.node_files import nodes_of
from roost.config.settings import pool
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import Action, Core, Received
from roost.protocol.messages.administration import CentralSettings
from roost.protocol.messages.requests import QueryAds

from ..common.shell import Shell
from .core import CentralSettingsRead, Collector
from .known_nodes import NodesConfigured, SaveNode
from .node_store import NodeStore
from .pool_clock import SaveOffset

log = structlog.get_logger()


def check(config: Config) -> None:
    Collector(config)
    config.warnings += read_central(config)[1]


def main(load: Callable[[], Config]) -> None:
    _CollectorShell(load, load(), "collector", COLLECTOR).run()


class _CollectorShell(Shell):
    def start(self) -> Core:
        self._nodes = NodeStore(self.state_dir)
        self._read_central_settings()
        return Collector(self.config, self.clock.offset_s, self._nodes.load())

    def reconfigure(self) -> None:
        super().reconfigure()
        self._read_central_settings()

    def intercept(self, event: Received) -> bool:
        """Before the nodes that are down are listed, tell the core which a personal pool still has."""
        lists_absent = isinstance(event.message, QueryAds) and "absent" in event.message.constraint.lower()
        if lists_absent and not self.config[pool.BROKER_URL]:
            with suppress(UserError, OSError):
                self.post(NodesConfigured({node.host for node in nodes_of(self.config)}))
        return False

    def perform(self, action: Action) -> None:
        if isinstance(action, SaveNode):
            self._nodes.save(action)
        elif isinstance(action, SaveOffset):
            self.set_clock(action.offset_s)
        else:
            super().perform(action)

    def check(self, config: Config) -> None:
        check(config)

    def _read_central_settings(self) -> None:
        try:
            settings, _ = read_central(self.config)
        except UserError as error:
            log.error("the nodes keep their old settings", problem=str(error))
        else:
            self.post(CentralSettingsRead(CentralSettings(list(settings))))
