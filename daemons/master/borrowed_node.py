"""What an allocation runs: one startd in a temporary folder, under a parent that cleans up after it.

`provisioner/node_script.py` starts it. It prints little, since `roost why` quotes the end of its output.
"""

import asyncio
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Raw, json
from msgspec.structs import replace

from roost.base.errors import UserError, describe
from roost.classads.site import use_settings
from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.protocol.addresses import Role, address, login
from roost.protocol.core import Core, Shutdown
from roost.protocol.transport import mqtt
from roost.protocol.transport.handshake import THIS_RELEASE, ProtocolMismatch, Release

from ..common.pidfds import check_kernel
from ..common.subreaper import become_subreaper
from ..provisioner.node_script import SPEC_FD, NodeSpec, node_config
from ..startd import main as startd
from ..startd.borrowed import BorrowedStartd
from ..startd.core import Startd
from . import children

JOIN_TIMEOUT_S = 60
JOIN_RETRY_S = 1


def main() -> None:
    spec = _read_spec()
    check_kernel()
    become_subreaper()
    with tempfile.TemporaryDirectory(prefix=f"{spec.name}-", ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        child = children.fork(lambda: _report_errors(lambda: _run_node(spec, folder)))
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: _ask_to_stop(child))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        children.kill_orphans(())
    sys.exit(status and (f"The node was killed by signal {-status}." if status < 0 else 1))


def _read_spec() -> NodeSpec:
    with open(SPEC_FD, "rb") as file:
        release, spec = json.decode(file.read(), type=tuple[Release, Raw])
    if release.protocol != THIS_RELEASE.protocol:
        raise ProtocolMismatch("the pool", release)
    return json.decode(spec, type=NodeSpec)


def _ask_to_stop(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGTERM)


def _run_node(spec: NodeSpec, folder: str) -> None:
    limit_to_allocation(spec)
    certificate = Path(folder, "gateway.crt")
    certificate.write_text(spec.certificate, encoding="ascii")
    config = node_config(
        spec,
        {
            pool.LOCAL_DIR: folder,
            pool.BROKER_URL: spec.broker_url,
            pool.BROKER_CA_FILE: certificate,
            pool.LOG_TO_STDERR: True,
            pool.LOG_LEVEL: "warning",
        },
    )
    secret = Path(pool_paths.secret_path(config, login(Role.NODE, spec.name)))
    secret.parent.mkdir()
    secret.write_text(spec.secret, encoding="ascii")
    use_settings(config.text)
    startd.check(config)
    _await_pool(config, spec)
    shell = _BorrowedShell(spec, config)
    shell.run()
    print(f"The node left because {shell.core.why_leaving}.", flush=True)


def limit_to_allocation(spec: NodeSpec) -> None:
    """Offer no more than was asked for, nor than the engine's prologue says was given."""

    def given(name: str, default: float) -> float:
        text = os.environ.get(f"ROOST_{name}", "")
        return int(text) if text.isdecimal() and int(text) else default

    spec.cpus = int(min(spec.cpus, given("CPUS", spec.cpus)))
    spec.memory_mib = int(min(spec.memory_mib, given("MEMORY", spec.memory_mib)))
    ends_at = given("START_TIME", time.time()) + spec.terms.walltime_s
    spec.terms = replace(spec.terms, walltime_s=min(ends_at, given("END_TIME", ends_at)) - time.time())
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = list(map(str, range(spec.gpus))) if visible is None else visible.split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(devices[: spec.gpus])


def _await_pool(config: Config, spec: NodeSpec) -> None:
    """Wait out a restart of the provisioner. Raises UserError if the pool cannot be reached."""
    deadline = time.monotonic() + min(JOIN_TIMEOUT_S, spec.terms.contact_timeout_s)
    while True:
        try:
            return asyncio.run(mqtt.check_login(config, login(Role.NODE, spec.name)))
        except mqtt.BrokerUnreachable as error:
            if spec.is_attached or time.monotonic() > deadline:
                error.hint = "In the pool's settings, GROW_HOST and GROW_PORT say where nodes connect to."
                raise
        except mqtt.LoginRefused:
            raise UserError("The pool no longer wants this allocation.") from None
        time.sleep(JOIN_RETRY_S)


class _BorrowedShell(startd.StartdShell):
    """A startd's shell that also stops once it is clear that the pool has let the allocation go."""

    def __init__(self, spec: NodeSpec, config: Config) -> None:
        super().__init__(lambda: config, config, f"startd.{spec.name}", address(Role.NODE, spec.name))
        self._spec = spec

    def start(self) -> Core:
        inner = super().start()
        assert isinstance(inner, Startd)
        if self._spec.is_attached:
            asyncio.get_running_loop().add_reader(sys.stdin, self._on_input)
        self.core = BorrowedStartd(inner, self._spec.terms)
        return self.core

    def on_outage(self, error: UserError) -> None:
        super().on_outage(error)
        if isinstance(error, mqtt.LoginRefused):
            self.post(Shutdown())

    def _on_input(self) -> None:
        if not os.read(sys.stdin.fileno(), 4096):
            asyncio.get_running_loop().remove_reader(sys.stdin)
            self.post(Shutdown())


def _report_errors(work: Callable[[], None]) -> None:
    try:
        work()
    except (UserError, OSError) as error:
        print(describe(error) if isinstance(error, OSError) else error, flush=True)
        sys.exit(1)


if __name__ == "__main__":
    _report_errors(main)
