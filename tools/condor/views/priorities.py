"""condor_userprio's table."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from roost.classads import ClassAd

from ...output import units
from ...output.cells import Cell, number
from ...output.jobs import reading
from ...output.table import Table, text_column


class _Field(NamedTuple):
    """A column. `views` names the flags that show it, and `total` formats the sum over all users."""

    above: str
    below: str
    width: int
    cell: Cell
    views: str
    total: Callable[[float], str] | None = None


_two_places = "{:.2f}".format
_whole = "{:.0f}".format


def _hours(seconds: float) -> str:
    return _two_places(seconds / 3600)


def _moment(seconds: float) -> str:
    return (
        time.strftime("%_m/%d/%Y %H:%M", time.localtime(seconds)) if 0 < seconds < units.LATEST_DATE else ""
    )


def _bound(value: float) -> str:
    return _whole(value) if value > 0 else ""


@reading("LastUsageTime", "ResourcesUsed")
def _time_since_use(ad: ClassAd, now: float) -> str:
    last = ad.integer("LastUsageTime", now, 0)
    if ad.integer("ResourcesUsed", now, 0):
        return "<now>"
    return units.duration(now - last)[:-3] if last else ""


@reading("SurplusPolicy")
def _surplus(ad: ClassAd, now: float) -> str:
    policy = ad.string("SurplusPolicy", now, "")
    return {"byquota": "ByQuota", "regroup": "Regroup"}.get(policy, policy)


_FIELDS = (
    _Field("Effective", "Quota", 9, number("EffectiveQuota", _two_places), "quotas"),
    _Field("Config", "Quota", 9, number("ConfigQuota", _two_places), "quotas groups"),
    _Field("Use", "Surplus", 7, _surplus, "quotas groups"),
    _Field("Subtree", "Quota", 9, number("SubtreeQuota", _two_places), "quotas"),
    _Field("Effective", "Priority", 12, number("Priority", _two_places), "most all priority"),
    _Field("Real", "Priority", 8, number("Priority / PriorityFactor", _two_places), "all priority"),
    _Field("Priority", "Factor", 9, number("PriorityFactor", _two_places), "most all priority"),
    _Field("Wghted", "In Use", 6, number("WeightedResourcesUsed", _whole), "most all usage", _whole),
    _Field(
        "Total Usage",
        "(wghted-hrs)",
        12,
        number("WeightedAccumulatedUsage", _hours),
        "most all usage",
        _hours,
    ),
    _Field("Usage", "Start Time", 16, number("BeginUsageTime", _moment), "all usage"),
    _Field("Last", "Usage Time", 16, number("LastUsageTime", _moment), "all usage"),
    _Field("Time Since", "Last Usage", 10, _time_since_use, "most all"),
    _Field("Weighted", "Requested", 10, number("Requested", _whole), "quotas groups"),
    _Field("Submitter", "Floor", 9, number("Floor", _bound), "floors"),
    _Field("Submitter", "Ceiling", 9, number("Ceiling", _bound), "most all"),
)


def is_group(ad: ClassAd) -> bool:
    return ad.get("IsAccountingGroup") is True


def priority_lines(ads: list[ClassAd], views: set[str], now: float) -> Iterator[str]:
    """The priority table. If `ads` has accounting groups, users are indented under them."""
    users = [ad for ad in ads if not is_group(ad)]
    grouped = len(users) < len(ads)
    if not views.isdisjoint(("most", "all")):
        has_floors = any(ad.real("Floor", now, 0) > 0 for ad in ads)
        views = views | ({"groups"} if grouped else set()) | ({"floors"} if has_floors else set())
    fields = [field for field in _FIELDS if not views.isdisjoint(field.views.split())]
    shown = [ad for ad in ads if is_group(ad) or views != {"quotas"}]
    names = [("  " if grouped and not is_group(ad) else "") + ad["Name"] for ad in shown]
    footer = f"Number of users: {len(users)}"
    rule = ["-" * max(map(len, [footer, *names])), *("-" * field.width for field in fields)]
    rows = [
        ["Group" if grouped else "", *(_centred(field.above, field.width) for field in fields)],
        [
            "  User Name" if grouped else "User Name",
            *(_centred(field.below, field.width) for field in fields),
        ],
        rule,
        *(
            [name, *(f.cell.text(ad, now) or "" for f in fields)]
            for name, ad in zip(names, shown, strict=True)
        ),
        rule,
        [footer, *(_total(field, users, now) for field in fields)],
    ]
    yield f"Last Priority Update: {units.date(int(now))}\n"
    yield from Table([text_column(""), *(text_column("", 1) for _ in fields)], headings=False).arrange(rows)


def _centred(text: str, width: int) -> str:
    return f"{text:^{width}}"


def _total(field: _Field, users: list[ClassAd], now: float) -> str:
    if not field.total or not field.cell.reads:
        return ""
    return field.total(sum(user.real(field.cell.reads[0], now, 0) for user in users))
