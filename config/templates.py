"""`use CATEGORY : NAME(arguments)`: the ready-made pieces of configuration in templates.conf."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from .macros import Location, MacroError

_UNSUPPORTED = {
    "feature": "adstash assignaccountinggroup childcollector commoncloudattributesaws"
    " commoncloudattributesgoogle defaultcheckpointdestination ganglia gpusmonitor hpc_annex"
    " jobshaveinstanceids krb librarian oauth pelicancache pelicanretrypolicy remote_config"
    " remote_runtime_config setjobattrfromusermap testingmode_policy_values",
    "policy": "onlyregisteredcheckpointdestinations",
}
_ARGUMENT = re.compile(r"\$\((\d{1,3})([?#+]?)(?::((?:[^()]|\([^()]*\))*))?\)")


class UseTemplate(NamedTuple):
    category: str
    name: str
    parameters: str
    text: str

    @property
    def required(self) -> int:
        return sum("[" not in parameter for parameter in split_arguments(self.parameters))


@cache
def catalogue() -> dict[str, dict[str, UseTemplate]]:
    """The templates by category and name, both in lower case."""
    with open(os.path.join(os.path.dirname(__file__), "templates.conf"), encoding="utf-8") as file:
        sections = file.read().split("\n[")[1:]
    templates: dict[str, dict[str, UseTemplate]] = {}
    for section in sections:
        heading, _, body = section.partition("\n")
        title, _, parameters = heading.partition("]")
        category, name = title.split(":")
        entry = UseTemplate(category, name, parameters.strip(), body.partition("\n\n")[0].strip())
        templates.setdefault(category.lower(), {})[name.lower()] = entry
    return templates


def exists(title: str) -> bool:
    """Whether CATEGORY, or CATEGORY:NAME, is known."""
    category, _, name = (part.strip() for part in title.lower().partition(":"))
    return category in catalogue() and (not name or name in catalogue()[category])


def instantiate(category: str, uses: str, where: Location) -> Iterator[tuple[str, str]]:
    """The text of each template that a `use` line names, and what to call it in messages."""
    templates = catalogue().get(category.lower())
    if templates is None:
        raise MacroError(
            f"use {category}: there is no such category.", expected=", ".join(catalogue()).upper()
        )
    for name, arguments in split_uses(uses):
        title = f"use {category.upper()}:{name}"
        if name.lower() in _UNSUPPORTED.get(category.lower(), "").split():
            text = "warning : Roost does not have this template, so it has no effect."
        elif (entry := templates.get(name.lower())) is None:
            raise MacroError(
                f"{title}: there is no such template.", hint=f"For a list: condor_config_val use {category}"
            )
        elif len(split_arguments(arguments)) < entry.required:
            raise MacroError(f"{title} has too few arguments.", expected=f"{entry.name}({entry.parameters})")
        else:
            text = fill_arguments(entry.text, arguments)
        yield text, f"{where}, {title}"


def split_uses(text: str) -> Iterator[tuple[str, str]]:
    """The names in `A, B(x, y) C`, each with the text of its arguments."""
    while match := re.match(r"[\s,]*([^\s,(]+)\s*(\()?", text):
        end = _end_of_argument(text, match.end(), ")") if match[2] else match.end()
        if match[2] and end == len(text):
            raise MacroError(f"the arguments of {match[1]} have no closing parenthesis.")
        yield match[1], text[match.end() : end].strip()
        text = text[end + bool(match[2]) :]


def split_arguments(text: str) -> list[str]:
    """Split at the commas outside parentheses. The pieces keep their white space."""
    pieces, start = [], 0
    while start < len(text):
        end = _end_of_argument(text, start, ",")
        pieces.append(text[start:end])
        start = end + 1
    return pieces


def fill_arguments(text: str, arguments: str) -> str:
    """Replace $(1), $(2+), $(0), $(0#), $(1?) and $(1:default)."""
    pieces = split_arguments(arguments)

    def value(match: re.Match[str]) -> str:
        index, suffix, default = int(match[1]), match[2], match[3]
        if index == 0:
            found = str(len(pieces)) if suffix == "#" else arguments
        else:
            found = ",".join(pieces[index - 1 : None if suffix in ("+", "#") else index]).strip()
        return str(int(bool(found))) if suffix == "?" else found or default or ""

    return _ARGUMENT.sub(value, text)


def _end_of_argument(text: str, start: int, stop: str) -> int:
    depth = 0
    for index in range(start, len(text)):
        if text[index] == stop and depth == 0:
            return index
        depth += (text[index] == "(") - (text[index] == ")")
    return len(text)
