"""What a configuration asks for and will not get: HTCondor's settings that Roost lacks, and misspellings."""

import re
from fnmatch import fnmatchcase
from functools import cache

from .constants import literal_boolean
from .settings import every_setting
from .settings.htcondor import ALWAYS_ON, DEFAULTS, LACKING
from .values import Config

_SIMILARITY = 0.88
_OFF = ("", "0", "none", "never")


@cache
def known_patterns() -> dict[str, str]:
    """The table's names in upper case, with * for each placeholder, and how the table spells them."""
    return {re.sub(r"<\w+>", "*", row.name).upper(): row.name for row in every_setting()}


def warnings(config: Config) -> list[str]:
    """The files' own warnings, then one for each setting that looks as if it mattered but is not read."""
    known = known_patterns()
    families = [_as_glob(name) for name in known.values() if "<" in name]
    unread = [
        name
        for name in config.names()
        if name.upper() not in known and not any(_fits(name.upper(), family) for family in families)
    ]
    found = list(config.warnings)
    mentioned = set(re.findall(r"\w+", " ".join(d.value for d in config.definitions.values()).upper()))
    for name in unread:
        if reason := _reason_lacking(name.upper()):
            if not _is_off(config.lookup(name.lower()) or ""):
                found.append(f"{config.where(name)}: {name} has no effect: {reason}.")
        elif name.upper() in ALWAYS_ON:
            if _is_off(config.lookup(name.lower()) or ""):
                found.append(f"{config.where(name)}: {name} cannot be turned off.")
        elif name.upper() not in mentioned and (meant := _likely_meant(name.upper())):
            found.append(f"{config.where(name)}: nothing reads {name}. Did you mean {meant}?")
    return found


def _as_glob(family: str) -> str:
    """A number ends in a digit, which tells SLOT_TYPE_<n> from SLOT_TYPE_<n>_NAME_PREFIX."""
    return re.sub(r"<\w+>", "*", family.replace("<n>", "*[0-9]")).upper()


def _fits(name: str, pattern: str) -> bool:
    # Patterns are compiled only for names that could fit: `roost up` waits for this.
    return all(piece in name for piece in re.split(r"\*|\[0-9\]", pattern)) and fnmatchcase(name, pattern)


def _reason_lacking(name: str) -> str | None:
    for reason, patterns in LACKING.items():
        if any(_fits(name, pattern) for pattern in patterns.split()):
            return reason
    return None


def _is_off(value: str) -> bool:
    return value.lower() in _OFF or literal_boolean(value) is False


@cache
def _likely_meant(name: str) -> str | None:
    if name in DEFAULTS:
        return None
    from difflib import get_close_matches

    alike = [other for other in known_patterns() if abs(len(other) - len(name)) <= 1]
    closest = get_close_matches(name, alike, 1, _SIMILARITY)
    return known_patterns()[closest[0]] if closest else None
