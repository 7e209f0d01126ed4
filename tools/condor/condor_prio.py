"""condor_prio: change the order in which one user's jobs run."""

import sys

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Parser, integer

PARSER = Parser(
    "condor_prio (-p PRIORITY | +N | -N) (CLUSTER | CLUSTER.PROC | OWNER | -all)...\n"
    "Set, raise or lower the priority of jobs. Of one user's jobs, those with a higher one run first.",
    Flag("p", "PRIORITY", "Set the priority to this whole number"),
    Flag("a|ll", help="Every job that you may change"),
    *job_selection.SCHEDD_FLAGS,
    VERSION_FLAG,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    steps = [word for word in options.words if word.startswith(("+", "-"))]
    named = [word for word in options.words if word not in steps]
    priority = options.integer("p")
    if len(steps) + (priority is not None) != 1:
        raise PARSER.error("Give one of -p PRIORITY, +N and -N.")
    if not named and "all" not in options:
        raise PARSER.error("You did not specify any jobs")
    selection = job_selection.selection_of([] if "all" in options else named)
    with job_selection.open_pool(options) as pool:
        if steps:
            acted = pool.edit(selection, {}, add_priority=integer(steps[0], "A change of priority"))
        else:
            acted = pool.edit(selection, {"JobPrio": priority})
    for job, obstacle in acted.unchanged:
        print(f"Couldn't set priority for {job}: {obstacle.replace('_', ' ')}.", file=sys.stderr)
    # As in HTCondor, a job that has left the queue is no failure.
    return int(any(obstacle == "denied" for _, obstacle in acted.unchanged))


main = command(run)
