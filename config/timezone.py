"""The pool's time zone."""

import os
import time
from typing import TYPE_CHECKING

from roost.base.errors import UserError

from .settings import pool
from .values import Config

if TYPE_CHECKING:
    from datetime import tzinfo

_SYSTEM_ZONES = "/usr/share/zoneinfo"


def zone_of(config: Config) -> "tzinfo | None":
    """TIMEZONE, or None for the machine's own zone. Raises UserError for a name that is no zone."""
    if not (name := config[pool.TIMEZONE]):
        return None
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UserError(
            f"{config.where(pool.TIMEZONE.name)}: TIMEZONE = {name} is not a time zone.",
            expected="a name from the tz database, such as Europe/Paris or UTC",
        ) from None


def use_timezone(config: Config) -> None:
    """Make TIMEZONE this process's zone, which event logs and ClassAd time functions go by."""
    if zone_of(config) is None:
        return
    name = config[pool.TIMEZONE]
    # The C library takes a zone that it lacks for UTC, without a word. Small images have no zones at all.
    os.environ["TZ"] = name if os.path.exists(os.path.join(_SYSTEM_ZONES, name)) else _packaged_zone(name)
    time.tzset()


def _packaged_zone(name: str) -> str:
    from importlib.resources import files

    return f":{files('tzdata') / 'zoneinfo' / name}"
