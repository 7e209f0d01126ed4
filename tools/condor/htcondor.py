"""htcondor: HTCondor's own command, from its Python package, run on Roost's bindings."""

import sys
from importlib import import_module
from importlib.util import find_spec

from roost.base.errors import UserError
from roost.client.admin.installation import bindings_path
from roost.config import load

from ..common.entry import command

_USAGE = """\
Usage: htcondor NOUN VERB [options]
HTCondor's own command, which needs Roost's `htcondor` extra. `htcondor --help` lists the nouns."""


def run(arguments: list[str]) -> int:
    if arguments == ["-help"]:
        print(_USAGE)
        return 0
    if find_spec("htcondor_cli") is None:
        raise UserError(
            "The htcondor command comes from HTCondor's Python package, which is not installed.",
            hint=f"To add it: {sys.executable} -m pip install 'htcondor>=25.14'",
        )
    load(subsystem="TOOL")  # The package reads settings as it is imported, and would fail with a traceback.
    sys.path[:0] = bindings_path()
    return int(import_module("htcondor_cli.cli").main())


main = command(run)
