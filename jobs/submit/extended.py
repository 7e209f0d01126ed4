"""The submit commands that a site adds or disables with EXTENDED_SUBMIT_COMMANDS."""

from functools import lru_cache

from roost.base.errors import UserError
from roost.classads import ERROR, UNDEFINED, Expr, ParseError, parse
from roost.config.settings import submit as settings

from .commands import BY_NAME, WORKS, Command
from .context import Context

DISABLED = "disabled"
"""The kind of a command that the site refuses."""


def extended_commands(context: Context) -> dict[str, Command]:
    """The site's commands, by lower-case name."""
    try:
        return _parse(context[settings.EXTENDED_SUBMIT_COMMANDS])
    except ValueError as error:
        name = settings.EXTENDED_SUBMIT_COMMANDS.name
        raise UserError(
            f"{context.config.where(name)}: {name} has the line '{error}'.",
            expected='NAME = EXAMPLE, such as LongJob = true or Project = "string"',
        ) from None


@lru_cache(maxsize=4)
def _parse(text: str) -> dict[str, Command]:
    """Raises ValueError with the line that is wrong."""
    commands = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        attribute, _, example = map(str.strip, line.partition("="))
        try:
            kind = _kind_of(parse(example, old=True))
        except ParseError:
            raise ValueError(line) from None
        if not (attribute.isascii() and attribute.isidentifier()):
            raise ValueError(line)
        key = attribute.lower()
        key = BY_NAME[key].name if key in BY_NAME else key
        commands[key] = Command(key, attribute, kind, (), WORKS, "")
    return {key: command for key, command in commands.items() if command.kind}


def _kind_of(example: Expr) -> str:
    """The kind of value that an example stands for. `undefined` withdraws a command, and has none."""
    if example.references:
        return "expression"
    match example.evaluate(None, None, 0):
        case bool():
            return "boolean"
        case int(number):
            return "integer" if number < 0 else "count"
        case str(text):
            return "list" if "," in text else "path" if text.lower().startswith("file") else "name"
        case other:
            return DISABLED if other is ERROR else "" if other is UNDEFINED else "expression"
