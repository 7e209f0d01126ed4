"""The one table of settings, in sections that are imported only when needed.

A section is a module of `Setting` constants, and of dicts of them. The first line of its docstring is its
heading in the manual.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module

from .kinds import Setting, boolean, choice, expression, integer, optional, path, real, text, words

__all__ = [
    "SECTIONS",
    "Setting",
    "boolean",
    "choice",
    "every_setting",
    "expression",
    "find",
    "integer",
    "optional",
    "path",
    "real",
    "section",
    "text",
    "words",
]

SECTIONS = (
    "pool",
    "submit",
    "schedd",
    "records",
    "mail",
    "policy",
    "queues",
    "startd",
    "containers",
    "starter",
    "limits",
    "transfer",
    "negotiator",
    "dagman",
    "sharing",
    "grow",
    "administration",
)


@cache
def section(name: str) -> dict[str, Setting[object]]:
    """A section's rows, by lower-case name."""
    members = vars(import_module(f"{__name__}.{name}")).values()
    rows = (row for member in members for row in (member.values() if type(member) is dict else [member]))
    return {row.name.lower(): row for row in rows if isinstance(row, Setting)}


def every_setting() -> Iterator[Setting[object]]:
    for name in SECTIONS:
        yield from section(name).values()


def find(name: str) -> Setting[object] | None:
    """The row with exactly this lower-case name. Families are not searched."""
    for section_name in SECTIONS:
        if row := section(section_name).get(name):
            return row
    return None
