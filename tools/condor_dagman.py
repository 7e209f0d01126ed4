"""condor_dagman: run a DAG. The schedd starts it, with the arguments that condor_submit_dag wrote."""

from ..config import load
from ..dagman.shell import run_dag
from ..jobs.dag.options import from_arguments
from .entry import command
from .options import VERSION_FLAG, Parser

PARSER = Parser(
    "condor_dagman [options] -Dag FILE...\n"
    "Runs a DAG in the foreground. It also takes condor_submit_dag's options, spelled in full.",
    VERSION_FLAG,
    any_case=True,
)


def run(arguments: list[str]) -> int:
    if len(arguments) == 1 and arguments[0].startswith("-"):
        PARSER.parse(arguments)
    return run_dag(*from_arguments(arguments), load(subsystem="DAGMAN"))


main = command(run)
