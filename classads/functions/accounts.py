"""Functions that ask about a user, under the pool's settings."""

import functools
import os
import pwd
import re
from typing import Any

from ..limits import charge
from ..site import setting
from ..values import ERROR, UNDEFINED, fold
from .regexps import with_pattern
from .registry import all_strings, function
from .string_lists import items_of

_SYSTEM_CALL_COST = 100
_MAP_LINE = r'(?m)^[ \t]*\*[ \t]+(?:/((?:\\.|[^/\\\n])*)/(\w*)|"([^"\n]*)"|(\S+))[ \t]+(?:"([^"\n]*)"|(\S+))'


@function("userHome")
def user_home(user: Any, default: Any = None) -> Any:
    fallback = default if type(default) is str else ""
    if type(user) is not str:
        return fallback or (UNDEFINED if user is UNDEFINED else ERROR)
    charge(_SYSTEM_CALL_COST)
    if setting("CLASSAD_ENABLE_USER_HOME").lower() == "false":
        return fallback or UNDEFINED
    try:
        return pwd.getpwnam(user).pw_dir
    except (KeyError, ValueError):
        return fallback or UNDEFINED


@function("userMap")
def user_map(map_name: Any, user: Any, preferred: Any = None, default: Any = UNDEFINED) -> Any:
    """The map's value for a user. With a third argument, one item of it: the preferred one, or the first."""
    if not all_strings(map_name, user):
        return ERROR if map_name is ERROR or user is ERROR else default
    mapped = _user_map(map_name).get(user)
    if mapped is None or preferred is None:
        return default if mapped is None else mapped
    items = items_of(mapped, ",")
    wanted = [item for item in items if type(preferred) is str and fold(item) == fold(preferred)]
    return next(iter(wanted or items), default)


class _UserMap:
    """A map file: lines of `* user value`, where the user is a name or a /pattern/. The first match wins."""

    def __init__(self, text: str) -> None:
        self.names: dict[str, tuple[int, str]] = {}
        self.patterns: list[tuple[int, str, str, str]] = []
        for number, line in enumerate(re.finditer(_MAP_LINE, text)):
            value = line[5] or line[6] or ""
            if line[1] is None:
                self.names.setdefault(line[3] or line[4], (number, value))
            else:
                self.patterns.append((number, line[1], line[2], value))

    def get(self, user: str) -> str | None:
        named_at, named_value = self.names.get(user, (None, None))
        for number, pattern, options, value in self.patterns:
            if named_at is not None and named_at < number:
                break
            if (mapped := _applied(pattern, options, user, value)) is not ERROR:
                return str(mapped)
        return named_value


def _applied(pattern: str, options: str, user: str, value: str) -> Any:
    return with_pattern(
        pattern,
        options,
        lambda found: (
            found.substitute(user, value, every=False, keep_rest=False) if found.matches(user) else ERROR
        ),
    )


def _user_map(name: str) -> _UserMap:
    charge(_SYSTEM_CALL_COST)
    path = setting(f"CLASSAD_USER_MAPFILE_{name}")
    if not path:
        return _map_of_text(setting(f"CLASSAD_USER_MAPDATA_{name}"))
    try:
        return _map_of_file(path, os.stat(path).st_mtime_ns)
    except OSError:
        return _map_of_text("")


_map_of_text = functools.lru_cache(maxsize=32)(_UserMap)


@functools.lru_cache(maxsize=32)
def _map_of_file(path: str, changed_ns: int) -> _UserMap:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return _UserMap(file.read())
