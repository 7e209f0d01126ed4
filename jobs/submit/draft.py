"""A job ad in the making, as a rule sees it.

A rule reads commands and earlier rules' attributes only through the draft, which notes what was read.
That is what lets recipe.py leave out, for the next job, every rule that would do the same again.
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
from .values import WireValue, to_wire

MAX_WARNINGS = 50

Attributes = dict[str, WireValue]


class Warnings:
    """Each once, in order, and no more of them than anyone would read."""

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
    """What rules have found out, and need not find out again for another job of the submission."""

    def __init__(self) -> None:
        self.inherited_entries: dict[str, dict[str, str]] = {}
        self.sizes_kib: dict[str, int] = {}
        self.writable_folders: set[str] = set()


class Draft:
    """Serves the jobs of one queue statement. `varying` are the macros that differ among them."""

    def __init__(self, macros: Macros, varying: Container[str], warnings: Warnings, known: RuleCache) -> None:
        self.context = macros.context
        self.macros = macros
        self.warnings = warnings
        self.lines = _lines_by_command(macros)
        self.known = known
        self._varying = varying
        self._templates: dict[str, Template] = {}
        # The ad so far is `earlier`, under `changes` (where None is an absence), under `written`.
        self.earlier: Attributes = {}
        self.changes: dict[str, WireValue | None] = {}
        self.written: Attributes = {}
        self.watched: set[str] = set()
        self.read_varying = False

    def __setitem__(self, attribute: str, value: WireValue) -> None:
        self.written[attribute] = value

    def get(self, attribute: str) -> WireValue | None:
        self.watched.add(attribute)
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
            raise self.refusal(command, error.problem, expected=error.expected, hint=error.hint) from None
        # File names, variables and command lines can hold bytes that no ad can.
        if not text.isprintable() and ("\0" in text or not is_utf8(text)):
            raise self.refusal(command, f"The value of {command} is not UTF-8 text: {text!a}")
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
        raise self.refusal(command, problem, expected="true or false")

    def integer(self, command: str) -> int | None:
        text = self.text(command)
        number = to_integer(text) if text else None
        if text and number is None:
            raise self.refusal(command, f"{command}={text} is invalid, must eval to an integer.")
        return number

    def expression(self, command: str, attribute: str, text: str) -> WireValue:
        """The text that a command, or a setting in its stead, gives for an attribute."""
        try:
            return to_wire(text)
        except ParseError as error:
            problem = f"Parse error in expression: \n\t{attribute} = {text}"
            raise self.refusal(command, problem, hint=_parse_advice(attribute, text, error)) from None

    def refusal(self, command: str, problem: str, *, expected: str = "", hint: str = "") -> UserError:
        return UserError(problem + self._place(command), expected=expected, hint=hint)

    def warn(self, command: str, problem: str) -> None:
        self.warnings.add(problem + self._place(command))

    def _place(self, command: str) -> str:
        line = self.lines.get(command)
        return f"\n  At {line.where}: {line.name} = {line.value}" if line else ""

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
