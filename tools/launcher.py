"""The console scripts' entry points: `roost.tools.launcher:NAME` is the command NAME.

Calling one tunes the process for a quick start, and only then imports the command. Importing changes nothing,
so a program may use any of Roost's modules as a library.
"""

import gc
import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import NotRequired, Required, get_type_hints

from roost.base.deferred_imports import defer

_FOLDER = os.path.join(os.path.dirname(__file__), "condor")


def __getattr__(name: str) -> Callable[[], int]:
    if name not in ("roost", "htcondor") and not name.startswith(("condor_", "classad_")):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return partial(_launch, name)


def _launch(name: str) -> int:
    # A command's objects, and its imports', live until it exits: collecting often only costs time.
    gc.set_threshold(100_000)
    _defer_what_msgspec_imports()
    module, function = _entry_point(name)
    status: int = getattr(import_module(f".{module}", __package__), function)()
    return status


def _defer_what_msgspec_imports() -> None:
    """Messages need none of these modules, which would nearly double a quick command's time."""
    defer("typing_extensions", get_type_hints=get_type_hints, Required=Required, NotRequired=NotRequired)
    defer("platform", system=lambda: os.uname().sysname)
    # Python 3.11's module defines every class in Python, and then replaces it with the one in C.
    in_c = import_module("_datetime")
    defer("datetime", datetime=in_c.datetime, datetime_CAPI=in_c.datetime_CAPI)
    for name in ("inspect", "json", "toml", "yaml"):
        defer(f"msgspec.{name}")


def _entry_point(name: str) -> tuple[str, str]:
    """The module and the function of a command."""
    if name == "roost":
        return "roost.cli", "main"
    if os.path.exists(os.path.join(_FOLDER, f"{name}.py")):
        return f"condor.{name}", "main"
    return "condor.job_actions", name
