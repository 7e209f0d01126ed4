"""Whether daemons that were just started are ready for work."""

import os

from roost.config import Config, pool_paths
from roost.config.settings import pool, sharing
from roost.daemons.master.control import DaemonStatus
from roost.protocol.addresses import Role, login
from roost.protocol.messages import grow, requests
from roost.protocol.messages.common import Message

from ..pool import Pool
from ..transport.connection import Connection, SocketConnection, runs_here

_PROBE_REQUESTS: dict[str, tuple[Message, type[Message]]] = {
    "collector": (requests.QueryClock(), requests.ClockReading),
    "negotiator": (requests.QueryPriorities(), requests.Ads),
    "provisioner": (grow.QuerySources(), grow.SourceList),
    "schedd": (requests.QueryQueues(), requests.QueueList),
}


def check_external_broker(config: Config, daemons: list[DaemonStatus]) -> None:
    """Raises UserError if a broker that runs elsewhere admits a kind of daemon, and drops its messages."""
    if config[pool.BROKER_URL] and not config[sharing.MOSQUITTO_LISTEN]:
        from ..transport.remote import check_delivery

        check_delivery(config, {daemon.name: _login(config, daemon) for daemon in daemons}.values())


def check_remote_collector(config: Config, daemons: list[DaemonStatus]) -> None:
    """Raises ProtocolMismatch if these daemons report to another machine that will refuse them."""
    daemon = next((daemon for daemon in daemons if daemon.name in ("startd", "schedd")), None)
    if daemon and not runs_here(config, "collector"):
        from ..transport.remote import check_release

        check_release(config, _login(config, daemon))


def _login(config: Config, daemon: DaemonStatus) -> str:
    if daemon.name == "schedd":
        return login(Role.SCHEDD, config[pool.SCHEDD_NAME])
    return login(Role.NODE, daemon.host) if daemon.name == "startd" else daemon.name


class ReadinessProbe(Pool):
    """A client that never waits for a daemon to appear. `pending` lists those not yet ready."""

    def __init__(self, config: Config, daemons: list[DaemonStatus]) -> None:
        super().__init__(config)
        probed = (daemon for daemon in daemons if daemon.name != "broker")
        self.pending = sorted(probed, key=lambda daemon: daemon.name == "startd")

    def connect(self, daemon: str) -> Connection:
        return SocketConnection(pool_paths.socket_path(self.config, daemon))

    def all_ready(self, has_collector: bool) -> bool:
        """Whether all are ready.

        A node is once the collector has its slots; a remote collector is not asked.
        """
        try:
            while self.pending and self.pending[0].name != "startd":
                self.call(self.pending[0].name, *_PROBE_REQUESTS[self.pending[0].name])
                if has_collector and not self._is_online(self.pending[0].name):
                    return False
                del self.pending[0]
            if self.pending and has_collector:
                seen = {str(ad.get("Machine")).lower() for ad in self.ads(attributes=["Machine"])}
                self.pending = [daemon for daemon in self.pending if daemon.host.lower() not in seen]
        except (FileNotFoundError, ConnectionError):
            return False
        return not (self.pending and has_collector)

    def _is_online(self, daemon: str) -> bool:
        """A daemon answers on its socket even while an external broker is down."""
        if daemon == "collector" or not self.config[pool.BROKER_URL]:
            return True
        return os.path.exists(pool_paths.online_path(self.config, daemon))
