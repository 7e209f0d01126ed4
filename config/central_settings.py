"""Settings for all nodes: the central machine's file, and which of its settings a node takes.

The centre resolves its file's includes, conditions and templates, so a node gets only names and values.
Unless its owner trusts the centre, those may shape slots and policy, and nothing that is done as root.
"""

import json
import os
import re
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.base.text import read_text

from .checks import ignored_settings, security
from .macros import Location
from .settings import Setting, administration, every_setting, find, pool, startd
from .values import Config

FORMAT = 1

_POLICY = {
    *(startd.NUM_CPUS, startd.MAX_NUM_CPUS, startd.MEMORY, startd.RESERVED_MEMORY, startd.RESERVED_DISK),
    *(startd.DISK, startd.DISK_OVERRUN_MB, startd.MACHINE_RESOURCE, startd.MACHINE_RESOURCE_NAMES),
    *(startd.NUM_SLOTS, startd.NUM_SLOTS_TYPE, startd.SLOT_TYPE, startd.SLOT_TYPE_PARTITIONABLE),
    *(startd.SLOT_WEIGHT, startd.MODIFY_REQUEST_EXPR, startd.POLLING_INTERVAL, pool.LOG_LEVEL),
    *(startd.STARTD_ATTRS, startd.STARTD_JOB_ATTRS, startd.STARTD_SLOT_ATTRS, startd.STARTD_LATCH_EXPRS),
    *(startd.START, startd.RANK, startd.IS_OWNER, startd.WANT_SUSPEND, startd.SUSPEND, startd.CONTINUE),
    *(startd.PREEMPT, startd.WANT_VACATE, startd.KILL, startd.DEFAULT_DRAINING_START_EXPR),
    *(startd.WANT_HOLD, startd.WANT_HOLD_REASON, startd.WANT_HOLD_SUBCODE, startd.CLAIM_WORKLIFE),
    *(startd.MAX_JOB_RETIREMENT_TIME, startd.MACHINE_MAX_VACATE_TIME),
}
"""The settings that any node takes. One that is added to the table is withheld until it is listed here."""
_WITHHELD_MACROS = re.compile(r"(?i)\.|UidDomain$")
"""A prefix would beat the node's own value, and the attribute UidDomain chooses a job's account."""
_READS_ENVIRONMENT = re.compile(r"(?i)\$ENV")


class CentralSetting(NamedTuple):
    name: str
    value: str
    origin: str

    def define_in(self, config: Config) -> None:
        config.define(self.name, self.value, Location(f"{self.origin} on the central machine"))


def read_central(config: Config) -> tuple[list[CentralSetting], list[str]]:
    """On the centre: the settings of ALL_NODES_CONFIG_FILE, and warnings. Raises UserError for a mistake."""
    if not os.path.exists(path := config[administration.ALL_NODES_CONFIG_FILE]):
        return [], []
    parsed = Config.from_text(read_text(path), "STARTD", path=path)
    security.check(parsed)
    for name, _, where in parsed.definitions.values():
        if "." in name:
            raise UserError(
                f"{where}: {name} has a prefix.", hint="Only startds get this file. Leave it out."
            )
        for row in islice(_rows_of(name).values(), 1):
            parsed[row]
    settings = [CentralSetting(name, value, str(where)) for name, value, where in parsed.definitions.values()]
    return settings, ignored_settings.warnings(parsed)


def read_received(path: str) -> list[CentralSetting]:
    """On a node: the settings that it last accepted."""
    try:
        stored = json.loads(read_text(path))
        if stored["format"] != FORMAT:
            raise ValueError(f"it has format {stored['format']}, not {FORMAT}")
        return [CentralSetting(*fields) for fields in stored["settings"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{path} cannot be read: {error}.", hint="Delete it. The central machine will send it again."
        ) from None


def write_received(path: str, settings: list[CentralSetting]) -> None:
    if settings:
        replace_file(path, json.dumps({"format": FORMAT, "settings": settings}).encode())
    else:
        with suppress(FileNotFoundError):
            os.unlink(path)


class Admitted(NamedTuple):
    """The central settings that a node takes, and a warning for each that it withholds."""

    first: list[CentralSetting]
    """Defined before the node's own files are read, so that those can extend or replace them."""
    last: list[CentralSetting]
    """Macros that are defined afterwards, so that they cannot steer what the node's files include."""
    warnings: list[str]


def admit(own: Config, settings: list[CentralSetting]) -> Admitted:
    """Sort the settings. `own` has the node's own files alone, and is of no use afterwards."""
    if _trusts_centre(own):
        return Admitted(settings, [], [])
    admitted = Admitted([], [], [])
    names = {*own.names(), *(row.name for row in every_setting() if "<" not in row.name)}
    guarded = [name for name in names if "$" in (own.lookup(name.lower()) or "") and _is_guarded(name)]
    values = list(map(own.text, guarded))
    for setting in settings:
        is_own = own.definition(setting.name) is not None
        is_safe = not (_is_guarded(setting.name) or _READS_ENVIRONMENT.search(setting.value))
        if is_safe and not is_own:
            setting.define_in(own)
            if not (is_safe := list(map(own.text, guarded)) == values):
                del own.definitions[setting.name.lower()]
        if is_safe:
            (admitted.first if _rows_of(setting.name) else admitted.last).append(setting)
        elif not is_own:
            admitted.warnings.append(
                f"{setting.origin}: {setting.name} is left out, as it bears on what runs as root. "
                "The node's owner can allow it with TRUST_CENTRAL_SETTINGS = true."
            )
    return admitted


def _trusts_centre(own: Config) -> bool:
    trusts = own[administration.TRUST_CENTRAL_SETTINGS]
    return "collector" in map(str.lower, own[pool.DAEMON_LIST]) if trusts is None else trusts


def _is_guarded(name: str) -> bool:
    return bool(_WITHHELD_MACROS.search(name)) or not _POLICY.issuperset(_rows_of(name))


def _rows_of(name: str) -> dict[Setting[object], Setting[object]]:
    """The rows of the table that cover this name, each with the member that has it. The closest is first."""
    if row := find(name.lower()):
        return {row: row}
    matches = ((family, pattern.fullmatch(name)) for family, pattern in _families())
    return {family: family.named(*match.groups()) for family, match in matches if match}


@cache
def _families() -> list[tuple[Setting[object], re.Pattern[str]]]:
    rows = sorted((row for row in every_setting() if "<" in row.name), key=lambda row: -len(row.name))
    return [(row, row.pattern()) for row in rows]
