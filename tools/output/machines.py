"""Cells that show a slot or a daemon."""

from roost.classads import ClassAd

from . import units
from .cells import Cell, source
from .jobs import reading

_ARCHITECTURES = {"X86_64": "x64", "INTEL": "x86"}


def since(text: str) -> Cell:
    """The time that has passed since a moment."""
    value, reads = source(text)

    def cell(ad: ClassAd, now: float) -> str | None:
        moment = value(ad, now)
        return units.duration(now - moment) if isinstance(moment, int) else None

    return Cell(cell, reads)


def version_of(banner: object) -> str:
    """What follows the label in "$CondorVersion: 25.14.0 ... $" or "$CondorPlatform: ... $"."""
    return "".join(str(banner).split()[1:2])


@reading("Arch", "OpSys", "OpSysAndVer")
def platform(slot: ClassAd, now: float) -> str:
    architecture = slot.string("Arch", now, "?")
    system = slot.string("OpSysAndVer", now, "") or slot.string("OpSys", now, "?")
    return f"{_ARCHITECTURES.get(architecture, architecture)}/{system}"


@reading("State", "Activity")
def activity_code(slot: ClassAd, now: float) -> str:
    """Such as "Cb" for Claimed and Busy."""
    state = slot.string("State", now, "#")
    return ("F" if state == "Backfill" else state[:1]) + slot.string("Activity", now, "#")[:1].lower()
