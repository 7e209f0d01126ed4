"""condor_transfer_data: fetch the outputs of jobs that were submitted with -spool or -remote."""

import sys

from roost.base.errors import UserError
from roost.client.jobs.spool import fetch_outputs, only_spooled
from roost.protocol.messages.blobs import NOT_YOURS
from roost.protocol.messages.requests import Selection

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser

PARSER = Parser(
    "condor_transfer_data [options] (CLUSTER | CLUSTER.PROC | OWNER | -constraint EXPR | -all)...\n"
    "Put the outputs of spooled jobs where their submit files said.",
    job_selection.CONSTRAINT_FLAG,
    Flag("a|ll", help="All of your spooled jobs"),
    *job_selection.SCHEDD_FLAGS,
    Flag("ad|dr", refused="Name the schedd with -name."),
    VERSION_FLAG,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    selection = only_spooled(_wanted(options))
    found = failed = False
    with job_selection.open_pool(options) as pool:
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
    named, constraints = job_selection.selection_of(options.words), options.values("constraint")
    if any(constraints):
        clauses = filter(None, [job_selection.named_clause(named), *constraints])
        return Selection(constraint=" || ".join(job_selection.conjunction([clause]) for clause in clauses))
    if not options.words:
        raise PARSER.error("You did not specify any jobs")
    return named


main = command(run)
