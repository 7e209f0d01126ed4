"""From Python values to the submit language and the configuration language."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from roost.base.errors import UserError
from roost.classads import unparse
from roost.jobs.arguments import join_new, join_new_environment, wrap
from roost.jobs.submit import Description

AnyPath: TypeAlias = str | os.PathLike[str]
Submittable: TypeAlias = Mapping[str, object] | AnyPath
"""Submit commands and their values, the text of a submit file, or its path."""
Settings: TypeAlias = Mapping[str, object] | str
"""Settings and their values, or the text of a configuration file."""
Item: TypeAlias = Mapping[str, object] | str | int
"""The macros of one item, or the value of $(Item)."""


def rows_of(items: Iterable[Item] | None) -> list[Mapping[str, object]] | None:
    return (
        None if items is None else [item if isinstance(item, Mapping) else {"Item": item} for item in items]
    )


def description_of(source: Submittable, folder: str | None) -> Description:
    if isinstance(source, Mapping):
        if any(name.lower() == "queue" for name in source):
            raise UserError("`queue` is not a submit command.", hint="Pass count= or items= to submit.")
        return Description.of(command_texts(source))
    path = os.path.join(folder or "", source)
    if isinstance(source, str) and ("\n" in source or ("=" in source and not os.path.isfile(path))):
        return Description.parse(source)
    return Description.read(path)


def command_texts(commands: Mapping[str, object]) -> dict[str, str]:
    return {name: str(_command_value(name, value)) for name, value in commands.items() if value is not None}


def _command_value(name: str, value: object) -> object:
    is_list = isinstance(value, list | tuple)
    if name.lower().startswith(("+", "my.")):
        return unparse(value, old=True) if is_list or isinstance(value, Mapping) else value
    if isinstance(value, Mapping):
        return wrap(join_new_environment({key: str(text) for key, text in value.items()}))
    if isinstance(value, list | tuple):
        words = list(map(str, value))
        return wrap(join_new(words)) if name.lower() in ("arguments", "args") else ", ".join(words)
    return value


def configuration_text(settings: Settings) -> str:
    """Settings as a configuration file. A name that starts with + is a literal attribute to advertise."""
    if isinstance(settings, str):
        return settings + "\n"
    lines = []
    for name, value in settings.items():
        if name.startswith("+"):
            name, value = name[1:], unparse(value, old=True)
            lines.append(f"STARTD_ATTRS = $(STARTD_ATTRS) {name}\n")
        text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        lines.append(
            f"{name} @=end_of_value\n{text}\n@end_of_value\n" if "\n" in text else f"{name} = {text}\n"
        )
    return "".join(lines)
