"""condor_reschedule: in HTCondor, ask for a negotiation cycle. Here every change has already started one."""

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Parser

PARSER = Parser(
    "condor_reschedule [options]\nCheck that the schedd answers. Jobs are matched without being asked for.",
    *job_selection.SCHEDD_FLAGS,
    Flag("al|l"),
    VERSION_FLAG,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    with job_selection.open_pool(options) as pool:
        schedd = job_selection.overview(pool).schedd
    print(f'Sent "Reschedule" command to {f"schedd {schedd}" if "name" in options else "local schedd"}')
    return 0


main = command(run)
