"""The DAG commands that configure a node or ALL_NODES: VARS, SCRIPT, RETRY, PRIORITY and the like.

Each parser reads its line once, and returns the node name and a function that changes a node.
"""

import os
import re
from collections.abc import Callable
from typing import cast

from .graph import Abort, DagNode, Script, Stage, Tolerance, Variable
from .line import DagLine, quoted

MAX_EXIT_CODE = 255

Change = Callable[[DagNode], None]

_VARIABLE = re.compile(r'(\+?[\w.]+)\s*=\s*"((?:[^"\\]|\\.)*+)"\s*', re.ASCII)
_ESCAPE = re.compile(r'\\(["\\])')


def _setting(**values: object) -> Change:
    return lambda node: vars(node).update(values)


def _vars(line: DagLine) -> tuple[str, Change]:
    name = line.word("the node")
    append = {"APPEND": True, "PREPEND": False}.get(line.option("APPEND", "PREPEND"))
    variables, position = {}, 0
    while match := _VARIABLE.match(line.rest, position):
        macro, value = match.groups()
        if macro.lower().startswith("queue"):
            raise line.error(f"a variable's name cannot begin with queue, as {macro} does.")
        macro = "My." + macro[1:] if macro[0] == "+" else macro
        value = _ESCAPE.sub(r"\1", value) if "\\" in value else value
        variables[macro.lower()] = Variable(macro, value, append)
        position = match.end()
    line.rest = line.rest[position:]
    if line.rest or not variables:
        raise line.malformed(f'{quoted(line.rest)} is not NAME="VALUE", with its value in double quotes.')
    return name, lambda node: node.variables.update(variables)


def _script(line: DagLine) -> tuple[str, Change]:
    script = Script([], where=line.where)
    if line.option("DEFER"):
        script = script._replace(defer_status=line.number("the status"), defer_s=line.number("the time", 0))
    if line.option("DEBUG"):
        script = script._replace(
            debug_file=line.path("the file"), debug_streams=line.choice("STDOUT", "STDERR", "ALL")
        )
    stage = cast(Stage, line.choice("PRE", "POST", "HOLD"))
    name = line.word("the node")
    script.words.extend([line.word("the program"), *line.words()])
    return name, lambda node: node.scripts.update({stage: script})


def _retry(line: DagLine) -> tuple[str, Change]:
    name, retries = line.word("the node"), line.number("the number of retries", 0)
    if line.option("UNLESS-EXIT"):
        return name, _setting(retries=retries, unless_exit=line.number("the status"))
    return name, _setting(retries=retries)


def _abort(line: DagLine) -> tuple[str, Change]:
    name, status = line.word("the node"), line.number("the status")
    if line.option("RETURN"):
        return name, _setting(abort=Abort(status, line.number("the exit code", 0, MAX_EXIT_CODE)))
    return name, _setting(abort=Abort(status, status if 0 <= status <= MAX_EXIT_CODE else 1))


def _tolerance(line: DagLine) -> tuple[str, Change]:
    name, is_percentage = line.word("the node"), "%" in line.rest
    failures = line.number("the percentage", 0, 100, "%") if is_percentage else line.number("the number", 0)
    fail_fast = {"FAIL-FAST": True, "WAIT": False}.get(line.option("FAIL-FAST", "WAIT"))
    return name, _setting(tolerance=Tolerance(failures, is_percentage, fail_fast))


def _save_point(line: DagLine) -> tuple[str, Change]:
    name = line.word("the node")
    given = line.path("the file") if line.rest else ""

    def change(node: DagNode) -> None:
        node.save_file = given or f"{node.name}-{os.path.basename(line.where.path)}.save"

    return name, change


NODE_COMMANDS: dict[str, Callable[[DagLine], tuple[str, Change]]] = {
    "VARS": _vars,
    "SCRIPT": _script,
    "RETRY": _retry,
    "ABORT-DAG-ON": _abort,
    "TOLERANCE": _tolerance,
    "SAVE_POINT_FILE": _save_point,
    "PRE_SKIP": lambda line: (
        line.word("the node"),
        _setting(pre_skip=line.number("the status", 1, MAX_EXIT_CODE)),
    ),
    "PRIORITY": lambda line: (line.word("the node"), _setting(priority=line.number("the priority"))),
    "DONE": lambda line: (line.word("the node"), _setting(done=True)),
}
ORDINARY_ONLY = frozenset({"PARENT", "WEAK", "RETRY", "ABORT-DAG-ON", "PRIORITY", "CATEGORY", "DONE"})
"""The commands that cannot name a FINAL, SERVICE or PROVISIONER node."""
