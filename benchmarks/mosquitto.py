"""A Mosquitto on loopback, for a pool that is to do without its embedded broker."""

import asyncio
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import aiomqtt
from harness import Skipped, WrongResult, expect, output_of

from roost.daemons.broker.mosquitto.main import access_settings

HOST = "127.0.0.1"
LOGIN, SCHEDD = "pool", "submit"
START_TIMEOUT_S = 10
MESSAGE_BYTES = 256 << 10
MESSAGES_UNDER_WAY = 16


class Mosquitto:
    """A Mosquitto whose configuration and secret are in the folder `logins`."""

    def __init__(self, program: str, port: int, logins: Path) -> None:
        self.port = port
        self.logins = logins
        self._program = program

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        command = [self._program, "-c", "conf"]
        self._process = subprocess.Popen(command, cwd=self.logins, stderr=subprocess.DEVNULL)
        _await_listener(self.port)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    @property
    def settings(self) -> str:
        daemons = f"DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD\nSCHEDD_NAME = {SCHEDD}"
        return f"{daemons}\nBROKER_URL = mqtt://{HOST}:{self.port}\nLOGINS_DIR = {self.logins}\n"

    def seconds_to_relay(self, size: int) -> float:
        """For this many bytes from one bare client to another, with nothing hashed or written."""
        return asyncio.run(self._relay(max(1, size // MESSAGE_BYTES)))

    async def _relay(self, count: int) -> float:
        payload, room = os.urandom(MESSAGE_BYTES), asyncio.Semaphore(MESSAGES_UNDER_WAY)

        async def send() -> None:
            for _ in range(count):
                await room.acquire()
                await sender.publish("rate", payload)

        async with self._client() as sender, self._client() as receiver, asyncio.TaskGroup() as tasks:
            await receiver.subscribe("rate")
            started = time.perf_counter()
            tasks.create_task(send())
            for _ in range(count):
                expect((await anext(receiver.messages)).payload, payload, "the broker")
                room.release()
            return time.perf_counter() - started

    def _client(self) -> aiomqtt.Client:
        secret, no_delay = (self.logins / LOGIN).read_text(), (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return aiomqtt.Client(HOST, self.port, username=LOGIN, password=secret, socket_options=[no_delay])


@contextmanager
def mosquitto(nodes: Iterable[str]) -> Iterator[Mosquitto]:
    """It admits the daemons of a pool with these nodes."""
    program = shutil.which("mosquitto", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if program is None:
        raise Skipped("Mosquitto is not installed.")
    logins = [LOGIN, "collector", "negotiator", f"schedd.{SCHEDD}", *(f"node.{host}" for host in nodes)]
    with tempfile.TemporaryDirectory(prefix="roost-broker-") as name:
        folder, port = Path(name), free_port()
        (folder / LOGIN).write_text(secret := os.urandom(16).hex())
        (folder / "passwords").write_text("".join(f"{login}:{secret}\n" for login in logins))
        output_of("mosquitto_passwd", "-U", "passwords", folder=folder)
        (folder / "acl").write_text("".join(f"user {login}\ntopic #\n" for login in logins))
        (folder / "conf").write_text(
            f"user {folder.owner()}\n{access_settings(program)}listener {port} {HOST}\nset_tcp_nodelay true\n"
        )
        broker = Mosquitto(program, port, folder)
        try:
            broker.start()
            yield broker
        finally:
            broker.stop()


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def _await_listener(port: int) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.01)
    raise WrongResult("Mosquitto did not start.")
