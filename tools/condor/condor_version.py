"""condor_version: the HTCondor release whose behaviour Roost follows, in the form that clients parse."""

import os

from roost.base.version import VERSION_STRING, platform_string

from ..common.entry import command
from ..common.options import Flag, Parser

PARSER = Parser(
    "condor_version [options]\nShow the HTCondor version that Roost follows. Its own: roost --version",
    Flag("a|rch", help="Show only the machine's architecture"),
    Flag("o|psys", help="Show only the operating system"),
    Flag("s|yscall"),
)


def banner() -> str:
    return f"{VERSION_STRING}\n{platform_string()}"


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    system = os.uname()
    facts = {"arch": system.machine.upper(), "opsys": system.sysname.upper()}
    print("\n".join(fact for name, fact in facts.items() if name in options) or banner())
    return 0


main = command(run)
