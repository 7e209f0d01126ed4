"""A job's arguments and environment, in HTCondor's two syntaxes.

In the old syntax white space separates arguments, `;` separates variables, and nothing groups.
In the new one white space separates both, single quotes group, and `''` inside them is one quote.
A submit file marks the new syntax by wrapping it in double quotes. A job ad keeps the old syntax in
`Args` and `Env`, and the new one, without the wrapping, in `Arguments` and `Environment`.

`split_new(join_new(words)) == words` for any words. Malformed text raises ValueError.
"""

import re
from collections.abc import Iterable, Mapping

from ..classads import ClassAd

# Not str.split(): a non-breaking space is part of a word.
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


def wrap(text: str) -> str:
    """Text in the new syntax, as a submit file writes it."""
    return '"' + text.replace('"', '""') + '"'


def unwrap(value: str) -> str:
    """The inverse of `wrap`, for a value that starts with a double quote."""
    end = value.find('"', 1)
    while end >= 0 and value.startswith('""', end):
        end = value.find('"', end + 2)
    if end < 0:
        raise ValueError("Unterminated double-quote.")
    if value[end + 1 :].strip():
        raise ValueError(
            "Unexpected characters following double-quote.  Did you forget to escape the double-quote by "
            f"repeating it?  Here is the quote and trailing characters: {value[end:]}"
        )
    return value[1:end].replace('""', '"')


def unescape_old(value: str) -> str:
    """Old arguments as a submit file writes them, where a double quote needs a backslash."""
    if '"' not in value:
        return value
    if bare := re.search(r'(?<!\\)"', value):
        raise ValueError(f"Found illegal unescaped double-quote: {value[bare.start() :]}")
    return value.replace('\\"', '"')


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


def arguments_of(ad: ClassAd, now: float) -> list[str]:
    """What follows the program's name on the job's command line."""
    if new := ad.string("Arguments", now, ""):
        return split_new(new)
    return split_old(ad.string("Args", now, ""))


def environment_of(ad: ClassAd, now: float) -> dict[str, str]:
    """The variables that the job asked for."""
    if new := ad.string("Environment", now, ""):
        return split_new_environment(new)
    return split_old_environment(ad.string("Env", now, ""), ad.string("EnvDelim", now, "")[:1] or ";")
