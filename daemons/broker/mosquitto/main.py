"""Writing Mosquitto's configuration and executing it."""

import errno
import os
import resource
import shutil
import socket
from pathlib import Path
from typing import NoReturn

from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.broker_url import Endpoint, broker_endpoints, listeners, public_endpoint
from roost.config.settings import pool, sharing
from roost.protocol.transport.link import PACKET_BYTES

from .certificates import check_not_expired, ensure_certificates
from .folder import ACCOUNT, ACL, CERTIFICATE, KEY, PASSWORDS, BrokerFolder, broker_account
from .logins import Logins

MAX_PACKET_BYTES = 4 * PACKET_BYTES
MAX_QUEUED_BYTES = 64 << 20

_CONFIGURATION = "mosquitto.conf"
_PLUGIN_FOLDERS = ("lib", "lib64", "lib/*-linux-*", "lib*/mosquitto", "lib/*-linux-*/mosquitto")
"""Under the prefix at which Mosquitto is installed."""
_SETTINGS = f"""\
# Written at each start of the broker.
user {ACCOUNT}
allow_anonymous false
set_tcp_nodelay true
max_packet_size {MAX_PACKET_BYTES}
max_queued_bytes {MAX_QUEUED_BYTES}
retain_available false
persistent_client_expiration 1h
sys_interval 0
log_dest stderr
log_timestamp_format %Y-%m-%dT%H:%M:%S
connection_messages false
"""


def check_machine() -> str:
    """Raise UserError unless Mosquitto can be run here. Returns its path."""
    program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")
    if not program or not shutil.which("openssl"):
        raise UserError(
            f"A shared pool's broker needs {'openssl' if program else 'Mosquitto'}, which is not installed.",
            hint="On Debian or Ubuntu: apt install mosquitto openssl",
        )
    broker_account()
    return program


def check(config: Config) -> None:
    if not (config[pool.SHARED_POOL] and config[pool.BROKER_URL]):
        where = config.where(sharing.MOSQUITTO_LISTEN.name)
        raise UserError(f"{where}: MOSQUITTO_LISTEN needs SHARED_POOL = true and a BROKER_URL.")
    check_machine()
    BrokerFolder(config)
    for read in (listeners, broker_endpoints, public_endpoint):
        read(config)
    check_not_expired(config)


def check_ports_are_free(config: Config) -> None:
    """Raise UserError if one is taken, since the daemons would then log in to whatever has it.

    A copy of this pool would admit them, and they would displace its own.
    """
    for endpoint in listeners(config):
        family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
        try:
            socket.create_server((endpoint.host, endpoint.port), family=family).close()
        except OSError as error:
            if error.errno == errno.EADDRINUSE:  # An address that is missing may yet come up.
                raise UserError(
                    f"The broker cannot listen on {endpoint}: another program has that port.",
                    outcome="Nothing was started.",
                    hint="Stop that program, which may be another copy of this pool.",
                ) from None


def main(config: Config, pid_file: int) -> NoReturn:
    """Replace this process with Mosquitto, which inherits `pid_file` and so its lock."""
    folder = BrokerFolder(config)
    ensure_certificates(config)
    Logins(config).write_files()
    program = check_machine()
    settings = [_SETTINGS, access_settings(program), *map(_listener, listeners(config))]
    folder.write(_CONFIGURATION, "".join(settings))
    if not config[pool.LOG_TO_STDERR]:
        with open(pool_paths.log_path(config, "broker"), "ab") as log:
            os.dup2(log.fileno(), 2)
    os.set_inheritable(pid_file, True)
    os.chdir(folder.path)  # Its paths are relative, so any character in DIR will do.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Each client takes one.
    os.execv(program, ["mosquitto", "-c", _CONFIGURATION])


def access_settings(program: str) -> str:
    """The lines that name the password file and the ACL.

    Mosquitto 2.1 moved the two options into plugins, which read the same files, and 3.0 drops the options.
    """
    prefix = Path(program).resolve().parents[1]
    lines = []
    for option, file in (("password_file", PASSWORDS), ("acl_file", ACL)):
        found = (
            path for folder in _PLUGIN_FOLDERS for path in prefix.glob(f"{folder}/mosquitto_{option}.so")
        )
        plugin = next(found, None)
        lines.append(
            f"global_plugin {plugin}\nplugin_opt_{option} {file}\n" if plugin else f"{option} {file}\n"
        )
    return "".join(lines)


def _listener(endpoint: Endpoint) -> str:
    tls = f"certfile {CERTIFICATE}\nkeyfile {KEY}\n" if endpoint.secure else ""
    return f"\nlistener {endpoint.port} {endpoint.host}\nmax_qos 0\n{tls}"
