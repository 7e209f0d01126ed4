"""A node's runtimes: choosing one for each job, and advertising those that work."""

import asyncio
import errno
import os
from collections.abc import Callable

from roost.classads import ClassAd, Expr
from roost.config import Config
from roost.jobs import attributes as attr
from roost.jobs.containers import (
    ALL_FEATURES,
    DOCKER,
    DOCKER_SCHEME,
    SINGULARITY,
    image_of,
    uses_docker,
)
from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.common import Failure

from ..process_trees import ProcessTrees, StartError
from ..spawning import Launch
from .apptainer import Apptainer
from .commands import run_command
from .docker import Docker
from .docker_engine import DockerEngine
from .installed import Installed
from .interface import JobRun, RunRequest, Runtime, RuntimeOffline

OFFLINE_RETRY_S = 10.0


class NodeRuntimes:
    """Creating it removes the containers of an earlier process. `publish` gets the slots' new attributes."""

    def __init__(
        self,
        trees: ProcessTrees,
        config: Config,
        state_dir: str,
        cache_folder: str,
        publish: Callable[[ClassAd], None],
    ) -> None:
        self._trees = trees
        self._publish = publish
        self._installed = installed = Installed(config)
        self._first_attributes = installed.attributes
        self._plain = Runtime(trees)
        self._runtimes: dict[str, Runtime] = {}
        self._docker_failed = asyncio.Event()
        if program := installed.programs.get(SINGULARITY):
            self._runtimes[SINGULARITY] = Apptainer(trees, program, config, cache_folder)
        if program := installed.programs.get(DOCKER):
            self._engine = DockerEngine(trees, program, config, state_dir, self._on_docker_offline)
            self._runtimes[DOCKER] = Docker(trees, self._engine)
        self.recover()

    def new_run(self, request: RunRequest) -> JobRun:
        """Raises StartError and RuntimeOffline. A job that names an image never gets the plain runtime."""
        job, slot, now = request.job, request.slot, request.now
        if not (image := image_of(job, slot, now)):
            if job.boolean(attr.WANT_CONTAINER, now, False) or job.boolean(attr.WANT_DOCKER, now, False):
                raise _refusal("The job asks for a container, and names no image")
            if isinstance(named := job.get(attr.SINGULARITY_IMAGE), Expr):
                raise _refusal(f"SingularityImage = {named} is not a text. A path needs double quotes")
            return self._plain.new_run(request)
        name = DOCKER if uses_docker(job, slot, now) else SINGULARITY
        if name not in self._runtimes or (name == DOCKER and not image.startswith(DOCKER_SCHEME)):
            raise _refusal(f"The job's image needs {name}, which {slot['Machine']} does not have")
        if problem := self._installed.problems.get(name):
            raise RuntimeOffline(f"{name} does not work: {problem}")
        return self._runtimes[name].new_run(request)

    def recover(self) -> None:
        for runtime in self._runtimes.values():
            runtime.recover()

    async def watch(self) -> None:
        """Publish the versions, and then offer Docker again whenever its engine is back."""
        installed = self._installed
        for name in installed.programs.keys() - installed.problems.keys():
            launch = Launch([installed.programs[name], "--version"], dict(os.environ), "/")
            if (done := await run_command(self._trees, launch)).status:
                installed.problems[name] = done.cause
            else:
                installed.versions[name] = done.output.strip().partition("\n")[0]
            self._advertise()
        while await self._docker_failed.wait():
            await asyncio.sleep(OFFLINE_RETRY_S)
            if not await self._engine.problem():
                self._docker_failed.clear()
                del installed.problems[DOCKER]
                self._advertise()

    def _on_docker_offline(self, problem: str) -> None:
        self._installed.problems[DOCKER] = problem
        self._docker_failed.set()
        self._advertise()

    def _advertise(self) -> None:
        withdrawn = dict.fromkeys(ALL_FEATURES.keys() & self._first_attributes.keys(), False)
        self._publish(ClassAd(withdrawn | self._installed.attributes))


def _refusal(reason: str) -> StartError:
    return StartError(Failure(reason, HoldCode.FAILED_TO_CREATE_PROCESS, errno.ENOENT))
