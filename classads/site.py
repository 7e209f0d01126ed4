"""The pool's settings, for the two functions that read them: userMap() and userHome()."""

from collections.abc import Callable

_lookup: Callable[[str], str | None] | None = None


def use_settings(lookup: Callable[[str], str | None]) -> None:
    """From now on, take a setting's expanded text from `lookup(name)`."""
    global _lookup
    _lookup = lookup


def setting(name: str) -> str:
    return (_lookup(name) if _lookup else None) or ""
