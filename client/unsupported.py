"""How the bindings fail for a part of HTCondor's that they lack: by its name."""

from typing import NoReturn


def lacking(name: str) -> AttributeError:
    return AttributeError(f"{name} is not among the parts of HTCondor's bindings that Roost provides")


class PartlySupported:
    """A class of the bindings that has only some of the real one's methods."""

    __slots__ = ()

    def __getattr__(self, name: str) -> NoReturn:
        raise lacking(f"{type(self).__name__}.{name}")
