"""The parser of HTCondor's command-line flags, driven by one table that also prints -help.

A flag takes one dash or two, may be cut short down to its stated minimum, and may carry a suffix (`-af:jh`).
A full name always wins; where an abbreviation fits several flags, the first in the table does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from roost.base.errors import UserError

HELP_COLUMN = 32


class Flag(NamedTuple):
    """One row of a command's table.

    `spellings` is such as "autoformat af" or "con|straint": the first is the flag's name, and a bar ends the
    shortest abbreviation. `takes` has a word for each value: "ATTR..." is all up to the next flag, and "[N]"
    is taken only if it is a number. A flag with no `help` is accepted, has no effect, and is not listed.
    A flag with `refused` is an error that gives that advice.
    """

    spellings: str
    takes: str = ""
    help: str = ""
    refused: str = ""

    @property
    def names(self) -> list[str]:
        return self.spellings.replace("|", "").split()

    def is_abbreviated_by(self, word: str) -> bool:
        parts = (spelling.partition("|") for spelling in self.spellings.split())
        return any(word.startswith(head) and (head + tail).startswith(word) for head, _, tail in parts)


class ParsedFlag(NamedTuple):
    """A flag as it was typed, under its full name. A word that is no flag has the name ""."""

    name: str
    values: list[str]
    suffix: str = ""


class Options:
    """A parsed command line. Iterating gives flags and other words in the order typed."""

    __slots__ = ("given",)

    def __init__(self, given: list[ParsedFlag]) -> None:
        self.given = given

    def __iter__(self) -> Iterator[ParsedFlag]:
        return iter(self.given)

    def __contains__(self, name: str) -> bool:
        return self.last(name) is not None

    @property
    def words(self) -> list[str]:
        """The arguments that belong to no flag."""
        return self.values("")

    def last(self, *names: str) -> ParsedFlag | None:
        """Whichever of these flags came last."""
        return next((given for given in reversed(self.given) if given.name in names), None)

    def values(self, name: str) -> list[str]:
        """The values of every use of a flag."""
        return [value for given in self.given if given.name == name for value in given.values]

    def value(self, name: str) -> str | None:
        """The value of a flag's last use."""
        values = self.values(name)
        return values[-1] if values else None

    def integer(self, name: str) -> int | None:
        text = self.value(name)
        return None if text is None else integer(text, f"-{name}")

    def count(self, name: str) -> int | None:
        """A limit. As in HTCondor, a negative one is none."""
        number = self.integer(name)
        return None if number is None or number < 0 else number


def integer(text: str, what: str) -> int:
    try:
        number = int(text)
    except ValueError:
        raise UserError(f"{what} needs a whole number, not '{text}'.") from None
    if number.bit_length() > 63:
        raise UserError(f"{what} needs a number that fits in 64 bits, not {text}.")
    return number


_HELP = Flag("h|elp", help="Show this text")
VERSION_FLAG = Flag("v|ersion", help="Show the version")


class Parser:
    """A command's flags. `usage` starts with the command's name; its further lines are shown as they are.

    With `dashed_words`, an argument that starts with a dash and is no flag counts as a word. `exclusive`
    names flags of which only one may be given. With `options_first`, all that follows the first word is
    words too.
    """

    __slots__ = ("any_case", "dashed_words", "exclusive", "flags", "options_first", "usage")

    def __init__(
        self,
        usage: str,
        *flags: Flag,
        any_case: bool = False,
        dashed_words: bool = False,
        exclusive: Sequence[str] = (),
        options_first: bool = False,
    ) -> None:
        self.usage = usage
        self.exclusive = exclusive
        self.options_first = options_first
        self.any_case = any_case
        self.dashed_words = dashed_words
        self.flags = (*flags, _HELP)

    def parse(self, arguments: Sequence[str]) -> Options:
        """Raises UserError for a bad command line. Answers -help and -version itself, and exits."""
        pending = list(reversed(arguments))
        given = []
        while pending:
            argument = pending.pop()
            word, _, suffix = argument.removeprefix("-").removeprefix("-").partition(":")
            flag = self._find(word.lower() if self.any_case else word) if _is_flag(argument) else None
            if flag is None:
                if _is_flag(argument) and not self.dashed_words:
                    raise self.error(f"unrecognized argument {argument}")
                given.append(ParsedFlag("", [argument]))
                while self.options_first and pending:
                    given.append(ParsedFlag("", [pending.pop()]))
                continue
            if flag is _HELP:
                print(self.help())
                raise SystemExit(0)
            if flag is VERSION_FLAG:
                from ..condor.condor_version import banner

                print(banner())
                raise SystemExit(0)
            if flag.refused:
                raise UserError(f"Roost does not support {argument}.", hint=flag.refused)
            given.append(ParsedFlag(flag.names[0], self._take_values(flag, argument, pending), suffix))
        chosen = list(dict.fromkeys(flag.name for flag in given if flag.name in self.exclusive))
        if len(chosen) > 1:
            raise self.error(f"-{chosen[1]} contradicts -{chosen[0]}")
        return Options(given)

    def help(self) -> str:
        lines = [f"Usage: {self.usage}", "", "Options, which may be abbreviated:"]
        for flag in self.flags:
            if flag.help:
                synopsis = f"  {', '.join('-' + name for name in flag.names)} {flag.takes}".rstrip()
                if len(synopsis) >= HELP_COLUMN:
                    lines.append(synopsis)
                    synopsis = ""
                lines.append(synopsis.ljust(HELP_COLUMN) + flag.help.replace("\n", "\n" + " " * HELP_COLUMN))
        return "\n".join(lines)

    def error(self, problem: str) -> UserError:
        """A mistake in the command line, with a pointer to -help."""
        return UserError(problem, hint=f"For the options: {self.usage.split()[0]} -help")

    def _find(self, word: str) -> Flag | None:
        fitting = [flag for flag in self.flags if flag.is_abbreviated_by(word)]
        return min(fitting, key=lambda flag: word not in flag.names, default=None)

    def _take_values(self, flag: Flag, argument: str, pending: list[str]) -> list[str]:
        values = []
        for wanted in flag.takes.split():
            if wanted.startswith("["):
                if pending and pending[-1].isdecimal():
                    values.append(pending.pop())
            elif wanted.endswith("..."):
                while pending and not _is_flag(pending[-1]):
                    values.append(pending.pop())
            elif pending:
                values.append(pending.pop())
            else:
                raise self.error(f"{argument} needs {flag.takes} after it.")
        return values


def _is_flag(argument: str) -> bool:
    """A lone dash means standard input, and a negative number is a value."""
    return len(argument) > 1 and argument[0] == "-" and not argument[1].isdigit()
