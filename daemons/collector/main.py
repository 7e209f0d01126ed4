"""The collector's process."""

from collections.abc import Callable

from roost.config import Config
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import Action, Core

from ..common.shell import Shell
from .core import Collector
from .pool_clock import SaveOffset


def check(config: Config) -> None:
    Collector(config)


def main(load: Callable[[], Config]) -> None:
    _CollectorShell(load, load(), "collector", COLLECTOR).run()


class _CollectorShell(Shell):
    def start(self) -> Core:
        return Collector(self.config, self.clock.offset_s)

    def perform(self, action: Action) -> None:
        assert isinstance(action, SaveOffset)
        self.set_clock(action.offset_s)

    def check(self, config: Config) -> None:
        check(config)
