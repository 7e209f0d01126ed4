"""The error for a name that HTCondor's bindings have and Roost's do not."""

from typing import NoReturn


def not_provided(name: str) -> AttributeError:
    return AttributeError(f"{name} is not among the parts of HTCondor's bindings that Roost provides")


class PartlySupported:
    """A class of the bindings that has only some of the real one's methods."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise not_provided(f"{type(self).__name__}.{name}")
