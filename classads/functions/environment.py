"""Functions of a job's arguments and environment. Version 1 is the old syntax, and version 2 the new."""

from typing import Any

from .. import arguments
from ..expr import LISTS
from ..limits import charge
from ..values import ERROR, UNDEFINED
from .registry import all_strings, function

# A string in the old syntax that starts with one of these names its own delimiter.
_DELIMITERS = "!#$%&*+,-/:;<>?@^`|~\x1f"


def _is_version(version: object) -> bool:
    return type(version) is int and version in (1, 2)


@function("argsToList")
def arguments_to_list(text: Any, version: Any = 2) -> Any:
    if type(text) is not str or not _is_version(version):
        return ERROR
    charge(len(text))
    try:
        return tuple(arguments.split_old(text) if version == 1 else arguments.split_new(text))
    except ValueError:
        return ERROR


@function("listToArgs")
def list_to_arguments(members: Any, version: Any = 2) -> Any:
    if type(members) not in LISTS or not _is_version(version) or not all_strings(*(words := list(members))):
        return ERROR
    charge(sum(map(len, words)))
    if version == 2:
        return arguments.join_new(words)
    return ERROR if set("".join(words)) & set(" \t\r\n") else " ".join(words).lstrip(" ")


def _joined(variables: dict[str, str]) -> str:
    return arguments.join_new_environment(dict(sorted(variables.items())))


@function("envV1ToV2", strict=True)
def environment_to_new(text: Any) -> Any:
    if type(text) is not str:
        return ERROR
    charge(len(text))
    try:
        return _joined(
            arguments.split_old_environment(text, text[0] if text[:1] in set(_DELIMITERS) else ";")
        )
    except ValueError:
        return ERROR


@function("mergeEnvironment")
def merge_environment(*values: Any) -> Any:
    texts = [value for value in values if value is not UNDEFINED]
    if not all_strings(*texts):
        return ERROR
    charge(sum(map(len, texts)))
    try:
        return _joined(
            {name: value for text in texts for name, value in arguments.split_new_environment(text).items()}
        )
    except ValueError:
        return ERROR
