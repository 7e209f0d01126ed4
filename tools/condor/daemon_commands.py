"""What condor_reconfig and condor_restart share: choosing daemons, and saying that they were told."""

from roost.base.errors import UserError
from roost.client.admin.personal_pool import PersonalPool
from roost.daemons.master.control import DaemonStatus

from ..common.options import Flag, Options

_KINDS = ("master", "schedd", "startd", "collector", "negotiator")
_HERE_ONLY = "Run this on the machine in question, with CONDOR_CONFIG selecting its pool."

TARGET_FLAGS = (
    Flag("dae|mon sub|system", "NAME", "Only this kind of daemon: schedd, startd, collector or negotiator"),
    *(Flag(f"{kind[:3]}|{kind[3:]}", help=f"The same as -daemon {kind}") for kind in _KINDS),
    Flag("n|ame", "HOST", "Only this node or machine; may be repeated"),
    Flag("al|l", help="Every daemon of this machine's master (the default)"),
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


def target_daemons(pool: PersonalPool, options: Options) -> list[DaemonStatus]:
    """The daemons that the flags name. Naming the master selects all of its daemons."""
    kind = kind_of(options)
    return pool.select(None if kind == "master" else kind, hosts_of(options))


def confirm(order: str, options: Options) -> None:
    kind = kind_of(options)
    for target in [f"{kind} {host}" for host in hosts_of(options)] or [f"local {kind}"]:
        print(f'Sent "{order}" command to {target}')
