"""Stock brokers on loopback, for pools that do without the embedded one."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from prerequisites import free_port, need

SECRET = "secret"
START_TIMEOUT_S = 60


class Server:
    """One process of a broker, and the port on which it speaks MQTT."""

    def __init__(self, process, port):
        self.process = process
        self.port = port
        self.url = f"mqtt://127.0.0.1:{port}"

    def wait_until_listening(self):
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            assert self.process.poll() is None, "the broker stopped"
            assert time.monotonic() < deadline, "the broker does not listen"
            time.sleep(0.02)


def pool_settings(folder, servers):
    """The settings of a pool that uses these servers, with one secret for all its logins."""
    (folder / "pool").write_text(SECRET)
    return f"BROKER_URL = {', '.join(server.url for server in servers)}\nLOGINS_DIR = {folder}\n"


@contextmanager
def _server(name, configuration, text, port):
    program = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    need(program, name)
    configuration.write_text(text)
    with (
        open(configuration.with_suffix(".log"), "wb") as log,
        subprocess.Popen([program, "-c", configuration], stderr=log) as process,
    ):
        try:
            yield Server(process, port)
        finally:
            process.kill()


@contextmanager
def mosquitto(folder, settings):
    port = free_port()
    text = f"user {folder.owner()}\nallow_anonymous true\n{settings}\nlistener {port} 127.0.0.1\n"
    with _server("mosquitto", folder / "mosquitto.conf", text, port) as server:
        server.wait_until_listening()
        yield server


@contextmanager
def nats_cluster(folder, size=3):
    """NATS serves MQTT only with JetStream, which needs a majority of the servers."""
    routes = [f"127.0.0.1:{free_port()}" for _ in range(size)]
    with ExitStack() as stack:
        servers = []
        for number, route in enumerate(routes):
            port = free_port()
            text = f"""
                server_name: server{number}
                listen: "127.0.0.1:-1"
                jetstream {{ store_dir: "{folder}/store{number}" }}
                cluster {{ name: roost, listen: "{route}", routes: {[f"nats://{each}" for each in routes]} }}
                mqtt {{ listen: "127.0.0.1:{port}" }}
            """
            servers.append(stack.enter_context(_server("nats-server", folder / f"{number}.conf", text, port)))
        for server in servers:
            server.wait_until_listening()
        yield servers
