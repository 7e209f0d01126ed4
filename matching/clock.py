"""A slot's ClockMin and ClockDay. Readers of the ad set them, so no startd must advertise each minute."""

from datetime import datetime
from zoneinfo import ZoneInfo

from roost.classads import ClassAd

CLOCK_ATTRIBUTES = frozenset({"clockmin", "clockday"})


def stamp_clock(ad: ClassAd, now: float) -> None:
    """Set both for the ad's TimeZone, or this machine's. Raises ValueError if there is no such zone."""
    name = ad.string("TimeZone", now, "")
    try:
        local = datetime.fromtimestamp(now, ZoneInfo(name) if name else None)
    except (LookupError, OSError, ValueError):
        raise ValueError(f"there is no time zone {name!r}") from None
    ad["ClockMin"] = local.hour * 60 + local.minute
    ad["ClockDay"] = local.isoweekday() % 7
