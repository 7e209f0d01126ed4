"""The parsers of all `roost` subcommands, for shell completion and the command reference.

argparse has no public way to list a parser's arguments, so only this module reads its private names.
"""

from argparse import Action, ArgumentParser, _HelpAction, _SubParsersAction
from collections.abc import Iterator
from importlib import import_module

from . import cli


def subcommand_parsers() -> dict[str, ArgumentParser]:
    """Slow, because it imports every subcommand."""
    return {name: import_module(f".commands.{name}", __package__).make_parser() for name in cli.subcommands()}


def with_nested(parser: ArgumentParser, summary: str = "") -> Iterator[tuple[ArgumentParser, str]]:
    """The parser and those below it, such as `roost node add`, each with its description."""
    yield parser, parser.description or summary
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            summaries = {choice.dest: choice.help or "" for choice in action._choices_actions}
            for name, nested in action.choices.items():
                yield from with_nested(nested, summaries.get(name, ""))


def arguments_of(parser: ArgumentParser) -> list[Action]:
    """Its options and positional arguments, without --help."""
    return [action for action in parser._actions if not isinstance(action, _HelpAction)]


def placeholder(argument: Action) -> str:
    """What stands for the argument's value, such as FILE."""
    return str(argument.metavar or "|".join(argument.choices or ()) or argument.dest.upper())
