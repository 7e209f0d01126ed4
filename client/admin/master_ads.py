"""DaemonMaster ads. Masters advertise nothing, but any ad from a machine shows that its master is there."""

from roost.classads import ClassAd, is_true, parse
from roost.protocol.addresses import contact

from ..pool import Pool

MASTER = "DaemonMaster"
_ATTRIBUTES = (
    *("Machine", "CondorVersion", "CondorPlatform", "DaemonStartTime"),
    *("DetectedCpus", "DetectedMemory", "OpSys", "Arch"),
)


def master_ads(pool: Pool, constraint: str) -> list[ClassAd]:
    """`constraint` is in the new syntax, and may be empty."""
    masters: dict[str, ClassAd] = {}
    for ad in pool.ads("Any", attributes=_ATTRIBUTES):
        if host := ad.string("Machine", pool.now, ""):
            own = {"MyType": MASTER, "Name": host, "MyAddress": contact(host, "master")}
            masters.setdefault(host, ClassAd(own)).update(ad.project(_ATTRIBUTES))
    condition = parse(constraint or "true")
    return [ad for ad in masters.values() if is_true(condition.evaluate(ad, None, pool.now))]
