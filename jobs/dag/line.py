"""The syntax of DAG commands, and a tokenizer for one command that reports errors with file and line."""

import re

from roost.base.errors import UserError
from roost.config.macros import Location

MAX_NUMBER = 2**31 - 1
MAX_QUOTED_CHARS = 200

SYNTAX = {
    "JOB": "NAME SUBMIT_FILE [DIR FOLDER] [NOOP] [DONE]",
    "NODE": "NAME SUBMIT_FILE [DIR FOLDER] [NOOP] [DONE]",
    "FINAL": "NAME SUBMIT_FILE [DIR FOLDER] [NOOP]",
    "SERVICE": "NAME SUBMIT_FILE [DIR FOLDER] [NOOP]",
    "PROVISIONER": "NAME SUBMIT_FILE [DIR FOLDER] [NOOP]",
    "SUBDAG": "EXTERNAL NAME DAG_FILE [DIR FOLDER] [NOOP] [DONE]",
    "SPLICE": "NAME DAG_FILE [DIR FOLDER]",
    "INCLUDE": "DAG_FILE",
    "SUBMIT-DESCRIPTION": "NAME {",
    "PARENT": "NODE... CHILD NODE...",
    "WEAK": "PARENT NODE... CHILD NODE...",
    "VARS": 'NODE [PREPEND | APPEND] NAME="VALUE"...',
    "SCRIPT": "[DEFER STATUS SECONDS] [DEBUG FILE STDOUT|STDERR|ALL] PRE|POST|HOLD NODE PROGRAM [WORD...]",
    "PRE_SKIP": "NODE STATUS",
    "RETRY": "NODE TIMES [UNLESS-EXIT STATUS]",
    "ABORT-DAG-ON": "NODE STATUS [RETURN EXIT_CODE]",
    "TOLERANCE": "NODE FAILURES[%] [FAIL-FAST | WAIT]",
    "PRIORITY": "NODE NUMBER",
    "CATEGORY": "NODE CATEGORY",
    "MAXJOBS": "CATEGORY NUMBER",
    "DONE": "NODE",
    "SAVE_POINT_FILE": "NODE [FILE]",
    "CONFIG": "FILE",
    "SET_JOB_ATTR": "NAME = VALUE",
    "ENV": "GET NAME..., or ENV SET NAME=VALUE;...",
    "DOT": "FILE [UPDATE | DONT-UPDATE] [OVERWRITE | DONT-OVERWRITE] [INCLUDE FILE]",
    "NODE_STATUS_FILE": "FILE [SECONDS] [ALWAYS-UPDATE]",
    "JOBSTATE_LOG": "FILE",
}
_QUOTED_PATH = re.compile(r"""(["'])(.+?)\1(?:\s+|$)""")
_SPELLINGS = {keyword.replace("-", "_"): keyword for keyword in SYNTAX}
_MISSING = {
    "the name": "Missing node name",
    "the node": "No node name specified",
    "PARENT": "WEAK dependency missing PARENT keyword",
}


class DagError(UserError):
    """A mistake in a DAG file. `reason` is condor_dag_checker's text: HTCondor's words, where it has any."""

    def __init__(self, where: Location, keyword: str, problem: str, hint: str = "", reason: str = "") -> None:
        super().__init__(f"{where}: {problem}" if where.line else problem, hint=hint)
        self.where = where
        self.keyword = keyword
        self.reason = reason or problem[:1].upper() + problem[1:].removesuffix(".")


class DagLine:
    """One DAG command, consumed word by word. `rest` is the text not yet consumed.

    Keywords are case-insensitive, and - and _ in them are equivalent.
    """

    __slots__ = ("keyword", "rest", "where")

    def __init__(self, text: str, where: Location) -> None:
        self.rest = text
        self.where = where
        first = self.word("a command")
        self.keyword = _SPELLINGS.get(first.upper().replace("-", "_"), first)

    def word(self, what: str) -> str:
        if not self.rest:
            raise self.malformed(f"{what} is missing.", _MISSING.get(what, ""))
        word, *rest = self.rest.split(None, 1)
        self.rest = rest[0] if rest else ""
        return word

    def path(self, what: str) -> str:
        """Consume a path: one word, or the text between quotes."""
        if match := _QUOTED_PATH.match(self.rest):
            self.rest = self.rest[match.end() :]
            return match[2]
        return self.word(what)

    def words(self) -> list[str]:
        words, self.rest = self.rest.split(), ""
        return words

    def option(self, *keywords: str) -> str:
        """Consume the next word if it is one of `keywords`, and return that keyword. Otherwise return ""."""
        word = self.rest.split(None, 1)[0].upper().replace("_", "-") if self.rest else ""
        if word not in keywords:
            return ""
        self.word(word)
        return word

    def choice(self, *keywords: str) -> str:
        if keyword := self.option(*keywords):
            return keyword
        raise self.malformed(f"{' or '.join(keywords)} is missing.", _MISSING.get(keywords[0], ""))

    def number(self, what: str, minimum: int = -MAX_NUMBER, maximum: int = MAX_NUMBER, unit: str = "") -> int:
        word = self.word(what)
        try:
            number = int(word.removesuffix(unit))
        except ValueError:
            raise self.malformed(f"{what} must be a whole number, not {quoted(word)}.") from None
        if not minimum <= number <= maximum:
            raise self.malformed(f"{what} must be from {minimum} to {maximum}, not {quoted(word)}.")
        return number

    def end(self) -> None:
        if self.rest:
            raise self.malformed(f"{quoted(self.rest)} does not belong here.")

    def malformed(self, problem: str, reason: str = "") -> DagError:
        hint = "A comment needs a line of its own." if self.rest[:1] == "#" else ""
        error = self.error(problem, hint, reason)
        error.expected = f"{self.keyword} {SYNTAX[self.keyword]}"
        return error

    def error(self, problem: str, hint: str = "", reason: str = "") -> DagError:
        return DagError(self.where, self.keyword if self.keyword in SYNTAX else "", problem, hint, reason)


def quoted(text: str) -> str:
    return f"'{text}'" if len(text) <= MAX_QUOTED_CHARS else f"'{text[:MAX_QUOTED_CHARS]}...'"
