"""Run a program for which `import htcondor2` gives Roost's bindings: roost exec -- snakemake ..."""

import argparse
import os
import signal

from roost.base.errors import UserError
from roost.client.admin.installation import bindings_path, scripts_folder
from roost.config.loading import CONFIG_FILE

from ._pool import pool_parser


def run(arguments: list[str]) -> int:
    parser = make_parser()
    options = parser.parse_args(arguments)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        parser.error("give a command, as in: roost exec -- python workflow.py")
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which exec would pass on.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, _environment(options.dir))
    except FileNotFoundError:
        raise UserError(f"{command[0]}: command not found.") from None


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser(
        "exec",
        "Run a program, with any Python, so that htcondor2, classad2, htcondor and classad are Roost's "
        "modules, which talk to the selected pool. Its child processes inherit that.",
    )
    parser.usage = "%(prog)s [--dir DIR] -- COMMAND..."
    parser.add_argument("command", nargs=argparse.REMAINDER, help="the program and its arguments")
    return parser


def _environment(pool_dir: str | None) -> dict[str, str]:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, [*bindings_path(), os.environ.get("PYTHONPATH")])),
        # Last, or Roost's `python` would take the place of the program's own.
        "PATH": os.pathsep.join(dict.fromkeys([*os.get_exec_path(), scripts_folder()])),
    }
    if pool_dir is not None:
        environment["CONDOR_CONFIG"] = os.path.join(os.path.abspath(pool_dir), CONFIG_FILE)
    return environment
