"""Makes Roost importable by the program that `roost exec` runs, whose Python need not have it.

This folder is on that program's PYTHONPATH, and on no other's. The program's own packages come first: only
Roost, the libraries that it needs and the pure-Python parts of HTCondor's package are looked for where Roost
is installed, and only if they are missing.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import ModuleType

_ROOST = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_LIBRARY_FOLDERS = [os.path.dirname(entry) for entry in sys.path if entry.endswith("/roost-libraries")]
"""Where Roost's libraries are. See `bindings_path` in client/admin/installation.py."""
_LIBRARIES = {
    *("msgspec", "pcre2", "tzdata", "typing_extensions"),
    *("aiomqtt", "msgpack", "paho", "psutil", "structlog", "htcondor_cli"),
}
_PURE_PYTHON_PARTS = ("dags", "htchirp", "_utils")


class _FallbackFinder:
    """An import finder, tried last, for Roost, its libraries, and HTCondor's pure-Python parts."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name == "roost":
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [_ROOST]
            return spec
        package, _, part = name.partition(".")
        if package in ("htcondor", "htcondor2") and part in _PURE_PYTHON_PARTS:
            return _spec_of_part(package, part)
        if name in ("htcondor.personal", "htcondor2.personal"):
            raise ModuleNotFoundError(
                f"Roost has no {name}. To start a pool, use roost.client.TemporaryPool."
            )
        return PathFinder.find_spec(name, _LIBRARY_FOLDERS) if name in _LIBRARIES else None


def _spec_of_part(package: str, part: str) -> "ModuleSpec | None":
    """Find a part in HTCondor's package. HTCondor 25 has only version 2's, which then serves both."""
    name = f"{package}.{part}"
    for folder in (*sys.path, *_LIBRARY_FOLDERS):
        for source in (package, "htcondor2"):
            if os.path.isfile(path := os.path.join(folder, source, part, "__init__.py")):
                loader = _Version2DagsLoader if part == "dags" and source != package else SourceFileLoader
                return spec_from_file_location(name, path, loader=loader(name, path))
    raise ModuleNotFoundError(
        f"{name} comes from HTCondor's Python package, which is not installed. "
        f"To add it: {sys.executable} -m pip install htcondor"
    )


class _Version2DagsLoader(SourceFileLoader):
    """Loads version 2's `dags` as version 1's. Its writer expects `str` to give a queue statement."""

    def exec_module(self, module: ModuleType) -> None:
        from roost.client.htcondor1.submit import printing_queue_statement

        super().exec_module(module)
        writer = module.writer.DAGWriter
        writer.write = printing_queue_statement()(writer.write)


def alias_module(name: str, module: str) -> None:
    """Make `import name` give the module `roost.client.<module>`."""
    sys.modules[name] = _load(name, module)


def fill_package(name: str, module: str) -> None:
    """Make the module `name` a package with the public names of `roost.client.<module>`.

    An alias would not do: Python would look for `name.dags` under Roost's name for the module.
    """
    source = _load(name, module)
    names = [*source.__all__, "__all__", "__version__"]
    vars(sys.modules[name]).update(
        {key: vars(source)[key] for key in names if key in vars(source)}, __path__=[]
    )


def _load(name: str, module: str) -> ModuleType:
    if sys.version_info < (3, 11):  # noqa: UP036  The program's Python may be any.
        raise ImportError(f"Roost's {name} needs Python 3.11 or later, and {sys.executable} is older.")
    try:
        return import_module(f"roost.client.{module}")
    except ImportError as error:
        raise ImportError(
            f"Roost's {name} cannot be loaded by {sys.executable}: {error}. If that Python is of another "
            "version than Roost's own, install Roost for it too, from the same repository or wheel."
        ) from error


sys.meta_path.append(_FallbackFinder)
