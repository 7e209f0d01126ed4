"""The concurrency limits that a job uses."""

import math
from collections.abc import Mapping

from roost.classads import ClassAd

MAX_LIMITS = 100
"""A job's concurrency limits beyond this many are ignored."""

Limits = Mapping[str, float]
"""Units of concurrency limits, by lower-case name."""


def limits_of(job: ClassAd, slot: ClassAd | None, now: float) -> Limits:
    """Parse the job's ConcurrencyLimits or ConcurrencyLimitsExpr, such as "matlab, database:3"."""
    text = job.string("ConcurrencyLimits", now, "", slot) or job.string(
        "ConcurrencyLimitsExpr", now, "", slot
    )
    limits: dict[str, float] = {}
    for word in text.lower().replace(",", " ").split(maxsplit=MAX_LIMITS)[:MAX_LIMITS]:
        name, _colon, units = word.partition(":")
        limits[name] = limits.get(name, 0.0) + _units(units)
    return limits


def _units(text: str) -> float:
    try:
        return float(text) if 0 < float(text) < math.inf else 1.0
    except ValueError:
        return 1.0
