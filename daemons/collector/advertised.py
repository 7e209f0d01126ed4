"""Ads that an administrator sends with condor_advertise. Queries show them, and no job is matched to them."""

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, is_true
from roost.protocol.core import Now
from roost.protocol.messages.common import WireAd

from .ads import MAX_ADS_PER_DAEMON, AdStore, Publisher, StoredAd


class AdvertisedAds(AdStore):
    """Each MyType has a publisher of its own, as ads of two types may share a name. An ad has a lifetime."""

    def __init__(self) -> None:
        super().__init__()
        self._deadlines: dict[tuple[str, str], float] = {}
        """On the steady clock, by lower-case MyType and Name."""

    def add(self, wires: list[WireAd], daemons: AdStore, lifetime_s: int, now: Now) -> None:
        """Store all the ads or none. One that a daemon keeps in `daemons` cannot be replaced."""
        ads = {
            (ad["MyType"].lower(), ad["Name"]): ad for ad in (_completed(wire, now.pool) for wire in wires)
        }
        if len(self._deadlines.keys() | ads.keys()) > MAX_ADS_PER_DAEMON:
            raise UserError(f"The collector keeps at most {MAX_ADS_PER_DAEMON:,} advertised ads.")
        for publisher in daemons.publishers.values():
            for name, entry in publisher.entries.items():
                if (entry.type, name) in ads:
                    raise UserError(
                        f"{name} is a running daemon's ad, which only that daemon may change.",
                        hint="To add an attribute to a machine, use STARTD_ATTRS or STARTD_CRON.",
                    )
        for (my_type, name), ad in ads.items():
            publisher = self.publishers.setdefault(my_type, Publisher())
            publisher.add(name, StoredAd(publisher, ad.to_wire(), ad))
            self._deadlines[my_type, name] = now.steady + ad.integer("ClassAdLifetime", now.pool, lifetime_s)

    def invalidate(self, my_type: str, constraint: Expr, now: float) -> None:
        entries = self._of_type(my_type.lower())
        self._drop([(e.type, e.ad["Name"]) for e in entries if is_true(constraint.evaluate(e.ad, None, now))])

    def expire(self, steady: float) -> None:
        self._drop([key for key, deadline in self._deadlines.items() if deadline <= steady])

    def _drop(self, keys: list[tuple[str, str]]) -> None:
        for my_type, name in keys:
            del self._deadlines[my_type, name], self.publishers[my_type].entries[name]


def _completed(wire: WireAd, now: float) -> ClassAd:
    """The parsed ad, with the attributes that tools expect of any."""
    ad = ClassAd.from_wire(wire)
    for name in ("MyType", "Name"):
        if not (isinstance(value := ad.get(name), str) and value):
            raise UserError(f"Each ad needs a {name}, as a string in quotes.")
    if isinstance(ad.get("TimeZone"), Expr):
        raise UserError(f"The TimeZone of {ad['Name']} must be a plain string.")
    if "Machine" not in ad:
        ad["Machine"] = ad["Name"].rpartition("@")[2]
    ad["LastHeardFrom"] = int(now)
    return ad
