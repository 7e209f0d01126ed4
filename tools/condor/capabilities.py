"""What `condor_submit -capabilities` says of the pool."""

from collections.abc import Iterator

from roost.base.text import read_text
from roost.config import Config
from roost.config.settings import schedd, submit
from roost.jobs.submit import Context
from roost.jobs.submit.extended import DISABLED, extended_commands

_VALUES = {
    "name": "string",
    "list": "string list",
    "path": "filename",
    "count": "unsigned integer",
    "integer": "signed integer",
    "boolean": "boolean true/false",
    "expression": "expression",
    DISABLED: "forbidden",
}


def capability_lines(config: Config) -> Iterator[str]:
    yield " Has Late Materialization enabled"
    if config[schedd.USE_JOBSETS]:
        yield " Has Jobsets enabled"
    if commands := extended_commands(Context(config, now=0)).values():
        yield " Has Extended submit commands:"
    for command in commands:
        yield f"\t{command.attribute} value is {_VALUES[command.kind]}"
    if place := config[submit.EXTENDED_SUBMIT_HELPFILE]:
        yield " Has Extended help:"
        yield f"\t{place}" if "://" in place else read_text(place).rstrip()
