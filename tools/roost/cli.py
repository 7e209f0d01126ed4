"""The `roost` command. Each module in `commands` is a subcommand, imported only when it is run."""

import os
import sys
from importlib import import_module

from roost.base.errors import UserError
from roost.base.version import VERSION

from ..common.entry import command

_FOLDER = os.path.join(os.path.dirname(__file__), "commands")
_FIRST = ("up", "down", "status", "run", "submit", "why", "check")
_ALSO_KNOWN_AS = {"start": "up", "stop": "down", "ps": "status", "nodes": "node", "queue": "queues"}
_USAGE_ERROR = 2


def run(arguments: list[str]) -> int:
    match arguments:
        case []:
            print(_help(), file=sys.stderr)
            return _USAGE_ERROR
        case ["help", name, *_]:
            return run([name, "--help"])
        case ["help" | "--help" | "-help" | "-h", *_]:
            print(_help())
            return 0
        case ["--version" | "-version" | "-V", *_]:
            print(f"roost {VERSION}")
            return 0
    name = arguments[0]
    if name not in subcommands():
        raise _unknown(name)
    status: int = import_module(f".commands.{name}", __package__).run(arguments[1:])
    return status


def subcommands() -> list[str]:
    names = {name[:-3] for name in os.listdir(_FOLDER) if name.endswith(".py") and not name.startswith("_")}
    return [*(name for name in _FIRST if name in names), *sorted(names.difference(_FIRST))]


def summary(name: str) -> str:
    """The first line of the module's docstring, after any "roost NAME:"."""
    import ast

    with open(os.path.join(_FOLDER, f"{name}.py"), encoding="utf-8") as file:
        line = (ast.get_docstring(ast.parse(file.read())) or "").partition("\n")[0]
    if line.lstrip("`").startswith("roost "):
        line = line.partition(": ")[2]
    return line[:1].upper() + line[1:].removesuffix(".")


def _help() -> str:
    lines = ["Usage: roost COMMAND [options]", "", "An HTCondor-compatible batch pool.", "", "Commands:"]
    width = max(map(len, subcommands()))
    lines += [f"  {name:<{width}}  {summary(name)}" for name in subcommands()]
    lines += [
        "",
        "`roost COMMAND --help` says more. Jobs are handled with condor_submit, condor_q and the rest.",
    ]
    return "\n".join(lines)


def _unknown(name: str) -> UserError:
    from roost.base.spelling import nearest

    meant = _ALSO_KNOWN_AS.get(name) or nearest(name, subcommands())
    hint = f"Did you mean `roost {meant}`?" if meant else "For the commands: roost --help"
    return UserError(f"roost has no command '{name}'.", hint=hint)


main = command(run)
