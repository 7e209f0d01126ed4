"""What the bindings share within a process: the selected pool, its configuration, and their one exception.

The selection follows CONDOR_CONFIG as that changes, so that each test of a suite can have a pool of its own.
"""

import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from roost.base.errors import UserError
from roost.config import settings
from roost.config.loading import default_path
from roost.config.macros import Location

from ..api.blocking import Client

_SET_BY_PROGRAM = Location("htcondor2.param")


class HTCondorException(Exception):
    """The pool could not be reached, or refused. The text is Roost's own, with its advice."""


@contextmanager
def translated() -> Iterator[None]:
    """Raise Roost's UserError as HTCondorException."""
    try:
        yield
    except UserError as error:
        raise HTCondorException(str(error)) from None


def selected(schedd: str | None = None) -> Client:
    """The shared client of the pool that CONDOR_CONFIG now selects."""
    return _client(default_path(), schedd)


@lru_cache(maxsize=8)
def _client(_selection: str, schedd: str | None) -> Client:
    client = Client(schedd=schedd)
    _ = client.config  # Read now, while CONDOR_CONFIG still says `_selection`.
    return client


def reload_config(root_config_file: str | None = None) -> None:
    """Read the configuration again, forgetting what was set through `param`. A file becomes CONDOR_CONFIG."""
    if root_config_file is not None:
        os.environ["CONDOR_CONFIG"] = os.path.abspath(root_config_file)
    _client.cache_clear()


class _Param(MutableMapping[str, Any]):
    """The configuration. A setting that is a number or a boolean comes as one, and all else as text."""

    @translated()
    def __getitem__(self, key: str) -> Any:
        config = selected().config
        if (text := config.text(key)) is None:
            raise KeyError(key)
        setting = settings.find(key.lower())
        value = setting and config[setting]
        return value if isinstance(value, int | float) else text

    @translated()
    def __setitem__(self, key: str, value: str) -> None:
        if not isinstance(value, str):
            raise TypeError("value must be a string")
        selected().config.define(key, value, _SET_BY_PROGRAM)

    def __delitem__(self, key: str) -> None:
        self[key] = ""

    @translated()
    def __iter__(self) -> Iterator[str]:
        config = selected().config
        known = (setting.name for setting in settings.every_setting() if "<" not in setting.name)
        names = {name.lower(): name for name in (*known, *config.names())}
        return iter([name for name in names.values() if config.text(name) is not None])

    def __len__(self) -> int:
        return sum(1 for _ in self)


param = _Param()
