"""The negotiator's process."""

import secrets
from collections.abc import Callable

import structlog

from roost.config import Config
from roost.protocol.addresses import NEGOTIATOR
from roost.protocol.core import Action, Core

from ..common.shell import Shell
from .core import Negotiator
from .usage_store import SaveUsage, UsageStore

log = structlog.get_logger()


def check(config: Config) -> None:
    Negotiator(config, {}, "")


def main(load: Callable[[], Config]) -> None:
    _NegotiatorShell(load, load(), "negotiator", NEGOTIATOR).run()


class _NegotiatorShell(Shell):
    def start(self) -> Core:
        self._store = UsageStore(self.state_dir)
        return Negotiator(self.config, self._store.load(), secrets.token_hex(4))

    def perform(self, action: Action) -> None:
        assert isinstance(action, SaveUsage)
        try:
            self._store.save(action.usage_records)
        except OSError as error:
            if action.must_succeed:
                raise
            log.warning("could not save usage", problem=str(error))

    def check(self, config: Config) -> None:
        check(config)
