"""The job ad under construction, as the submit rules in rules/ read and write it.

A rule reads commands and earlier rules' attributes only through the draft, which records what was read.
job_template.py uses that record to skip, for later jobs, every rule whose result cannot differ.
"""

import re
from collections.abc import Container

from roost.base.errors import UserError
from roost.classads import ParseError
from roost.classads.expr import is_utf8
from roost.config.literals import evaluate, to_integer
from roost.config.macros import Definition, MacroError, Template, template

from .. import attributes as attr
from .commands import BY_NAME
from .description import Macros
from .values import WireValue, to_wire, without_logins

MAX_WARNINGS = 50

Attributes = dict[str, WireValue]


def may_exceed(value: WireValue | None, threshold: int) -> bool:
    """True for a larger number, and for any expression."""
    return value > threshold if isinstance(value, int | float) else value is not None


class Warnings:
    """A submission's warnings, in order, without duplicates, and limited to MAX_WARNINGS."""

    def __init__(self) -> None:
        self.texts: dict[str, None] = {}

    @property
    def is_full(self) -> bool:
        return len(self.texts) > MAX_WARNINGS

    def add(self, text: str) -> None:
        self.texts[text if len(self.texts) < MAX_WARNINGS else "There are more warnings than are shown."] = (
            None
        )


class RuleCache:
    """Results that the rules reuse for all jobs of a submission, such as file sizes."""

    def __init__(self) -> None:
        self.inherited_entries: dict[str, dict[str, str]] = {}
        self.sizes_kib: dict[str, int] = {}
        self.writable_folders: set[str] = set()


class Draft:
    """The job ad under construction, reused for all jobs of one queue statement.

    `varying` names the macros that differ among those jobs.
    """

    def __init__(self, macros: Macros, varying: Container[str], warnings: Warnings, cache: RuleCache) -> None:
        self.context = macros.context
        self.macros = macros
        self.warnings = warnings
        self.lines = _lines_by_command(macros)
        self.cache = cache
        self._varying = varying
        self._templates: dict[str, Template] = {}
        # The ad so far is `earlier`, under `changes` (where None is an absence), under `written`.
        self.earlier: Attributes = {}
        self.changes: dict[str, WireValue | None] = {}
        self.written: Attributes = {}
        self.attributes_read: set[str] = set()
        self.thresholds_read: dict[tuple[str, int], bool] = {}
        """The answers of `may_exceed`, which say less of an attribute than its value does."""
        self.read_varying = False

    def __setitem__(self, attribute: str, value: WireValue) -> None:
        self.written[attribute] = value

    def get(self, attribute: str) -> WireValue | None:
        self.attributes_read.add(attribute)
        return self._value(attribute)

    def may_exceed(self, attribute: str, threshold: int) -> bool:
        answer = self.thresholds_read[attribute, threshold] = may_exceed(self._value(attribute), threshold)
        return answer

    def _value(self, attribute: str) -> WireValue | None:
        if attribute in self.written:
            return self.written[attribute]
        return self.changes[attribute] if attribute in self.changes else self.earlier.get(attribute)

    def has(self, attribute: str) -> bool:
        return self.get(attribute) is not None

    def string(self, attribute: str) -> str:
        value = self.get(attribute)
        return value if isinstance(value, str) else ""

    def text(self, command: str) -> str:
        """A command's value with its macros expanded. One that is not given is empty."""
        if command not in self.lines:
            return ""
        try:
            bound = self._templates.get(command) or self._bind(command)
            text = bound.constant
            if text is None:
                self.read_varying = True
                text = bound.expand(self.macros.lookup)
        except MacroError as error:
            raise self.error_at(command, error.problem, expected=error.expected, hint=error.hint) from None
        # File names, variables and command lines can hold bytes that no ad can.
        if not text.isprintable() and ("\0" in text or not is_utf8(text)):
            raise self.error_at(command, f"The value of {command} is not UTF-8 text: {text!a}")
        return text

    def varies(self, command: str) -> bool:
        """Whether a command that is given may differ from job to job."""
        self.text(command)
        return self._templates[command].constant is None

    def boolean(self, command: str) -> bool | None:
        text = self.text(command)
        if not text or text.lower() in ("true", "false"):
            return text.lower() == "true" if text else None
        if isinstance(value := evaluate(text), int | float):
            return bool(value)
        problem = f"{command}={text} is invalid, must eval to a boolean."
        raise self.error_at(command, problem, expected="true or false")

    def integer(self, command: str) -> int | None:
        text = self.text(command)
        number = to_integer(text) if text else None
        if text and number is None:
            raise self.error_at(command, f"{command}={text} is invalid, must eval to an integer.")
        return number

    def expression(self, command: str, attribute: str, text: str) -> WireValue:
        """Parse an attribute's expression, given by a command or by the setting that is its default."""
        try:
            return to_wire(text)
        except ParseError as error:
            problem = f"Parse error in expression: \n\t{attribute} = {text}"
            raise self.error_at(command, problem, hint=_parse_advice(attribute, text, error)) from None

    def error_at(self, command: str, problem: str, *, expected: str = "", hint: str = "") -> UserError:
        return UserError(problem + self._source_line(command), expected=expected, hint=hint)

    def warn(self, command: str, problem: str) -> None:
        self.warnings.add(problem + self._source_line(command))

    def _source_line(self, command: str) -> str:
        line = self.lines.get(command)
        return f"\n  At {line.where}: {line.name} = {without_logins(line.value)}" if line else ""

    def _bind(self, command: str) -> Template:
        key = self.lines[command].name.lower()
        lookup = self.macros.lookup
        text = lookup(key) or ""
        bound = template(f"$({key})" if key in self.macros.row else text)
        if bound.constant is None and self._varying:
            bound = bound.bind(lookup, self._varying)
        self._templates[command] = bound
        return bound


def _lines_by_command(macros: Macros) -> dict[str, Definition]:
    """The commands and `+Name` lines. A command is under its main name, which wins over its other names."""
    lines: dict[str, Definition] = {}
    for key in macros.commands:
        name = BY_NAME[key].name if key in BY_NAME else key
        if key in macros.definitions and (name == key or name not in lines):
            lines[name] = macros.definitions[key]
    return lines


def _parse_advice(attribute: str, text: str, error: ParseError) -> str:
    unquoted = re.sub(r'"(?:\\.|[^"\\])*"', '""', text)
    if re.search(r"\s#", unquoted):
        return "A comment must have a line of its own."
    if attribute in (attr.REQUEST_MEMORY, attr.REQUEST_DISK) and re.fullmatch(r"[\d.][\w. ]*", text):
        return "A size is a number with K, M, G or T after it, such as 2GB, or else an expression."
    if re.search(r"(?<![=!<>?])=(?![=?!<>])", unquoted) and "[" not in unquoted:
        return "To compare, write == rather than =."
    is_plain_text = not re.search(r'[()"<>=&|!?{}]', text)
    return f"{str(error).rstrip('.')}." + " Text needs double quotes around it." * is_plain_text
