"""Borrow nodes from Slurm, HTCondor or SSH while jobs wait."""

import argparse
import json
import re

from msgspec.structs import asdict

from roost.base.errors import UserError
from roost.base.wording import counted
from roost.client.admin.personal_pool import PersonalPool
from roost.client.api.blocking import Client
from roost.matching.explain.findings import escape_controls
from roost.matching.explain.wording import span
from roost.protocol.messages.grow import SourceState

from ._pool import pool_parser, print_table

_OWN_OPTIONS = ("what", "names", "dir", "json")
_SETTING_OF_AN_OPTION = re.compile(r"^roost grow:\d+: GROW_[a-z0-9]+_([A-Z_]+)(?: =)?")
_OPTION_OF = {"HOSTS": "--host", "ENVIRONMENT": "--env", "OPTIONS": "What follows --"}


def run(arguments: list[str]) -> int:
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    parser, engine_options = make_parser(), arguments[cut + 1 :]
    options = parser.parse_intermixed_args(arguments[:cut])
    given = {
        key: value for key, value in vars(options).items() if key not in _OWN_OPTIONS and value is not None
    }
    if options.what in ("list", "stop") and (given or engine_options):
        parser.error("those options need an engine, as in: roost grow slurm --max-nodes 8")
    if options.what == "list" and options.names:
        parser.error(f"list takes no {options.names[0]}")
    pool = Client(PersonalPool(options.dir).dir)
    if options.what == "list":
        _print_list(pool.sources(), options.json)
    elif options.what == "stop":
        names = pool.stop_growing(*options.names)
        print(f"Stopped borrowing from {', '.join(names)}." if names else "The pool borrows no nodes.")
    else:
        given["hosts"] = [*options.names, *(options.hosts or ())]
        given["env"] = dict(map(_variable, options.env or ()))
        try:
            print(_summary(pool.grow(options.what, engine_options, **given)))
        except UserError as error:
            error.problem = _SETTING_OF_AN_OPTION.sub(_as_option, error.problem)
            raise
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser(
        "grow",
        "Borrow nodes while jobs wait, and give them back when they are idle. "
        "Arguments after -- go to the engine's submit command.",
    )
    add = parser.add_argument
    add(
        "what",
        nargs="?",
        default="list",
        metavar="ENGINE",
        help="slurm, htcondor, ssh or one of your own; or list (the default); or stop",
    )
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="for ssh: the machines; with stop: the sources (default: all)",
    )
    add("--max-nodes", type=int, metavar="N", help="the most allocations at once (default: 4, or one a host)")
    add("--cpus", type=int, metavar="N", help="the cores of each (default: 1)")
    add("--memory", metavar="SIZE", help="the memory of each, such as 16GB (default: 2GB a core)")
    add("--gpus", type=int, metavar="N", help="the GPUs of each (default: 0)")
    add("--walltime", metavar="SPAN", help="how long each lasts, such as 4h (default: 1h; ssh: a year)")
    add("--idle", metavar="SPAN", help="how long a node stays with no job (default: 5m)")
    add("--host", dest="hosts", action="append", metavar="HOST", help="for ssh: a machine; may be repeated")
    add("--name", help="the source's name, to have several of one engine (default: the engine's)")
    add("--env", action="append", metavar="NAME=VALUE", help="a variable for the engine's commands")
    add("--python", metavar="PATH", help="the nodes' Python, which has Roost (default: this one's path)")
    add(
        "--shared-files",
        action=argparse.BooleanOptionalAction,
        help="whether the nodes see this machine's files (default: only with slurm)",
    )
    add("--node-config", metavar="FILE", help="settings for the nodes, such as START")
    add("--json", action="store_true", help="with list: print a list with an object for each source")
    return parser


def _as_option(setting: re.Match[str]) -> str:
    """The options are checked as settings, which the user did not write."""
    return _OPTION_OF.get(setting[1]) or "--" + setting[1].lower().replace("_", "-")


def _variable(word: str) -> tuple[str, str]:
    name, equals, value = word.partition("=")
    if not equals:
        raise UserError(f"--env {word} sets no variable.", expected="NAME=VALUE")
    return name, value


def _print_list(sources: list[SourceState], as_json: bool) -> None:
    if as_json:
        records = [asdict(each) | {"allocations": list(map(asdict, each.allocations))} for each in sources]
        print(json.dumps(records, indent=2))
        return
    for source in sources:
        print(_summary(source))
        if source.problem:
            retry = f" (asks again in {source.retry_in_s:.0f} s)" if source.retry_in_s >= 1 else ""
            print(f"  Last failure{retry}: {escape_controls(source.problem)}")
    rows = [
        (each.name, source.name, each.state, each.host or each.id or "-", escape_controls(each.status))
        for source in sources
        for each in source.allocations
    ]
    if rows:
        print()
        print_table(("NODE", "SOURCE", "STATE", "ID OR HOST", "THE ENGINE SAYS"), *rows)
    elif not sources:
        print("The pool borrows no nodes. To start, run `roost grow slurm`, for example.")


def _summary(source: SourceState) -> str:
    if not source.max_nodes:
        return f"{source.name}: stopped."
    gpus = f", {counted(source.gpus, 'GPU')}" if source.gpus else ""
    return (
        f"{source.name}: up to {counted(source.max_nodes, 'node')} while jobs wait, each with "
        f"{counted(source.cpus, 'core')}{gpus} and {source.memory_mib:,} MB for {span(source.walltime_s)}."
    )
