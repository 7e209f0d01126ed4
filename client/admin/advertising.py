"""Sending ads to the collector by hand, with the names of HTCondor's commands for that."""

import re
from collections.abc import Sequence

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, nodes, unparse
from roost.classads.rewrite import with_references
from roost.protocol.messages.common import Done
from roost.protocol.messages.requests import AdvertiseAds, InvalidateAds

from ..pool import Pool

GENERIC_UPDATE = "UPDATE_AD_GENERIC"
_MY_TYPES = {
    "STARTD": "Machine",
    "SCHEDD": "Scheduler",
    "MASTER": "DaemonMaster",
    "SUBMITTOR": "Submitter",
    "HAD": "HAD",
    **{
        kind.upper(): kind for kind in ("Negotiator", "Collector", "License", "Storage", "Accounting", "Grid")
    },
}
_KINDS = "|".join(_MY_TYPES)
_COMMAND = re.compile(
    f"UPDATE_({_KINDS})_AD|INVALIDATE_({_KINDS})_ADS|{GENERIC_UPDATE}|INVALIDATE_ADS_GENERIC"
)


def advertise(pool: Pool, ads: Sequence[ClassAd], command: str) -> None:
    """Store the ads, or for an INVALIDATE command remove the ads that each of them selects."""
    if not (match := _COMMAND.fullmatch(command.upper())):
        raise UserError(
            f"{command} is not a command for the collector.",
            expected=f"{GENERIC_UPDATE}, INVALIDATE_ADS_GENERIC, or such as UPDATE_MASTER_AD and "
            "INVALIDATE_MASTER_ADS",
        )
    my_type = _MY_TYPES.get(match[1] or match[2])
    if match[0].startswith("UPDATE"):
        typed = (ClassAd({"MyType": my_type or "Generic", **dict(ad.items())}) for ad in ads)
        pool.call("collector", AdvertiseAds([ad.to_wire() for ad in typed]), Done)
        return
    for query in ads:
        target = my_type or query.string("TargetType", pool.now, "Generic")
        pool.call("collector", InvalidateAds(target, _constraint_of(query)), Done)


def _constraint_of(query: ClassAd) -> str:
    """A query's Name selects one ad. Without a name its Requirements select, and may say TARGET."""
    if "Name" in query:
        return f"Name == {unparse(query['Name'])}"
    if "Requirements" not in query:
        raise UserError("To invalidate ads, give a Name or Requirements that selects them.")
    requirements = Expr.of(query["Requirements"]).node
    return with_references(requirements, lambda reference: nodes.Reference(reference.name)).wire.decode()
