"""Makes Roost importable by the program that `roost exec` runs, whose Python need not have it.

This folder is on that program's PYTHONPATH, and on no other's. The program's own packages come first: only
Roost and the libraries that it needs are looked for where Roost is installed, and only if they are missing.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

_ROOST = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_LIBRARIES = {
    *("msgspec", "pcre2", "tzdata", "typing_extensions"),
    *("aiomqtt", "msgpack", "paho", "structlog"),
}


class _FallbackFinder:
    """An import finder, tried last, for Roost and the libraries that it needs."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name == "roost":
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [_ROOST]
            return spec
        places = os.environ.get("ROOST_LIBRARY_PATH", "").split(os.pathsep)
        return PathFinder.find_spec(name, list(filter(None, places))) if name in _LIBRARIES else None


def alias_module(name: str, module: str) -> None:
    """Make `import name` give the module `roost.client.<module>`."""
    if sys.version_info < (3, 11):  # noqa: UP036  The program's Python may be any.
        raise ImportError(f"Roost's {name} needs Python 3.11 or later, and {sys.executable} is older.")
    try:
        sys.modules[name] = import_module(f"roost.client.{module}")
    except ImportError as error:
        raise ImportError(
            f"Roost's {name} cannot be loaded by {sys.executable}: {error}. If that Python is of another "
            "version than Roost's own, install Roost for it too, from the same repository or wheel."
        ) from error


sys.meta_path.append(_FallbackFinder)
