"""Attribute lookup: the scoping rules of ClassAds.

A name is looked up in the ad that holds the expression, in that ad's parent, and then in each ad around
it. Only an unscoped name in an outermost ad goes on to the target. An attribute is always evaluated where it
was found, so in the target MY and TARGET change places.
"""

from typing import Any

from .ad import ClassAd
from .expr import LISTS, NO_AD, Expr
from .limits import charge, charge_text
from .operators import refused
from .references import AD_NAMES, BUILT_IN_NAMES
from .values import ERROR, UNDEFINED, fold


class ScopedAd(ClassAd):
    """An ad as a value: it remembers the ad around it and its target, and shares the attributes."""

    __slots__ = ("_outer", "target")

    def __init__(self, ad: ClassAd, outer: ClassAd | None, target: ClassAd) -> None:
        self.attrs = ad.attrs
        self.parent = ad.parent
        self._spellings = ad._spellings
        self._outer = outer
        self.target = target

    @property
    def outer(self) -> ClassAd | None:
        return self._outer


class ContextAd(ScopedAd):
    """A nested ad in which evalInEachContext() evaluates. Its unscoped names do go on to the target."""

    __slots__ = ()


def locate(ad: ClassAd, key: str) -> tuple[Any, ClassAd]:
    """The definition of a name, or None, and the ad in which it is to be evaluated."""
    while ad is not NO_AD:
        definition = ad.lookup(key)
        outer = ad.outer
        if definition is not None or outer is None or key in AD_NAMES:
            return definition, ad
        charge(1)
        ad = outer
    return None, ad


def scoped(ad: ClassAd, target: ClassAd, now: float, key: str) -> Any:
    """The value of `ad.key`."""
    definition, home = locate(ad, key)
    if definition is None:
        return _built_in(ad, target, now, key)
    return definition.follow(home, target, now) if type(definition) is Expr else definition


def unscoped(my: ClassAd, target: ClassAd, now: float, key: str) -> Any:
    definition, home, other = resolve(my, target, key)
    if definition is None:
        return _built_in(my, target, now, key)
    return definition.follow(home, other, now) if type(definition) is Expr else definition


def resolve(my: ClassAd, target: ClassAd, key: str) -> tuple[Any, ClassAd, ClassAd]:
    """The definition of an unscoped name, or None, with the MY and TARGET under which to evaluate it."""
    definition, home = locate(my, key)
    if definition is not None or key in BUILT_IN_NAMES:
        return definition, home, target
    if my.outer is not None and type(my) is not ContextAd:
        return None, my, target
    return locate(target, key)[0], target, root(my)


def root(ad: ClassAd) -> ClassAd:
    while (outer := ad.outer) is not None:
        ad = outer
    return ad


def in_root(my: ClassAd, target: ClassAd, now: float, key: str) -> Any:
    """The value of `.key`. In a match HTCondor's root is the pair of ads, which has none of their names."""
    return scoped(root(my), target, now, key) if target is NO_AD else UNDEFINED


def _built_in(my: ClassAd, target: ClassAd, now: float, key: str) -> Any:
    """The value of a name that no attribute has."""
    if key == "currenttime":
        return int(now)
    if key not in AD_NAMES:
        return UNDEFINED
    if key in ("target", "other"):
        return UNDEFINED if target is NO_AD else _as_value(target, root(my))
    ad = my if key in ("my", "self") else my.outer if key == "parent" else root(my)
    return UNDEFINED if ad is None else _as_value(ClassAd() if ad is NO_AD else ad, target)


def _as_value(ad: ClassAd, target: ClassAd) -> ScopedAd:
    charge(len(ad))  # Charged in advance, for whatever then prints or counts it.
    return ScopedAd(ad, ad.outer, target)


def select(base: Any, key: str, now: float) -> Any:
    """`base.key`. From a list it gives the list of each member's attribute."""
    if isinstance(base, ScopedAd):
        return scoped(base, base.target, now, key)
    if type(base) in LISTS:
        charge(len(base))
        return tuple([select(member, key, now) for member in base])
    return UNDEFINED if base is UNDEFINED else ERROR


def subscript(base: Any, index: Any, now: float) -> Any:
    if type(base) in LISTS and type(index) is int:
        return base[index] if 0 <= index < len(base) else ERROR
    if isinstance(base, ScopedAd) and type(index) is str:
        charge_text(len(index))
        return scoped(base, base.target, now, fold(index)) if index in base else UNDEFINED
    return refused(base, index)
