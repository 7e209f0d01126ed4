"""Finding a machine's container runtimes. Only files are looked at, so that a node starts at once."""

import os
import shutil

from roost.config import Config
from roost.config.settings import containers as settings
from roost.jobs.containers import DOCKER, FEATURES, SINGULARITY


class Installed:
    """The runtimes' programs on this machine, and what its slots advertise of them."""

    def __init__(self, config: Config) -> None:
        self.programs: dict[str, str] = {}
        self.problems: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        self._networks = ",".join(config[settings.DOCKER_NETWORKS])
        for name, setting in ((SINGULARITY, settings.SINGULARITY), (DOCKER, settings.DOCKER)):
            if program := next(filter(None, map(shutil.which, config[setting])), None):
                self.programs[name] = os.path.abspath(program)
            elif config[setting] and setting in config:
                self.problems[name] = f"{setting.name} = {' '.join(config[setting])} names no program"
        if (
            DOCKER in self.programs
            and settings.DOCKER not in config
            and (problem := _docker_socket_problem())
        ):
            self.problems[DOCKER] = problem

    @property
    def attributes(self) -> dict[str, object]:
        found: dict[str, object] = {}
        for name in self.programs.keys() - self.problems.keys():
            found |= dict.fromkeys(FEATURES[name], True)
        if self._networks and DOCKER in self.programs:
            found["DockerNetworks"] = self._networks
        found |= {f"{name}Version": version for name, version in self.versions.items()}
        return found | {f"{name}OfflineReason": problem for name, problem in self.problems.items()}


def _docker_socket_problem() -> str:
    """Most machines that have the program `docker` do not let every user use it."""
    host = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
    if not host.startswith("unix://"):
        return "DOCKER_HOST names an engine that may not see this machine's folders"
    return "" if os.access(host.removeprefix("unix://"), os.W_OK) else f"this account cannot open {host}"
