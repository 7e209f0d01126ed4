"""Print a script with which a shell completes `roost` commands."""

import argparse

import shtab

from .. import cli
from ..parsers import arguments_of, placeholder, subcommand_parsers, with_nested

_PATHS = {"FILE": shtab.FILE, "DUMP": shtab.FILE, "DIR": shtab.DIRECTORY, "FOLDER": shtab.DIRECTORY}
"""By placeholder, without an ending such as .html."""


def run(arguments: list[str]) -> int:
    shell = make_parser().parse_args(arguments).shell
    print(shtab.complete(_root_parser(), shell))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost completion",
        description=f'{__doc__} In bash, run it as eval "$(roost completion bash)".',
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell that will read the script")
    return parser


def _root_parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="roost")
    root.add_argument("--version", action="store_true", help="show Roost's version")
    commands = root.add_subparsers()
    for name, parser in subcommand_parsers().items():
        _mark_paths(parser)
        commands.add_parser(name, parents=[parser], add_help=False, help=cli.summary(name))
    return root


def _mark_paths(parser: argparse.ArgumentParser) -> None:
    for nested, _ in with_nested(parser):
        for argument in arguments_of(nested):
            if kind := _PATHS.get(placeholder(argument).partition(".")[0]):
                vars(argument)["complete"] = kind
