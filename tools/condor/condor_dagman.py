"""condor_dagman: run a DAG. The schedd starts it, with the arguments that condor_submit_dag wrote."""

from roost.config import load
from roost.dagman.shell.main import run_dag
from roost.jobs.dag.options import from_arguments

from ..common.entry import command
from ..common.options import VERSION_FLAG, Parser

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
