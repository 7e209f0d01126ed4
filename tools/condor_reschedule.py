"""condor_reschedule: in HTCondor, ask for a negotiation cycle. Here every change has already started one."""

from . import selecting
from .entry import command
from .options import VERSION_FLAG, Flag, Parser

PARSER = Parser(
    "condor_reschedule [options]\nCheck that the schedd answers. Jobs are matched without being asked for.",
    *selecting.SCHEDD_FLAGS,
    Flag("al|l"),
    VERSION_FLAG,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    with selecting.open_pool(options) as pool:
        schedd = selecting.overview(pool).schedd
    print(f'Sent "Reschedule" command to {f"schedd {schedd}" if "name" in options else "local schedd"}')
    return 0


main = command(run)
