"""Reading and writing rescue DAGs and save points, which list the nodes that need not run again."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.config.macros import Lines

from .graph import Dag, NodeType
from .line import DagLine
from .node_commands import NODE_COMMANDS


class RescueState(NamedTuple):
    """The content of a rescue DAG."""

    total: int
    done: list[str]
    failed: list[str]
    retries: dict[str, tuple[int, int | None]]
    """For each unfinished node, its retries in the next run and its UNLESS-EXIT value."""


def format_rescue(snapshot: RescueState, paths: Sequence[str], now: float) -> str:
    lines = [
        "# Rescue DAG file, created after running",
        f"#   the {' '.join(paths)} DAG file",
        time.strftime("# Created %m/%d/%Y %H:%M:%S UTC", time.gmtime(now)),
        "# Rescue DAG version: 2.0.1 (partial)",
        "#",
        f"# Total number of Nodes: {snapshot.total}",
        f"# Nodes premarked DONE: {len(snapshot.done)}",
        f"# Nodes that failed: {len(snapshot.failed)}",
        f"#   {','.join([*snapshot.failed, '<ENDLIST>'])}",
        "",
        *(f"DONE {name}" for name in snapshot.done),
    ]
    for name, (retries, unless_exit) in snapshot.retries.items():
        lines.append(
            f"RETRY {name} {retries}" + ("" if unless_exit is None else f" UNLESS-EXIT {unless_exit}")
        )
    return "\n".join(lines) + "\n"


def apply_rescue(dag: Dag, path: str) -> None:
    """Mark the file's nodes as done. A node that has since left the DAG is only warned of."""
    try:
        lines = Lines(read_text(path), path)
    except OSError as error:
        raise UserError(f"Cannot resume from {path}: {error.strerror}.") from None
    for text in lines:
        line = DagLine(text, lines.where)
        if line.keyword not in ("DONE", "RETRY"):
            raise line.error("a rescue file has only DONE and RETRY lines.")
        name, change = NODE_COMMANDS[line.keyword](line)
        line.end()
        if (node := dag.nodes.get(name)) and node.node_type is NodeType.ORDINARY:
            change(node)
        else:
            dag.warnings.append(f"{line.where}: the DAG no longer has the node {name}.")
