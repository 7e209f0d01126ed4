"""Generates the command reference: `python -m roost.tools.reference > docs/reference/commands.md`."""

import argparse
import os
import subprocess
from collections.abc import Iterator

from roost.client.admin.installation import scripts_folder

from .compatibility import PROVIDED_TOOLS
from .roost.parsers import arguments_of, placeholder, subcommand_parsers, with_nested

_INTRODUCTION = """\
# Command reference

Every command with its options, as `--help` gives them. [Queue and pool tools](tools.md) has examples.
To regenerate this page: `python -m roost.tools.reference > docs/reference/commands.md`."""

_REPETITIONS: dict[object, str] = {"?": "[{}]", "*": "[{}...]", "+": "{}...", argparse.REMAINDER: "-- {}..."}


def page() -> str:
    parsers, tools = subcommand_parsers().values(), PROVIDED_TOOLS.split()
    sections = [_INTRODUCTION, _contents([parser.prog for parser in parsers]), _contents(tools)]
    for parser in parsers:
        for nested, description in with_nested(parser):
            sections.append(f"{'##' if nested is parser else '###'} {nested.prog}")
            sections += _subcommand(nested, description)
    for tool in tools:
        sections += [f"## {tool}", _block(_help_of(tool))]
    return "\n\n".join(sections) + "\n"


def _contents(commands: list[str]) -> str:
    return ",\n".join(f"[{command}](#{command.replace(' ', '-')})" for command in commands) + "."


def _subcommand(parser: argparse.ArgumentParser, description: str) -> Iterator[str]:
    """argparse's own layout changes between Python versions, so this page has its own."""
    arguments = [argument for argument in arguments_of(parser) if argument.help != argparse.SUPPRESS]
    options = ["[options]"] if any(argument.option_strings for argument in arguments) else []
    positionals = [_synopsis(argument) for argument in arguments if not argument.option_strings]
    yield _block(" ".join([parser.prog, *options, *positionals]))
    if description:
        yield description[0].upper() + description[1:].removesuffix(".") + "."
    if rows := [(f"`{_synopsis(each)}`", each.help % vars(each)) for each in arguments if each.help]:
        yield "\n".join(
            "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
            for row in [("Argument", "Meaning"), ("---", "---"), *rows]
        )
    if parser.epilog:
        yield parser.epilog


def _synopsis(argument: argparse.Action) -> str:
    value = _REPETITIONS.get(argument.nargs, "{}").format(placeholder(argument))
    if argument.nargs == argparse.PARSER and not argument.required:
        value = f"[{value}]"
    return f"{', '.join(argument.option_strings)} {'' if argument.nargs == 0 else value}".strip()


def _help_of(tool: str) -> str:
    command = [os.path.join(scripts_folder(), tool), "-help"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.rstrip()


def _block(text: str) -> str:
    return f"```text\n{text}\n```"


if __name__ == "__main__":
    print(page(), end="")
