"""A real pool's machines as node files, from the output of `condor_status -long`.

A node gets the machine's slots, resources, attributes and policy, and nothing of what it was doing. Its file
reads pool.conf again after the machine's policy, so that pool.conf can replace or extend that. A dump is
data: no attribute in it can set anything but the node's size, identity and policy.
"""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads import ClassAd, Expr
from roost.classads.ad import is_name

from .ad_dumps import read_dump
from .checks.unread import known_patterns
from .node_files import SUFFIX, check_host
from .predefined import PREDEFINED

_POLICY = {
    "start": "START",
    "rank": "RANK",
    "isowner": "IS_OWNER",
    "slotweight": "SLOT_WEIGHT",
    "claim_worklife": "CLAIM_WORKLIFE",
    **{name.lower(): name for name in ("MaxJobRetirementTime", "MachineMaxVacateTime")},
    **{name.lower(): name for name in ("WANT_SUSPEND", "SUSPEND", "CONTINUE", "PREEMPT", "KILL")},
    **{name.lower(): name for name in ("WANT_VACATE", "WANT_HOLD", "WANT_HOLD_REASON", "WANT_HOLD_SUBCODE")},
}
_IDENTITY = {
    "filesystemdomain": "FILESYSTEM_DOMAIN",
    "uiddomain": "UID_DOMAIN",
    "arch": "ARCH",
    **{f"opsys{part}": f"OPSYS{part.upper()}" for part in ("", "andver", "legacy", "longname", "name")},
    **{f"opsys{part}": f"OPSYS{part.upper()}" for part in ("shortname", "majorver", "ver")},
}
_TRANSIENT = re.compile(
    r"""
    name|machine|mytype|targettype|requirements|withinresourcelimits|machineresources|timezone|state|activity
    |(parent|d)?slotid|slottype(id)?|(partitionable|dynamic)slot|partitionable|startd_attrs|numdynamicslots.*
    |slot\d+_.*|(total|child|recent|monitorself|daemon|entered|expectedmachine|updates).*
    |last(heard|bench|fetch|drain|update).*|remote(owner|user|group|schedd|negotiating|autoregroup).*
    |job(id|starts?|universe|(rank|userprio)?preemptions|busytime.*|duration.*)
    |(authenticat|preempting|drain|hibernat|wakeonlan|iswake|cpubusy|cpuisbusy|concurrencylimits|pslot).*
    |.*(address(v1)?|ipaddr|loadavg|claimid)|(cpus|memory|disk)usage|(claim|activation)requests
    |clock(min|day)|(keyboard|console)idle
    |detected(cpus|memory)|mycurrenttime|currentrank|accountinggroup|globaljobid|clientmachine|niceuser
    |(image|executable|residentset|proportionalset)size.*|retirementtimeremaining|virtualmemory|numpids
    |acceptedwhiledraining|newdslotnotmatch|timetolive|subnetmask|unhibernate|condorscratchdir|offline
    """,
    re.VERBOSE,
)
"""Slot attributes that describe a passing state, or that a node computes for itself."""
_NOT_MACROS = frozenset({"if", "elif", "else", "endif", "use", "include", "error", "warning", "dollar"})
_PLAIN_WORDS = r"[\w .,/()+-]+"
_RESOURCE_PREFIXES = ("", "Assigned", "Available", "Detected")
_STANDARD = {"cpus": "NUM_CPUS", "memory": "MEMORY", "disk": "DISK"}


def write_nodes(dump: str, folder: str) -> None:
    """Make `folder`, with a file for each machine. A dump that is refused leaves nothing."""
    texts = node_texts(read_dump(dump), dump)
    os.makedirs(folder)
    for host, text in texts.items():
        with open(os.path.join(folder, host + SUFFIX), "w", encoding="utf-8") as file:
            file.write(text)


def node_texts(ads: list[ClassAd], source: str) -> dict[str, str]:
    machines: dict[str, list[ClassAd]] = {}
    for ad in ads:
        if ad.get("MyType", "Machine") == "Machine" and isinstance(host := ad.get("Machine"), str):
            check_host(host, source)
            if ad.get("DynamicSlot") is not True:
                machines.setdefault(host, []).append(ad)
    if not machines:
        raise UserError(
            f"{source} describes no machine's static or partitionable slots.",
            hint="Make it with `condor_status -long > FILE`.",
        )
    return {host: "\n".join(_lines(slots, f"{source}: {host}")) + "\n" for host, slots in machines.items()}


def _lines(slots: list[ClassAd], where: str) -> Iterator[str]:
    slots.sort(key=lambda slot: slot.integer("SlotID", 0, 0))
    resources = [name for name in split_list(str(slots[0].get("MachineResources", ""))) if is_name(name)]
    custom = [name for name in resources if name.lower() not in (*_STANDARD, "swap")]
    resource_attributes = {
        f"{prefix}{name}".lower() for name in (*_STANDARD, *custom) for prefix in _RESOURCE_PREFIXES
    }
    attributes = [_permanent_attributes(slot, resource_attributes) for slot in slots]
    first, *others = attributes
    common = {name: text for name, text in first.items() if all(each.get(name) == text for each in others)}
    shared = [name for name in common if name.lower() not in _POLICY and _is_free_macro(name)]

    yield "# Made from a dump of condor_status -long."
    yield from (f"{name} = {common[name]}" for name in shared)
    for key, setting in _IDENTITY.items():
        if isinstance(value := slots[0].get(key), str | int) and re.fullmatch(_PLAIN_WORDS, str(value)):
            yield f"{setting} = {value}"
    for name in dict.fromkeys(name for each in attributes for name in each if name.lower() in _POLICY):
        yield f"{_POLICY[name.lower()]} = ({common.get(name) or _own_name(name)})"
    yield from ("if defined POOL_CONFIG_DIR", "include ifexist : $(POOL_CONFIG_DIR)/pool.conf", "endif")
    yield f"STARTD_ATTRS = $(STARTD_ATTRS) {' '.join(shared)}"
    yield from _size(slots, custom, where)
    for number, each in enumerate(attributes, 1):
        own = {
            _own_name(name): text
            for name, text in each.items()
            if name not in shared and not (name in common and name.lower() in _POLICY)
        }
        yield from (f"SLOT_TYPE_{number}_{name} = {text}" for name, text in own.items())
        if own:
            yield f"SLOT_TYPE_{number}_STARTD_ATTRS = {' '.join(own)}"


def _size(slots: list[ClassAd], custom: list[str], where: str) -> Iterator[str]:
    amounts = [{name: _amount(slot, name) for name in (*_STANDARD, *custom)} for slot in slots]
    if not all(each["cpus"] and each["memory"] for each in amounts):
        raise UserError(
            f"{where} has a slot with no Cpus or no Memory.",
            hint="Use all of `condor_status -long`, with no -attributes or -compact.",
        )
    yield from ("MAX_NUM_CPUS = 0", "RESERVED_MEMORY = 0", "RESERVED_DISK = 0", "STARTD_DETECT_GPUS = false")
    for name, setting in _STANDARD.items():
        if total := sum(each[name] for each in amounts):
            yield f"{setting} = {total}"
    for name in custom:
        total = sum(each[name] for each in amounts)
        ids = re.findall(r"[\w:./-]+", " ".join(str(slot.get(f"Assigned{name}", "")) for slot in slots))
        if not name.upper().startswith(("INVENTORY_", "NAMES")):
            yield f"MACHINE_RESOURCE_{name} = {', '.join(ids) if 0 < total == len(ids) else total}"
    for number, (slot, each) in enumerate(zip(slots, amounts, strict=True), 1):
        shares = (f"{name}={amount}" for name, amount in each.items() if amount or name != "disk")
        yield f"SLOT_TYPE_{number} = {', '.join(shares)}"
        yield f"SLOT_TYPE_{number}_PARTITIONABLE = {slot.get('PartitionableSlot') is True}"
        yield f"NUM_SLOTS_TYPE_{number} = 1"


def _amount(slot: ClassAd, resource: str) -> int:
    """A slot's total of a resource, including what a partitionable slot had given to its dynamic slots."""
    return max(0, slot.integer(f"TotalSlot{resource}", 0, slot.integer(resource, 0, 0)))


def _permanent_attributes(slot: ClassAd, resource_attributes: set[str]) -> dict[str, str]:
    """The slot's permanent attributes, each as the text that a configuration file needs."""
    texts = {
        name: _text(value)
        for name, value in slot.items()
        if is_name(name)
        and (key := name.lower()) not in resource_attributes
        and key not in _IDENTITY
        and _is_permanent(key)
    }
    return {name: text for name, text in texts.items() if text.isprintable()}


@cache
def _is_permanent(key: str) -> bool:
    return not _TRANSIENT.fullmatch(key)


def _text(value: object) -> str:
    return _escape_macros(Expr.of(value).text(old=True))


def _escape_macros(text: str) -> str:
    return text.replace("$", "$(DOLLAR)")


def _own_name(name: str) -> str:
    """Policy that differs by slot goes through an attribute, so that pool.conf can still replace it."""
    return f"Own{name}" if name.lower() in _POLICY else name


@cache
def _is_free_macro(name: str) -> bool:
    """Whether this name is free to use as a plain macro, being no setting, keyword or predefined macro."""
    if name.lower() in PREDEFINED or name.lower() in _NOT_MACROS or name.upper() == "SUBSYSTEM":
        return False
    return not any(fnmatchcase(name.upper(), pattern) for pattern in known_patterns())
