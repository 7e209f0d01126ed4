"""A pool that lasts for one `with` block. Neither its processes nor its files outlive their owner."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from roost.base.errors import UserError
from roost.config.folders import ConfigFolders
from roost.config.node_files import SUFFIX, check_host
from roost.daemons.common.pidfds import check_kernel, open_pidfd
from roost.daemons.master.control import decode_answer
from roost.daemons.master.pool_setup import config_path

from ..admin.installation import link_commands
from . import temporary_watchdog
from .blocking import Client
from .descriptions import AnyPath, Settings, configuration_text


class TemporaryPool(Client):
    """A `Client` with a pool of its own, from `start` or the head of a `with` block until `close`.

    `nodes` gives each node's name and settings, and `settings` are for the whole pool. Or `config` is a
    folder as `roost up --config` takes. With no nodes there is one, with this machine's cores and memory.
    `like` is a site as `roost up --like` takes, whose settings come before those.
    """

    def __init__(
        self,
        nodes: Mapping[str, Settings] | None = None,
        settings: Settings = "",
        *,
        config: AnyPath | None = None,
        like: AnyPath | None = None,
    ) -> None:
        check_kernel()
        if config is not None and (nodes or settings):
            raise UserError("Give either a config folder, or nodes and settings.")
        for host in nodes or ():
            check_host(host)
        self._root = os.path.join(tempfile.gettempdir(), f"roost-{os.urandom(8).hex()}")
        self.dir = temporary_watchdog.pool_dir(self._root)
        """The pool's DIR. Its daemons' logs are in DIR/log."""
        self.config_path = config_path(self.dir)
        self.warnings: list[str] = []
        """The warnings about the configuration that `roost up` would have printed."""
        super().__init__(self.config_path)
        self._folder = None if config is None else os.path.abspath(config)
        self._site = ConfigFolders.find(None, like).site
        self._files = {f"nodes/{host}{SUFFIX}": text for host, text in (nodes or {}).items()}
        self._files["pool.conf"] = settings
        self._owner_pid = os.getpid()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self._is_used = False
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        self.start()
        return self

    def start(self) -> None:
        """Returns once every node can take jobs."""
        with self._lock:
            if self._is_used:
                raise UserError("A temporary pool can be started only once.")
            self._is_used = True
            os.mkdir(self._root, 0o700)
            try:
                self._launch(self._folder or self._write_configuration())
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Stop the pool and its jobs, and delete its files."""
        super().close()
        with self._lock:
            self._is_used = True
            if os.getpid() != self._owner_pid:
                return
            if self._watchdog and self._watchdog.stdout:
                with self._watchdog.stdout as answer:
                    answer.read()  # A pool that is still starting has no pid files to be found by.
            temporary_watchdog.stop_and_delete(self._root)
            if self._watchdog:
                self._watchdog.kill()
                self._watchdog.wait()
                self._watchdog = None

    def environment(self) -> dict[str, str]:
        """The variables with which another program finds this pool and Roost's commands."""
        path = [os.path.join(self._root, "bin"), *os.get_exec_path()]
        return {"CONDOR_CONFIG": self.config_path, "PATH": os.pathsep.join(path)}

    def _write_configuration(self) -> str:
        folder = Path(self._root, "config")
        (folder / "nodes").mkdir(parents=True)
        for name, settings in self._files.items():
            (folder / name).write_text(configuration_text(settings), encoding="utf-8")
        return str(folder)

    def _launch(self, folder: str) -> None:
        arguments = filter(None, (self._root, folder, self._site))
        with open(open_pidfd(self._owner_pid), "rb", buffering=0) as owner:
            self._watchdog = subprocess.Popen(
                [sys.executable, "-P", "-m", temporary_watchdog.__name__, *arguments],
                stdin=owner,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
        link_commands(os.path.join(self._root, "bin"))
        if not (answer := self._watchdog.stdout and self._watchdog.stdout.readline()):
            raise UserError("The pool stopped as it started.")
        self.warnings = decode_answer(answer).warnings
