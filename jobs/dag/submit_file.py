"""Writing the .condor.sub file, whose job runs condor_dagman in the scheduler universe.

Everything is checked before any file is touched, so an error leaves an earlier run's files as they were.
"""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import read_text, split_list
from roost.config import Config
from roost.config.settings import dagman as settings
from roost.config.settings import section

from ..arguments import join_new, join_new_environment, split_new, unwrap, wrap
from .dag_commands import parse_environment
from .files import RunFiles, check_names
from .graph import Dag
from .options import THROTTLES, DagOptions, from_arguments, to_arguments
from .parser import parse_dag, read_dag
from .rescue import apply_rescue

DEBUG_LOG_VARIABLE = "_CONDOR_DAGMAN_LOG"

# Not CONDOR_CONFIG: the schedd gives its own, which is right whichever pool the submitter had selected.
_DEFAULT_GETENV = (
    "_CONDOR_* PATH PYTHONPATH PERL* PEGASUS_* TZ HOME USER LANG LC_ALL BEARER_TOKEN* XDG_RUNTIME_DIR"
)


class DagSubmitFile(NamedTuple):
    """A .condor.sub file that has been written. `rescue_number` is 0 unless the run resumes from a rescue
    DAG.
    """

    path: str
    text: str
    warnings: list[str]
    files: RunFiles
    rescue_number: int
    paths: Sequence[str]
    options: DagOptions


def prepare(
    paths: Sequence[str], options: DagOptions, config: Config, folder: str = "", lenient: bool = False
) -> DagSubmitFile:
    """Check a DAG that is to run from `folder`, and write its description. Raises UserError.

    With `lenient`, a mistake in the DAG's lines is only a warning, and is left for DAGMan to fail on.
    """
    dag, prepared = _prepare_one(paths, options, config, folder, lenient)
    pending, seen = [dag] if options.do_recurse else [], {os.path.realpath(prepared.path)}
    while pending:
        for node in (node for node in pending.pop().nodes.values() if node.is_subdag and not node.noop):
            path = os.path.realpath(RunFiles([node.source], options, node.folder).description)
            if path not in seen:
                seen.add(path)
                pending.append(_prepare_one([node.source], options.for_subdag(), config, node.folder)[0])
    return prepared


def _read(paths: Sequence[str], options: DagOptions, folder: str, lenient: bool) -> Dag:
    try:
        return read_dag(paths, options.use_dag_dir, folder)
    except UserError as error:
        if not (lenient and all(os.path.isfile(os.path.join(folder, path)) for path in paths)):
            raise
        dag = parse_dag(paths, options.use_dag_dir, folder, on_error=lambda _: None)
        dag.warnings.append(f"DAGMan will fail unless this is mended first: {error}")
        return dag


def _prepare_one(
    paths: Sequence[str], options: DagOptions, config: Config, folder: str, lenient: bool = False
) -> tuple[Dag, DagSubmitFile]:
    dag, files = _read(paths, options, folder, lenient), RunFiles(paths, options, folder)
    own_config = files.dag_config(dag, config)
    check_names(dag, own_config)
    if own_config is not config:
        from roost.config.checks.ignored_settings import warnings

        for setting in section("dagman").values():
            own_config[setting]  # A bad value is refused now, rather than when DAGMan starts.
        pool_warnings = warnings(config)
        dag.warnings += (warning for warning in warnings(own_config) if warning not in pool_warnings)
    start, number = files.starting_point(own_config) if options.names_start or not options.force else ("", 0)
    if start:
        apply_rescue(dag, start)
    if os.path.exists(files.lock):
        os.close(files.take_lock())
    if not (options.force or start or options.update_submit or options.do_recovery):
        _refuse_earlier_run(files)
    if not os.path.isdir(os.path.dirname(files.debug_log) or os.curdir):
        raise UserError(f"-outfile_dir {options.outfile_dir} is not a folder.")
    if options.update_submit and not options.force:
        options = _with_earlier_throttles(options, files.description)
    text = "".join(f"{line}\n" for line in _description(paths, options, dag, own_config, folder))
    _remove_stale_files(files, options, number)
    with open(files.description, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
    return dag, DagSubmitFile(files.description, text, dag.warnings, files, number, paths, options)


def _refuse_earlier_run(files: RunFiles) -> None:
    if found := list(
        filter(os.path.exists, (files.description, files.output, files.error, files.dagman_log))
    ):
        raise UserError(
            "\nERROR: ".join(f'"{path}" already exists.' for path in found),
            hint="An earlier run left its files. Start afresh with -force, or keep them with -update_submit.",
        )


def _remove_stale_files(files: RunFiles, options: DagOptions, rescue_number: int) -> None:
    stale = [files.halt]
    if options.force:
        stale += [files.output, files.error, files.dagman_log, files.metrics]
    if (options.force or options.names_start) and not options.do_recovery:
        stale += [files.nodes_log, files.journal, files.lock]
    for path in stale:
        with suppress(FileNotFoundError):
            os.unlink(path)
    if options.force or options.names_start or rescue_number:
        files.retire_rescues(after=rescue_number)


def _with_earlier_throttles(options: DagOptions, path: str) -> DagOptions:
    if not os.path.exists(path) or not (line := re.search(r'(?mi)^arguments\s*=\s*(".*)', read_text(path))):
        return options
    try:
        _, earlier = from_arguments(split_new(unwrap(line[1])))
    except ValueError as error:
        raise UserError(f"{path} has arguments that cannot be read: {error}", hint="Use -force.") from None
    return options._replace(
        **{name: getattr(earlier, name) for name in THROTTLES if getattr(options, name) is None}
    )


def _description(
    paths: Sequence[str], options: DagOptions, dag: Dag, config: Config, folder: str
) -> Iterator[str]:
    files = RunFiles(paths, options)
    default_name = f"{_escape_macros(os.path.basename(paths[0]))}+$(Cluster)"
    commands = {
        "universe": "scheduler",
        "executable": _escape_macros(options.dagman or _installed_dagman()),
        "arguments": _escape_macros(wrap(join_new(to_arguments(paths, options)))),
        "getenv": _escape_macros(_getenv(options, dag, config)),
        "environment": _escape_macros(_environment(options, dag, files)),
        "output": _escape_macros(files.output),
        "error": _escape_macros(files.error),
        "log": _escape_macros(files.dagman_log),
        "notification": _escape_macros(options.notification),
        "priority": options.priority,
        "batch_name": _escape_macros(options.batch_name) or default_name,
        "batch_id": _escape_macros(options.batch_id) or "$(Cluster).0",
        "accounting_group": _escape_macros(options.acct_group),
        "accounting_group_user": _escape_macros(options.acct_group_user),
        "remove_kill_sig": "SIGUSR1",
        "on_exit_remove": config[settings.DAGMAN_ON_EXIT_REMOVE],
        "My.OtherJobRemoveRequirements": '"DAGManJobId =?= $(Cluster)"',
        "My.DAG_NodesTotal": str(dag.size),
    }
    yield f"# Written by condor_submit_dag for {_escape_macros(' '.join(paths))}"
    yield from (f"{name} = {value}" for name, value in commands.items() if value)
    yield from (f"My.{name} = {value}" for name, value in dag.job_attributes.items())
    inserted = options.insert_sub_file or config[settings.DAGMAN_INSERT_SUB_FILE]
    for line in (
        *(read_text(os.path.join(folder, inserted)).splitlines() if inserted else ()),
        *options.append,
    ):
        if line.lower().split()[:1] == ["queue"]:
            raise UserError(f"A DAG's own job is queued once, so this line cannot be added to it: {line}")
        yield line
    yield "queue"


def _getenv(options: DagOptions, dag: Dag, config: Config) -> str:
    configured = config[settings.DAGMAN_MANAGER_JOB_APPEND_GETENV]
    if options.import_env or "true" in map(str.lower, configured):
        return "*, !CONDOR_CONFIG"
    return ", ".join(
        split_list(" ".join([_DEFAULT_GETENV, *configured, *options.include_env, *dag.inherited_variables]))
    )


def _environment(options: DagOptions, dag: Dag, files: RunFiles) -> str:
    # Always set, or a sub-DAG would inherit the log of its parent.
    variables = {DEBUG_LOG_VARIABLE: files.debug_log} | dag.environment
    for text in options.insert_env:
        try:
            variables |= parse_environment(text)
        except ValueError as error:
            raise UserError(f"-insert_env {text}: {error}", expected="NAME=VALUE;NAME=VALUE") from None
    return wrap(join_new_environment(variables))


def _escape_macros(text: str) -> str:
    """Escape text so that a submit file expands no macro in it, and joins no line to it."""
    if "\n" in text or "\r" in text:
        raise UserError(f"A DAG's file names and options cannot have a line break, as {text!r} does.")
    return text.replace("$", "$(DOLLAR)") + ("$(NO_VALUE)" if text.endswith("\\") else "")


def _installed_dagman() -> str:
    """The path of Roost's condor_dagman, which need not be the first one on PATH."""
    for folder in (
        *map(os.path.dirname, (sys.executable, os.path.realpath(sys.argv[0]))),
        *os.get_exec_path(),
    ):
        if os.path.isfile(path := os.path.join(folder, "condor_dagman")):
            return os.path.abspath(path)
    raise UserError("condor_dagman is not installed beside this program.", hint="Name it with -dagman.")
