"""Faster start-up, by skipping the modules that libraries import for features that Roost does not use.

These functions change `sys.modules`, so use them only in Roost's own processes, never in a user's program.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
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


def withheld(*names: str) -> AbstractContextManager[None]:
    """Make these optional packages seem not to be installed, within the `with` block."""
    return _replaced(dict.fromkeys(names))


class _LeftOut(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return sys.modules.get(f"{self.__name__}.{name}") or type(name, (), {})


def left_out(*names: str) -> AbstractContextManager[None]:
    """Within the `with` block, have each name in these modules be an empty class.

    It suits a library that imports names for a feature which is never turned on. Later imports are real.
    """
    return _replaced({name: _LeftOut(name) for name in names})


@contextmanager
def _replaced(modules: Mapping[str, Any]) -> Iterator[None]:
    """Put these in `sys.modules` for the `with` block, except where the real module is already loaded."""
    added = {name: module for name, module in modules.items() if name not in sys.modules}
    sys.modules.update(added)
    try:
        yield
    finally:
        for name in added:
            del sys.modules[name]
