"""Lists of words as one string, in the two syntaxes of a job's arguments and environment.

In the old syntax white space separates words, `;` separates variables, and nothing groups. In the new one
white space separates both, single quotes group, and `''` inside them is one quote.
`split_new(join_new(words)) == words` for any words. Malformed text raises ValueError.
"""

import re
from collections.abc import Iterable, Mapping

# str.split() would also split at a non-breaking space, which is part of a word.
_OLD_WORD = re.compile(r"[^ \t\r\n]+")
_NEW_WORD = re.compile(r"(?:'[^']*'|[^ \t\r\n'])+")
_GROUP = re.compile(r"'((?:[^']|'')*)'")
_SPECIAL_RUN = re.compile(r"[ \t\r\n']+")


def split_old(text: str) -> list[str]:
    return _OLD_WORD.findall(text)


def split_new(text: str) -> list[str]:
    if "'" not in text:
        return split_old(text)
    if text.count("'") % 2:
        raise ValueError("Unbalanced quote starting here: " + text[text.rindex("'") :])
    return [_GROUP.sub(lambda group: group[1].replace("''", "'"), word) for word in _NEW_WORD.findall(text)]


def join_new(words: Iterable[str]) -> str:
    return " ".join([_SPECIAL_RUN.sub(_grouped, word) or "''" for word in words])


def _grouped(run: re.Match[str]) -> str:
    return "'" + run[0].replace("'", "''") + "'"


def split_old_environment(text: str, delimiter: str = ";") -> dict[str, str]:
    entries = (entry.lstrip(" \t\r") for entry in text.replace("\n", delimiter).split(delimiter))
    return _variables(filter(None, entries))


def split_new_environment(text: str) -> dict[str, str]:
    return _variables(split_new(text))


def join_new_environment(variables: Mapping[str, str]) -> str:
    return join_new(f"{name}={value}" for name, value in variables.items())


def _variables(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not equals:
            raise ValueError(f"Missing '=' after environment variable '{entry}'.")
        if not name:
            raise ValueError(f"missing variable in '{entry}'.")
        variables[name] = value
    return variables
