"""Faster start-up, by skipping the modules that libraries import for features that Roost does not use.

Both functions change `sys.modules`, so use them only in Roost's own processes, never in a user's program.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any


class _Deferred(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # `import` itself looks for these.
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def defer(name: str, **known: object) -> None:
    """Have `import` give a stand-in, which loads the module when asked for anything but what is `known`.

    For `import a.b` to find it, `a` must be imported first. `from . import b` needs nothing.
    """
    if name not in sys.modules:
        stand_in = sys.modules[name] = _Deferred(name)
        vars(stand_in).update(known)
        package, _, attribute = name.rpartition(".")
        if package in sys.modules:
            setattr(sys.modules[package], attribute, stand_in)


@contextmanager
def withheld(*names: str) -> Iterator[None]:
    """Make these optional packages seem not to be installed, within the `with` block."""
    hidden = [name for name in names if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
