"""condor_transfer_data: fetch the outputs of jobs that were submitted with -spool or -remote."""

import sys

from ..client.spool import fetch_outputs, only_spooled
from ..config.errors import UserError
from ..protocol.files.messages import NOT_YOURS
from ..protocol.requests import Selection
from . import selecting
from .entry import command
from .options import VERSION_FLAG, Flag, Options, Parser

PARSER = Parser(
    "condor_transfer_data [options] (CLUSTER | CLUSTER.PROC | OWNER | -constraint EXPR | -all)...\n"
    "Put the outputs of spooled jobs where their submit files said.",
    selecting.CONSTRAINT_FLAG,
    Flag("a|ll", help="All of your spooled jobs"),
    *selecting.SCHEDD_FLAGS,
    Flag("ad|dr", refused="Name the schedd with -name."),
    VERSION_FLAG,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    selection = only_spooled(_wanted(options))
    found = failed = False
    with selecting.open_pool(options) as pool:
        print("Fetching data files...", flush=True)
        for job in pool.jobs(selection):
            found = True
            try:
                fetch_outputs(pool, job)
            except UserError as error:
                if error.problem == NOT_YOURS and "all" in options:
                    continue
                failed = True
                print(f"ERROR: {error}", file=sys.stderr)
    if not found:
        print("None of these jobs is in the queue with spooled files.", file=sys.stderr)
    return int(failed)


def _wanted(options: Options) -> Selection:
    """As in HTCondor, a job is wanted if any one argument selects it."""
    if "all" in options:
        return Selection()
    named, constraints = selecting.selection_of(options.words), options.values("constraint")
    if any(constraints):
        clauses = filter(None, [selecting.named_clause(named), *constraints])
        return Selection(constraint=" || ".join(selecting.conjunction([clause]) for clause in clauses))
    if not options.words:
        raise PARSER.error("You did not specify any jobs")
    return named


main = command(run)
