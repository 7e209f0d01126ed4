"""Start a pool, and return once every node can take jobs."""

import argparse
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from roost.client.admin.personal_pool import AlreadyRunning, PersonalPool
from roost.config.node_files import machines_dir
from roost.daemons.master.control import MasterStatus, NotPoolOwner, NotRunning

from ...common.entry import warn
from ._pool import check_certificates, export_line, is_selected, pool_parser
from ._sites import add_like_option, mention_likeness

NODES_NAMED = 8


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    pool = PersonalPool(options.dir)
    selected = is_selected(pool)

    def announce(report: MasterStatus) -> None:
        warn(_layout_warnings(options.config) + report.warnings)
        mention_likeness(options.like)
        print(f"The pool is up in {pool.dir}{_describe_nodes(report)}.", flush=selected)
        if not selected:
            print(f"To use it: {export_line(pool)}", flush=True)

    gc.disable()  # Nearly all that is made from here on is imported code, which stays.
    try:
        with _machines(
            pool, options.machines, replace=bool(options.machines or options.config or options.like)
        ):
            if options.foreground:
                options.config = options.config and os.path.abspath(options.config)
                pool.serve(options.config, announce, options.like)
            else:
                announce(pool.start(options.config, like=options.like, fork=True))
    except AlreadyRunning as error:
        if options.foreground or not error.same_config:
            raise
        with suppress(NotRunning, NotPoolOwner):
            pool.daemons()  # Raises ProtocolMismatch if Roost was upgraded under the running pool.
        print(error)
    if not options.foreground:
        check_certificates(pool)
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser(
        "up", "Start a pool. A pool that ran before resumes its queue and its configuration."
    )
    parser.add_argument("--config", metavar="FOLDER", help="a folder with pool.conf, nodes/HOST.conf or both")
    add_like_option(parser)
    parser.add_argument("--machines", metavar="DUMP", help="nodes like those in a `condor_status -long`")
    parser.add_argument(
        "--foreground", action="store_true", help="stay as the pool's master, until Ctrl-C or SIGTERM"
    )
    return parser


@contextmanager
def _machines(pool: PersonalPool, dump: str | None, replace: bool) -> Iterator[None]:
    """Replace an earlier dump's nodes with this one's, or none. They are restored if the start fails."""
    folder = machines_dir(pool.dir)
    if not replace or not (dump or os.path.exists(folder)):
        yield
        return
    if pool.processes():
        raise AlreadyRunning(pool.dir, same_config=False)
    from shutil import rmtree

    from roost.config.machine_dumps import write_nodes

    earlier = f"{folder}.old"
    rmtree(earlier, ignore_errors=True)
    if os.path.exists(folder):
        os.rename(folder, earlier)
    try:
        if dump:
            write_nodes(dump, folder)
        yield
    except Exception:
        rmtree(folder, ignore_errors=True)
        if os.path.exists(earlier):
            os.rename(earlier, folder)
        raise
    rmtree(earlier, ignore_errors=True)


def _describe_nodes(report: MasterStatus) -> str:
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
    ignored = [name for name in names if ".conf" in name.lower() or name == "condor_config"]
    return [f"{folder}/{name} is not read: only pool.conf and nodes/HOST.conf are." for name in ignored]
