"""Ruling out records of the history for a constraint, by decoding only the attributes that it names."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from msgspec import ValidationError, defstruct, msgpack
from msgspec.structs import astuple

from roost.classads import ClassAd, Expr, is_true, spent
from roost.classads.ad import is_name
from roost.jobs.privacy import PRIVATE_KEYS, public_ad

from .records import ClusterRecord

MAX_NAMES = 20

_Plain = int | float | str | bool | None


class HistoryPrefilter:
    """A cheap test that rules out history records for which a constraint is false.

    When in doubt it lets a record through, as when an attribute is an expression or spelt two ways.
    """

    def __init__(self, constraint: Expr, now: float, budget: int, may_see: Callable[[str], bool]) -> None:
        """Once `spent` has passed the budget, every record goes through."""
        self._constraint = constraint
        self._budget = budget
        self._may_see = may_see
        self._now = now
        self._keys = {key for _, key in constraint.analysis.dependencies if is_name(key)}
        self._reads_private = not PRIVATE_KEYS.isdisjoint(self._keys)
        self._is_disabled = (
            constraint.opaque or len(self._keys) > MAX_NAMES or b"random" in constraint.wire.lower()
        )

    def passes(
        self, records: Sequence[bytes], clusters: Sequence[int], read: Callable[[int], ClusterRecord]
    ) -> Iterator[bool]:
        """For each encoded JobRecord and the number of its cluster, whether the constraint may hold."""
        names = self._spellings(b"".join(records))
        keys, decode = [name.lower() for name in names], _decoder(names)
        can_filter = not self._is_disabled and len(set(keys)) == len(keys)
        stored = {number: read(number) for number in set(clusters) if can_filter}
        ads = {number: self._inheriting(cluster) for number, cluster in stored.items()}
        # To rule a record out by a private value would reveal that value.
        public_parents = {
            number: public_ad(ad.parent)
            for number, ad in ads.items()
            if self._reads_private and ad is not None and ad.parent is not None
            if not self._may_see(stored[number].owner)
        }
        for record, number in zip(records, clusters, strict=True):
            if (ad := ads.get(number)) is None or spent() > self._budget:
                yield True
                continue
            try:
                ad.attrs = dict(zip(keys, astuple(decode(record).ad), strict=True))
            except ValidationError:  # An expression.
                yield True
            else:
                seen = public_ad(ad, public_parents[number]) if number in public_parents else ad
                yield is_true(self._constraint.evaluate(seen, None, self._now))

    def _spellings(self, records: bytes) -> tuple[str, ...]:
        found = {
            encoded[-len(key) :].decode()
            for key in (() if self._is_disabled else self._keys)
            for encoded in re.findall(re.escape(msgpack.encode(key)), records, re.IGNORECASE)
        }
        return tuple(sorted(found))

    def _inheriting(self, cluster: ClusterRecord) -> ClassAd | None:
        shared = {name: value for name, value in cluster.ad.items() if name.lower() in self._keys}
        return None if bytes in map(type, shared.values()) else ClassAd(parent=ClassAd.from_wire(shared))


@lru_cache(maxsize=8)
def _decoder(names: tuple[str, ...]) -> Callable[[bytes], Any]:
    fields = {f"field{number}": name for number, name in enumerate(names)}
    excerpt = defstruct("Excerpt", [(field, _Plain, None) for field in fields], rename=fields, gc=False)
    return msgpack.Decoder(defstruct("Job", [("ad", excerpt)], array_like=True, gc=False)).decode
