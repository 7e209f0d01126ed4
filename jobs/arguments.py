"""A job's arguments and environment, as submit files write them and as job ads keep them.

A submit file marks the new syntax by wrapping it in double quotes. A job ad keeps the old syntax in `Args`
and `Env`, and the new one, without the wrapping, in `Arguments` and `Environment`. The syntaxes themselves
are in `classads.arguments`, as ClassAd functions read them too. Malformed text raises ValueError.
"""

import re

from roost.base.text import printable
from roost.classads import ClassAd
from roost.classads.arguments import (
    join_new,
    join_new_environment,
    split_new,
    split_new_environment,
    split_old,
    split_old_environment,
)

__all__ = [
    "arguments_as_typed",
    "arguments_of",
    "environment_of",
    "join_new",
    "join_new_environment",
    "split_new",
    "split_new_environment",
    "split_old",
    "split_old_environment",
    "split_typed_environment",
    "unescape_old",
    "unwrap",
    "wrap",
]

_DELIMITERS = "!#%&*+,-/:<>?@^`|~"
"""The characters that may replace the semicolon. HTCondor also allows $, but here that may begin a $$()."""


def wrap(text: str) -> str:
    """Put text in the new syntax between double quotes, as a submit file writes it."""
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
    """Remove the backslashes that a submit file's old argument syntax needs before double quotes."""
    if '"' not in value:
        return value
    if bare := re.search(r'(?<!\\)"', value):
        raise ValueError(f"Found illegal unescaped double-quote: {value[bare.start() :]}")
    return value.replace('\\"', '"')


def split_typed_environment(text: str) -> dict[str, str]:
    """Parse a submit file's old environment syntax, where a leading | or the like replaces the semicolon."""
    return split_old_environment(text, text[0] if text.startswith(tuple(_DELIMITERS)) else ";")


def arguments_of(ad: ClassAd, now: float) -> list[str]:
    """The job's command line, without the program's name."""
    if new := ad.raw_string("Arguments", now):
        return split_new(new)
    return split_old(ad.raw_string("Args", now))


def arguments_as_typed(ad: ClassAd, now: float) -> str:
    """The job's arguments as one would give them to a shell, for people to read."""
    import shlex

    try:
        return printable(shlex.join(arguments_of(ad, now)))
    except ValueError:
        return ad.string("Arguments", now, "")


def environment_of(ad: ClassAd, now: float) -> dict[str, str]:
    """The environment variables that the job's ad sets."""
    if new := ad.raw_string("Environment", now):
        return split_new_environment(new)
    return split_old_environment(ad.raw_string("Env", now), ad.string("EnvDelim", now, "")[:1] or ";")
