"""The function macros: $INT(), $Fnx(), $CHOICE() and the like.

Each takes the text between its parentheses, already expanded. Most arguments may be the name of a macro,
which then stands for its value, or else are taken as they are.
"""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads import unparse

from ..literals import evaluate, to_integer, to_number

if TYPE_CHECKING:
    from .printf import Format

Lookup = Callable[[str], str | None]
"""From a macro's name in lower case to its text, or None if it is not defined."""

Function = Callable[[str, Lookup], str]

WORKING_FOLDER = "<folder>"
"""The name under which $Ff() looks up the folder of relative paths. Undefined, it is the process's own."""

_PATH_OPTIONS = frozenset("fpduwnxbqa")


class MacroError(UserError):
    """A text cannot be expanded. Whoever knows where the text came from adds that, with `at`."""

    def at(self, where: object) -> UserError:
        return UserError(f"{where}: {self.problem}", expected=self.expected, hint=self.hint)


def find_function(name: str) -> Function | None:
    """The function that `$name(` calls. Its Lookup must give expanded values."""
    if name.startswith("F") and _PATH_OPTIONS.issuperset(options := name[1:].lower()):
        return lambda body, value_of: _path_parts(body, value_of, options)
    return _FUNCTIONS.get(name)


def _argument(text: str, value_of: Lookup) -> str:
    value = value_of(text.strip().lower())
    return text if value is None else value


def _integer(text: str, role: str) -> int:
    number = to_integer(text)
    if number is None:
        raise MacroError(
            f"{role}: {text.strip() or 'an empty text'} does not evaluate to an integer.",
            expected="a number, the name of a macro, or an expression with its macros written $(NAME)",
        )
    return number


def _split_format(body: str) -> tuple[str, str]:
    """Split an expression from the format that follows its first comma outside brackets."""
    depth = 0
    for index, character in enumerate(body):
        depth += (character in "({[") - (character in ")}]")
        if character == "," and depth == 0:
            return body[:index], body[index + 1 :]
    return body, ""


def _format(layout: str, letters: str, function: str) -> "Format":
    from .printf import Format

    try:
        found = Format.read(layout)
    except ValueError as error:
        raise MacroError(f"${function}() macro: {error}") from None
    if found is None or found.letter not in letters or layout.replace("%%", "").count("%") > 1:
        raise MacroError(
            f"${function}() macro: '{layout}' is not a valid format specifier.",
            expected="one of " + ", ".join(f"%{letter}" for letter in letters),
        )
    return found


def _int(body: str, value_of: Lookup) -> str:
    item, layout = _split_format(body)
    number = _integer(_argument(item, value_of), "$INT() macro")
    return _format(layout, "diuoxX", "INT").integer(number) if layout else str(number)


def _real(body: str, value_of: Lookup) -> str:
    item, layout = _split_format(body)
    text = _argument(item, value_of)
    number = to_number(text)
    if number is None:
        raise MacroError(f"$REAL() macro: {text} does not evaluate to a real.")
    if not layout:
        return f"{number:.16G}"
    printed = _format(layout, "feEgG", "REAL").real(number)
    return printed if "." in printed else printed + ".0"


def _string(body: str, value_of: Lookup) -> str:
    item, layout = _split_format(body)
    text = _argument(item, value_of)
    if isinstance(value := evaluate(text), str):
        text = value
    return _format(layout, "s", "STRING").text(text) if layout else text


def _eval(body: str, value_of: Lookup) -> str:
    value = evaluate(_argument(body, value_of))
    if value is None:
        return ""
    return value if isinstance(value, str) else unparse(value)


def _choice(body: str, value_of: Lookup) -> str:
    position, *items = (item.strip() for item in body.split(","))
    index = _integer(_argument(position, value_of), "$CHOICE() macro")
    if len(items) == 1:
        listed = value_of(items[0].lower())
        if listed is None:
            raise MacroError(f'$CHOICE() macro: there is no list named "{items[0]}".')
        items = listed.split(",")
    if not 0 <= index < len(items):
        raise MacroError(f"$CHOICE() macro: index {index} is out of range for {len(items)} items.")
    return items[index].strip()


def _substr(body: str, value_of: Lookup) -> str:
    name, *bounds = body.split(",", 2)
    if not bounds:
        raise MacroError("$SUBSTR() macro: no start is given.", expected="$SUBSTR(name, start[, length])")
    start, *length = (_integer(_argument(bound, value_of), "$SUBSTR() macro") for bound in bounds)
    rest = (value_of(name.strip().lower()) or "")[start:]
    return rest[: length[0]] if length else rest


def _random_choice(body: str, value_of: Lookup) -> str:
    import random

    items = [item.strip() for item in body.split(",") if item.strip()]
    if len(items) == 1 and (listed := value_of(items[0].lower())) is not None:
        items = split_list(listed)
    if not items:
        raise MacroError("$RANDOM_CHOICE() macro: there is nothing to choose from.")
    return random.choice(items)


def _random_integer(body: str, value_of: Lookup) -> str:
    import random

    numbers = [_integer(item, "$RANDOM_INTEGER() macro") for item in body.split(",")]
    match numbers if len(numbers) != 2 else [*numbers, 1]:
        case [low, high, step] if low <= high and step > 0:
            return str(random.randrange(low, high + 1, step))
    raise MacroError(
        f"$RANDOM_INTEGER({body}) has nothing to choose from.",
        expected="$RANDOM_INTEGER(min, max[, step]), with min no more than max and a positive step",
    )


def _basename(body: str, value_of: Lookup) -> str:
    item, comma, suffix = body.rpartition(",")
    name = _path_parts(item if comma else body, value_of, "nx")
    suffix = suffix.strip().lower()
    return name[: -len(suffix)] if comma and suffix and name.lower().endswith(suffix) else name


def _path_parts(item: str, value_of: Lookup, options: str) -> str:
    path = _argument(item, value_of)
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in options:
        folder = value_of(WORKING_FOLDER)
        path = os.path.join(os.getcwd() if folder is None else folder, path.removeprefix("./"))
    if "w" in options:
        path = path.replace("/", "\\")
    elif "u" in options:
        path = path.replace("\\", "/")
    quote = ("'" if "a" in options else '"') if "q" in options else ""
    return quote + _select(path, options) + quote


def _select(path: str, options: str) -> str:
    """The pieces of a path that the options p, d, n and x pick. With none of those, the whole."""
    if not any(option in options for option in "pdnx"):
        return path
    split = path.rfind("/") + 1
    folder, name = path[:split], path[split:]
    if "d" in options:
        folder = "/".join(folder.split("/")[-options.count("d") - 1 :])
    elif "p" not in options:
        folder = ""
    dot = name.rfind(".")
    stem, extension = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    if "x" in options:
        if "n" in options or folder:
            return folder + name
        return extension[1:] if "b" in options else extension
    if "n" in options:
        return folder + stem
    return folder[:-1] if "b" in options else folder


_FUNCTIONS: dict[str, Function] = {
    "BASENAME": _basename,
    "CHOICE": _choice,
    "DIRNAME": lambda body, value_of: _path_parts(body, value_of, "p"),
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
