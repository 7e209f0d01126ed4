"""condor_ssh_to_job: a shell or a command inside a running job, through the pool's own links."""

import os
import shlex
import sys
from typing import NoReturn

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.client.jobs.ids import check_is_selected, job_id
from roost.client.jobs.sessions import JobSession, NotRunning, open_session, open_when_running
from roost.client.pool import Pool
from roost.protocol.messages.common import JobId
from roost.protocol.messages.job_sessions import SessionProgram
from roost.protocol.messages.requests import Selection

from ..common import job_selection
from ..common.entry import command
from ..common.options import Flag, Options, Parser
from . import terminal

PARSER = Parser(
    "condor_ssh_to_job [options] CLUSTER[.PROC] [COMMAND...]\n"
    "Open a shell, or run a command, inside a running job of yours. It exits with that program's status.",
    Flag("a|uto-retry", help="Wait for a job that has not started"),
    Flag("r|emove-on-interrupt", help="Remove the job if a signal ends this command"),
    Flag("sh|ells", "LIST", "Use the first of these shells that the job has (default: $SHELL)"),
    Flag(
        "ss|h", "PROGRAM", "scp or sftp, with any options, to copy files\n'ssh -t' gives COMMAND a terminal"
    ),
    Flag("n|ame", "SCHEDD", "Ask this schedd, not the pool's own"),
    Flag("p|ool", "HOST", "The pool, which must be the one that CONDOR_CONFIG selects"),
    Flag("X", refused="Sessions carry a terminal or three streams, and forward neither X11 nor ports."),
    Flag("x"),
    Flag("k|eygen-options", "OPTIONS"),
    Flag("d|ebug"),
    options_first=True,
)
TRANSPORT_VARIABLE = "ROOST_SSH_TO_JOB"
"""Set when scp or sftp runs this command in place of ssh. It holds the options and the job's id."""
_TERMINAL_OPTIONS = {"-t": True, "-tt": True, "-T": False}
_SFTP_SERVER = (
    "PATH=$PATH:/usr/lib/openssh:/usr/libexec/openssh:/usr/lib/ssh:/usr/libexec/ssh:/usr/libexec;"
    " exec sftp-server"
)


def run(arguments: list[str]) -> int:
    if own_arguments := os.environ.get(TRANSPORT_VARIABLE):
        arguments = [*shlex.split(own_arguments), _command_for_ssh(arguments)]
    options = PARSER.parse(arguments)
    if not options.words or not (named := job_id(options.words[0])):
        raise PARSER.error("condor_ssh_to_job needs a job's id, such as 12.0.")
    job = JobId(named.cluster, max(named.proc, 0))
    client, *client_options = _client(options)
    if os.path.basename(client) != "ssh":
        _exec_file_client(client, client_options, options)
    shells = split_list(text) if (text := options.value("shells")) else None
    with_tty = _TERMINAL_OPTIONS[client_options[-1]] if client_options else None
    program = terminal.program_for(" ".join(options.words[1:]), shells, with_tty)
    with job_selection.open_pool(options) as pool:
        if wanted := options.value("pool"):
            check_is_selected(pool.config, wanted)
        terminal.raise_on_signals()
        try:
            return terminal.attach(_open(pool, job, program, options), program).status or 0
        except terminal.Interrupted as error:
            reason = "condor_ssh_to_job was interrupted"
            if "remove-on-interrupt" in options and pool.act("remove", Selection([job]), reason).changed:
                error.outcome = f"Job {job} was removed."
            raise


def _open(pool: Pool, job: JobId, program: SessionProgram, options: Options) -> JobSession:
    if "auto-retry" in options:
        return open_when_running(pool, job, program, terminal.say_waiting)
    try:
        return open_session(pool, job, program)
    except NotRunning as error:
        error.hint = "To wait until it runs, add -auto-retry."
        raise


def _client(options: Options) -> list[str]:
    """The words of -ssh. Raises UserError for what only a real ssh connection could do."""
    text = options.value("ssh") or "ssh"
    try:
        words = shlex.split(text) or ["ssh"]
    except ValueError as error:
        raise PARSER.error(f"Cannot read -ssh {text}: {error}.") from None
    name = os.path.basename(words[0])
    if name not in ("scp", "sftp") and (name != "ssh" or not set(words[1:]) <= _TERMINAL_OPTIONS.keys()):
        raise UserError(
            f"Roost does not support -ssh '{text}'.",
            expected="scp or sftp with any options, 'ssh -t' or 'ssh -T'",
        )
    return words


def _exec_file_client(client: str, client_options: list[str], options: Options) -> NoReturn:
    """Become scp or sftp, which then runs this command again as its transport."""
    job, *rest = options.words
    flags = [word for flag, values, _ in options if flag not in ("", "ssh") for word in (f"-{flag}", *values)]
    if os.path.basename(client) == "scp":
        client_options = ["-O", *client_options]  # The job's side then needs only scp, and no sftp-server.
    else:
        rest.append("condor-job")
    environment = os.environ | {TRANSPORT_VARIABLE: shlex.join([*flags, job])}
    try:
        os.execvpe(client, [client, "-S", os.path.abspath(sys.argv[0]), *client_options, *rest], environment)
    except OSError as error:
        raise UserError(
            f"Cannot run {client}: {error.strerror}.", hint="It comes with OpenSSH's client."
        ) from None


def _command_for_ssh(arguments: list[str]) -> str:
    """What scp or sftp asks to have run. Both call ssh as: OPTIONS -- HOST COMMAND."""
    line = " ".join(arguments[arguments.index("--") + 2 :])
    return _SFTP_SERVER if line == "sftp" else line


main = command(run)
