"""condor_dag_checker: list every mistake in DAG files, or their statistics, without running them."""

import json
import sys

from roost.base.errors import UserError
from roost.classads import unparse
from roost.config import load
from roost.dagman.checker import CheckedDag, Checks
from roost.jobs.dag.line import DagError

from ..common.entry import command
from ..common.options import Flag, Parser

EXIT_MISTAKES, EXIT_USAGE = 1, 2

PARSER = Parser(
    "condor_dag_checker [options] DAG_FILE...",
    Flag("allow|illegalchars", help="Allow a + in a node's name"),
    Flag("checkext|ernalfiles", help="All of the next three"),
    Flag("checkjdl", help="Check the nodes' submit descriptions"),
    Flag("checkscr|ipts", help="Check that the scripts exist"),
    Flag("checksub|dags", help="Check the sub-DAGs"),
    Flag("strict", help="Count a missing submit file or sub-DAG as a mistake"),
    Flag("use|dagdir", help="Read each DAG from the folder of its file"),
    Flag("json", help="Print the mistakes and the statistics as JSON"),
    Flag("stat|istics", help="Print the statistics"),
    Flag("join|nodes", help="Count a join node between several parents and several children (the default)"),
    Flag("nojoin|nodes", help="Do not"),
    any_case=True,
    exclusive=("json", "statistics"),
)


def run(arguments: list[str]) -> int:
    try:
        given, config = PARSER.parse(arguments), load()
        if not given.words:
            raise PARSER.error("No DAG file was given.")
    except UserError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return EXIT_USAGE
    external = "checkexternalfiles" in given
    checks = Checks(
        use_dag_dir="usedagdir" in given,
        any_names="allowillegalchars" in given,
        descriptions=external or "checkjdl" in given,
        scripts=external or "checkscripts" in given,
        subdags=external or "checksubdags" in given,
        strict="strict" in given,
    )
    reports, status = [], 0
    for path in given.words:
        checked = CheckedDag(path, checks, config)
        statistics = checked.statistics(use_joins="nojoinnodes" not in given)
        if checked.errors or "IsCyclic" in statistics:
            status = EXIT_MISTAKES
        if "json" in given:
            errors = [_as_json(checked, error) for error in checked.errors]
            reports.append(
                {"DagFile": path}
                | statistics
                | ({"NumErrors": len(errors), "Errors": errors} if errors else {})
            )
        elif "statistics" in given:
            print(f"=== {path} statistics ===")
            print(*(f"{name} = {unparse(value)}\n" for name, value in statistics.items()), sep="")
        else:
            _print_mistakes(path, checked, statistics.get("DetectedCycle"))
    if reports:
        print(json.dumps(reports, indent=2))
    return status


def _as_json(checked: CheckedDag, error: DagError) -> dict[str, object]:
    path, line = checked.place(error)
    keyword = {"WEAK": "PARENT", "NODE": "JOB"}.get(error.keyword, error.keyword).replace("-", "_")
    return {"Reason": error.reason, "SourceFile": path, "SourceLine": line} | (
        {"DagCommand": keyword} if keyword else {}
    )


def _print_mistakes(path: str, checked: CheckedDag, cycle: object) -> None:
    lines = [f"{error.where} {error.reason}" + (error.hint and f". {error.hint}") for error in checked.errors]
    if cycle:
        lines.append(f"{path} Cycle detected: {cycle}")
    if lines:
        print(f"Detected {len(lines)} issue{'s' * (len(lines) > 1)} in {path}:")
        print(*(f"\t* {line}\n" for line in lines), sep="")


main = command(run)
