"""Collector: the ads of slots and daemons."""

from collections.abc import Sequence

from roost.config.settings.pool import SCHEDD_NAME

from ..admin.advertising import GENERIC_UPDATE, advertise
from ..admin.master_ads import MASTER, master_ads
from ..classad2 import ClassAd, ExprTree
from ..jobs.ids import check_is_selected, is_named
from ..jobs.ids import constraint as wire_constraint
from .enums import AdType, DaemonType
from .schedd import expression_of, names_of
from .security import SecurityContext, refuse_token
from .session import selected, translated

_LOCATION = ("MyType", "Name", "Machine", "MyAddress", "CondorVersion", "CondorPlatform")


class Collector:
    """The selected pool's collector. `pool` may only name that pool's host."""

    @translated()
    def __init__(
        self, pool: str | ClassAd | Sequence[str] | None = None, security: SecurityContext | None = None
    ) -> None:
        refuse_token(security)
        if isinstance(pool, ClassAd):
            pool = pool["Machine"]
        self._client = selected()
        for host in [pool] if isinstance(pool, str) else pool or ():
            check_is_selected(self._client.config, host)

    @translated()
    def query(
        self,
        ad_type: AdType = AdType.Any,
        constraint: str | ExprTree | None = None,
        projection: Sequence[str] | None = None,
        statistics: str | None = None,
    ) -> list[ClassAd]:
        if not isinstance(ad_type, AdType):
            raise TypeError("ad_type must be an htcondor2.AdType")
        with self._client.borrow() as pool:
            wanted, names = wire_constraint(expression_of(constraint)), names_of(projection)
            ads = pool.ads(ad_type.my_type, wanted, names)
            if ad_type.my_type == MASTER:
                ads += [ad.project(names) if names else ad for ad in master_ads(pool, wanted)]
        return list(map(ClassAd, ads))

    @translated()
    def advertise(
        self, ad_list: Sequence[ClassAd], command: str = GENERIC_UPDATE, use_tcp: bool = True
    ) -> None:
        """Store ads for queries to find, or invalidate them. A shared pool lets only administrators."""
        with self._client.borrow() as pool:
            advertise(pool, [ad.ad for ad in ad_list], command)

    def locateAll(self, daemon_type: DaemonType) -> list[ClassAd]:
        return self.query(AdType[daemon_type.name], projection=_LOCATION)

    def locate(self, daemon_type: DaemonType, name: str | None = None) -> ClassAd | None:
        """The ad of the named daemon, by default the pool's own. None if the collector has no such ad."""
        return self.directQuery(daemon_type, name, _LOCATION)

    @translated()
    def directQuery(
        self,
        daemon_type: DaemonType,
        name: str | None = None,
        projection: Sequence[str] | None = None,
        statistics: str | None = None,
    ) -> ClassAd | None:
        """Ask the collector, not the daemon. Its ads are current, since daemons send every change."""
        if name is None and daemon_type is DaemonType.Schedd:
            name = self._client.config[SCHEDD_NAME]
        ads = self.query(AdType[daemon_type.name], projection=projection and [*projection, "Name"])
        return next((ad for ad in ads if name is None or is_named(ad["Name"], name)), None)
