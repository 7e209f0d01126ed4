"""Start a pool, and return once every node can take jobs."""

import gc
import os

from ...client.personal import AlreadyRunning, PersonalPool
from ...daemons.master.control import Report
from ._pool import export_line, is_selected, pool_parser, warn

NODES_NAMED = 8


def run(arguments: list[str]) -> int:
    parser = pool_parser(
        "up", "Start a pool. A pool that ran before resumes its queue and its configuration."
    )
    parser.add_argument("--config", metavar="FOLDER", help="a folder with pool.conf, nodes/HOST.conf or both")
    parser.add_argument(
        "--foreground", action="store_true", help="stay as the pool's master, until Ctrl-C or SIGTERM"
    )
    options = parser.parse_args(arguments)
    pool = PersonalPool(options.dir)
    selected = is_selected(pool)

    def announce(report: Report) -> None:
        warn(_layout_warnings(options.config) + report.warnings)
        print(f"The pool is up in {pool.dir}{_describe_nodes(report)}.", flush=selected)
        if not selected:
            print(f"To use it: {export_line(pool)}", flush=True)

    gc.disable()  # Nearly all that is made from here on is imported code, which stays.
    try:
        if options.foreground:
            options.config = options.config and os.path.abspath(options.config)
            pool.serve(options.config, announce)
        else:
            announce(pool.start(options.config, fork=True))
    except AlreadyRunning as error:
        if options.foreground or not error.same_config:
            raise
        print(error)
    return 0


def _describe_nodes(report: Report) -> str:
    hosts = [daemon.host for daemon in report.daemons if daemon.name == "startd"]
    if not hosts:
        return ""
    names = f": {', '.join(hosts)}" if len(hosts) <= NODES_NAMED else ""
    return f", with {len(hosts)} node{'s' * (len(hosts) > 1)}{names}"


def _layout_warnings(folder: str | None) -> list[str]:
    """Files that look like configuration, in a folder where nothing is read."""
    names = sorted(os.listdir(folder)) if folder else []
    if "pool.conf" in names or "nodes" in names:
        return []
    strays = [name for name in names if ".conf" in name.lower() or name == "condor_config"]
    return [f"{folder}/{name} is not read: only pool.conf and nodes/HOST.conf are." for name in strays]
