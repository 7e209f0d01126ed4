"""Check this machine and its pool, and say how to mend what is wrong."""

import argparse
import json
import textwrap

from roost.client.admin.doctor import Check, examine
from roost.client.admin.personal_pool import PersonalPool
from roost.matching.explain.findings import escape_controls

from ._pool import pool_parser

_LABEL_WIDTH = 9


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    checks = []
    for check in examine(PersonalPool(options.dir)):
        checks.append(check)
        if not options.json:
            print(_text(check), flush=True)
    if options.json:
        print(json.dumps(list(map(_fields, checks)), indent=2))
    return int(any(check.problems for check in checks))


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("doctor", "Check this machine and its pool. Exits with 1 if anything is wrong.")
    parser.add_argument("--json", action="store_true", help="print objects with check, status and problems")
    return parser


def _status(check: Check) -> str:
    return "PROBLEM" if check.problems else "skipped" if check.skipped else "ok"


def _text(check: Check) -> str:
    heading = f"{_status(check):<{_LABEL_WIDTH}}{check.name}{check.skipped and ': '}{check.skipped}"
    lines = [escape_controls(line) for problem in check.problems for line in str(problem).splitlines()]
    return "\n".join([heading, *(textwrap.indent(line, " " * _LABEL_WIDTH) for line in lines)])


def _fields(check: Check) -> dict[str, object]:
    problems = [{"text": problem.problem, "fix": problem.hint} for problem in check.problems]
    return {"check": check.name, "status": _status(check).lower(), "problems": problems}
