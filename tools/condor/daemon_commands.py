"""What condor_reconfig and condor_restart share: choosing daemons, and saying that they were told."""

from typing import NamedTuple

from roost.base.errors import UserError
from roost.client.admin.nodes import up_hosts
from roost.client.admin.personal_pool import PersonalPool
from roost.client.pool import Pool
from roost.config.settings import pool as settings
from roost.daemons.master.control import DaemonStatus, NotPoolOwner, NotRunning

from ..common.options import Flag, Options

_KINDS = ("master", "schedd", "startd", "collector", "negotiator")
_HERE_ONLY = "Run this on the machine in question, with CONDOR_CONFIG selecting its pool."

TARGET_FLAGS = (
    Flag("dae|mon sub|system", "NAME", "Only this kind of daemon: schedd, startd, collector or negotiator"),
    *(Flag(f"{kind[:3]}|{kind[3:]}", help=f"The same as -daemon {kind}") for kind in _KINDS),
    Flag("n|ame", "HOST", "Only this node or machine; may be repeated"),
    Flag("al|l", help="This machine's daemons, which is the default, and every other node of the pool"),
    Flag("de|bug"),
    Flag("po|ol", refused=_HERE_ONLY),
    Flag("ad|dr", refused=_HERE_ONLY),
    Flag("con|straint", refused="Name the nodes with -name."),
)


def kind_of(options: Options) -> str:
    given = options.last("daemon", *_KINDS)
    kind = "master" if given is None else (given.values or [given.name])[0].lower()
    if kind not in (*_KINDS, "broker"):
        raise UserError(f"There is no daemon named {kind}.", expected=", ".join(_KINDS))
    return kind


def hosts_of(options: Options) -> list[str]:
    return options.values("name") + options.words


class Targets(NamedTuple):
    daemons: list[DaemonStatus]
    """Those of this machine's master."""
    nodes: list[str]
    """The hosts of other machines' startds, which get their orders through the collector."""


def targets_of(pool: PersonalPool, options: Options) -> Targets:
    """The daemons that the flags name. Naming the master selects all of its daemons."""
    kind, hosts = kind_of(options), [host.rpartition("@")[2] for host in hosts_of(options)]
    name = None if kind == "master" else kind
    if (
        name not in (None, "startd")
        or not (hosts or "all" in options)
        or not pool.config()[settings.BROKER_URL]
    ):
        return Targets(pool.select(name, hosts), [])
    try:
        daemons = [d for d in pool.daemons() if d.name != "broker" and name in (None, d.name)]
    except (NotRunning, NotPoolOwner):
        daemons = []
    if hosts:
        here = {daemon.host.lower() for daemon in daemons}
        chosen = [daemon for daemon in daemons if daemon.host.lower() in map(str.lower, hosts)]
        return Targets(chosen, [host for host in hosts if host.lower() not in here])
    with Pool(pool.config()) as client:
        return Targets(daemons, sorted(up_hosts(client) - {d.host for d in daemons if d.name == "startd"}))


def confirm(order: str, options: Options) -> None:
    kind = kind_of(options)
    for target in [f"{kind} {host}" for host in hosts_of(options)] or [f"local {kind}"]:
        print(f'Sent "{order}" command to {target}')
