"""Warnings about settings with no effect: HTCondor's that Roost does not support, and misspelt ones."""

import re
from functools import cache

from roost.base.spelling import nearest

from ..settings.htcondor import ALWAYS_ON, DEFAULTS, UNSUPPORTED
from ..values import Config
from . import security
from .unread import Unread, is_known, known_patterns, unread

_NOT_MISSPELT = ("STARTD", "DC_DAEMON_LIST")
"""HTCondor's settings that are a typing error away from one of Roost's."""
_MIN_GUESSED_CHARS = 5
"""A shorter name is more likely a macro of the user's own than a misspelt setting."""
_REMARK = re.compile(r"""([^"'\n]*\s)?#\s.*""")
"""A value of one line with a lone # outside quotes."""


def warnings(config: Config) -> list[str]:
    """The files' own warnings, then one for each setting that looks as if it mattered but is not read."""
    insecure = {each.setting.name: str(each) for each in security.unapplied(config)}
    found = [*config.warnings, *insecure.values()]
    mentioned = set(re.findall(r"\w+", " ".join(d.value for d in config.definitions.values()).upper()))
    for setting in unread(config):
        if setting.name not in insecure and (problem := _problem(setting, setting.key in mentioned)):
            found.append(f"{setting.where}: {problem}")
    for name, value, where in config.definitions.values():
        key = name.upper().rpartition(".")[2]
        if _REMARK.fullmatch(value) and is_known(key) and not key.startswith("MACHINE_RESOURCE_"):
            found.append(
                f"{where}: # and what follows are part of {name}. A comment needs a line of its own."
            )
    return found


def _problem(setting: Unread, is_mentioned: bool) -> str | None:
    name = setting.name
    if is_known(setting.key):
        return f"{name} has no effect: Roost has no starter or shadow. Leave out the prefix."
    if setting.fits(ALWAYS_ON):
        return f"{name} cannot be turned off." if setting.value and setting.is_off else None
    if reason := setting.reason_in(UNSUPPORTED):
        return None if setting.is_off else f"{name} has no effect: {reason}."
    if not is_mentioned and (meant := _likely_meant(setting.key)):
        return f"nothing reads {name}. Did you mean {meant}?"
    return None


@cache
def _likely_meant(key: str) -> str | None:
    if key in DEFAULTS or key in _NOT_MISSPELT or len(key) < _MIN_GUESSED_CHARS:
        return None
    return nearest(key, (name for name in known_patterns().values() if "<" not in name))
