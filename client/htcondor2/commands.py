"""`send_command`: reconfiguring and restarting this machine's daemons, through their master."""

from ..classad2 import ClassAd
from .enums import AdType, DaemonCommand
from .session import HTCondorException, translated

_DAEMONS = (AdType.Master, AdType.Schedd, AdType.Startd, AdType.Collector, AdType.Negotiator)


@translated()
def send_command(ad: ClassAd, dc: DaemonCommand, target: str | None = None) -> None:
    """Reconfigure or restart the daemon of `ad`, or the one that `target` names."""
    from ..admin.personal_pool import PersonalPool

    if (ad_type := AdType.from_MyType(ad.get("MyType", ""))) is None or ad_type not in _DAEMONS:
        raise ValueError("ad must be that of a daemon, as Collector.locate gives it")
    if dc not in (DaemonCommand.Reconfig, DaemonCommand.Restart):
        raise HTCondorException(
            "Roost's send_command takes only Reconfig and Restart. See `roost node` and `roost down`."
        )
    pool, kind = PersonalPool(), (target or ad_type.name).lower()
    daemons = pool.select(None if kind == "master" else kind, [ad["Machine"]])
    if dc == DaemonCommand.Reconfig:
        pool.reconfigure(daemons)
    else:
        pool.restart(daemons)
