"""The master's entry points, in the foreground and detached."""

import gc
import os
from collections.abc import Callable
from functools import partial

from roost.base.errors import UserError, describe
from roost.config import pool_paths
from roost.config.folders import ConfigFolders
from roost.config.settings import pool

from ..common.subreaper import become_subreaper
from . import children, control, pidfiles, pool_setup, preload
from .control import MasterStatus


def run(
    pool_dir: str, folders: ConfigFolders, announce: Callable[[MasterStatus], None], detached: bool = False
) -> None:
    """Run the master until told to stop. `announce` is called once the daemons are started."""
    gc.disable()
    os.makedirs(pool_paths.master_dir(pool_dir), exist_ok=True)
    if (pid_file := pidfiles.claim(pool_dir, "master")) is None:
        raise UserError(f"A pool is already running in {pool_dir}.")
    os.chdir(pool_dir)
    os.environ["CONDOR_CONFIG"] = pool_setup.config_path(pool_dir)
    preload.load_shared()
    from ..common.logs import start_logging
    from .plan import read_plan
    from .supervisor import Supervisor

    with pool_setup.configured(pool_dir, folders):
        plan = read_plan(pool_dir)
        pidfiles.write_record(pid_file, plan.config[pool.FULL_HOSTNAME])
        start_logging(plan.config, "master")
        children.name_process("master")
        become_subreaper()
        supervisor = Supervisor(pool_dir, plan.config)
        supervisor.close_in_children(pid_file)
        if detached:
            _send_output_to(pool_paths.log_path(plan.config, "stderr"))
        try:
            announce(supervisor.start(plan))
        except BaseException:
            children.kill_orphans(())  # Daemons that were adopted are not children, and run on.
            raise
    children.exit_when_deleted(pool_dir, partial(pidfiles.is_deleted, pool_dir, "master", pid_file))
    gc.enable()
    supervisor.serve()


def detach(pool_dir: str, folders: ConfigFolders, report_fd: int) -> None:
    """Daemonize a master, and write the outcome of its start to `report_fd` as one line."""
    os.setsid()
    gc.disable()
    preload.load_shared()  # First, so that the master never maps what libraries need only as they load.
    if os.fork():
        return
    os.closerange(3, report_fd)
    os.closerange(report_fd + 1, os.sysconf("SC_OPEN_MAX"))
    os.dup2(null := os.open(os.devnull, os.O_RDONLY), 0)
    os.close(null)
    unsent = [report_fd]

    def close_report() -> None:
        while unsent:
            os.close(unsent.pop())

    def send(answer: MasterStatus | UserError) -> None:
        with open(report_fd, "wb", closefd=False) as pipe:
            pipe.write(control.encode_answer(answer))
        close_report()

    os.register_at_fork(after_in_child=close_report)
    try:
        run(pool_dir, folders, send, detached=True)
    except BrokenPipeError:
        return  # The caller was interrupted, so the start is undone.
    except (UserError, OSError) as error:
        if not unsent:
            raise
        send(
            error if isinstance(error, UserError) else UserError(f"Cannot start the pool: {describe(error)}.")
        )


def _send_output_to(path: str) -> None:
    with open(path, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
