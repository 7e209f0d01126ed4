"""The DAG-wide commands: CONFIG, SET_JOB_ATTR, ENV, DOT, NODE_STATUS_FILE and JOBSTATE_LOG.

As in HTCondor they do nothing in a splice. If a status file's command is repeated, the first one counts, and
-UseDagDir does not move the file.
"""

import os
from collections.abc import Callable

from roost.base.text import split_list

from ..arguments import split_new_environment, split_old_environment, unwrap
from .graph import Dag, DotFile, StatusFile
from .line import DagLine

DEFAULT_STATUS_INTERVAL_S = 60


def parse_environment(text: str) -> dict[str, str]:
    """Reads "A=1 B=2" in double quotes, A=1;B=2, or |A=1|B=2. Raises ValueError."""
    if text.startswith('"'):
        return split_new_environment(unwrap(text))
    is_delimited = text[:1] not in "_" and not text[0].isalnum()
    return split_old_environment(text, text[0] if is_delimited else ";")


def _config(dag: Dag, line: DagLine, folder: str) -> None:
    path = os.path.abspath(os.path.join(folder, line.path("the file")))
    if dag.config_file not in ("", path):
        raise line.error(
            f"a DAG has one configuration file, and {dag.config_file} is named already.",
            reason="DAG configuration file is already defined",
        )
    dag.config_file, dag.config_where = path, line.where


def _set_job_attr(dag: Dag, line: DagLine, _: str) -> None:
    name, _, value = map(str.strip, line.rest.partition("="))
    if not (name.isidentifier() and value):
        raise line.malformed("this sets no attribute.")
    dag.job_attributes[name], line.rest = value, ""


def _env(dag: Dag, line: DagLine, _: str) -> None:
    verb = line.choice("GET", "SET")
    if not line.rest:
        raise line.malformed("the variables are missing.")
    if verb == "GET":
        dag.inherited_variables += split_list(line.rest)
    else:
        try:
            dag.environment |= parse_environment(line.rest)
        except ValueError as error:
            raise line.malformed(str(error)) from None
    line.rest = ""


def _dot(dag: Dag, line: DagLine, _: str) -> None:
    dot = DotFile(line.path("the file"), update=False, overwrite=True, header="")
    while option := line.option("UPDATE", "DONT-UPDATE", "OVERWRITE", "DONT-OVERWRITE", "INCLUDE"):
        if option == "INCLUDE":
            dot = dot._replace(header=line.path("the file to include"))
        elif option.endswith("UPDATE"):
            dot = dot._replace(update=option == "UPDATE")
        else:
            dot = dot._replace(overwrite=option == "OVERWRITE")
    dag.dot_file = dag.dot_file or dot


def _node_status_file(dag: Dag, line: DagLine, _: str) -> None:
    path = line.path("the file")
    interval_s = line.number("the time", 0) if line.rest[:1].isdecimal() else DEFAULT_STATUS_INTERVAL_S
    status_file = StatusFile(path, interval_s, always=bool(line.option("ALWAYS-UPDATE")))
    dag.status_file = dag.status_file or status_file


def _jobstate_log(dag: Dag, line: DagLine, _: str) -> None:
    path = line.path("the file")
    dag.jobstate_log = dag.jobstate_log or path


DAG_COMMANDS: dict[str, Callable[[Dag, DagLine, str], None]] = {
    "CONFIG": _config,
    "SET_JOB_ATTR": _set_job_attr,
    "ENV": _env,
    "DOT": _dot,
    "NODE_STATUS_FILE": _node_status_file,
    "JOBSTATE_LOG": _jobstate_log,
}
