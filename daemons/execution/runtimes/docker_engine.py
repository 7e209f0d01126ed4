"""One node's use of the Docker engine: its commands, the images that it pulled, and recovery.

Commands have the daemon's rights and environment, and never a job's.
"""

import asyncio
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import structlog

from roost.base.atomic_write import replace_file
from roost.config import Config
from roost.config.settings import containers as settings
from roost.config.settings import pool

from ..process_trees import ProcessTrees
from ..spawning import Launch
from .commands import COMMAND_TIMEOUT_S, PULL_TIMEOUT_S, Completed, run_command
from .interface import RuntimeOffline

RECOVERY_TIMEOUT_S = 20.0

log = structlog.get_logger()


class DockerError(Exception):
    """The engine works, and refuses what was asked."""


class DockerEngine:
    def __init__(
        self,
        trees: ProcessTrees,
        program: str,
        config: Config,
        state_dir: str,
        on_offline: Callable[[str], None],
    ) -> None:
        self.label = f"roost.node={os.uname().nodename}:{os.path.realpath(state_dir)}"
        """Of every container of this node."""
        self.is_shared = config[pool.SHARED_POOL]
        self.networks = config[settings.DOCKER_NETWORKS]
        self._trees = trees
        self._program = program
        self._on_offline = on_offline
        self._max_images = config[settings.DOCKER_IMAGE_CACHE_SIZE]
        self._trusts_local = not self.is_shared or config[settings.DOCKER_TRUST_LOCAL_IMAGES]
        self._in_use_mark = Path(state_dir, "docker_in_use")
        self._record = Path(state_dir, "docker_images")
        self._pulled = dict.fromkeys(self._record.read_text().split() if self._record.exists() else ())
        """The images that this node added to the engine, the least recently used first."""
        self._public: set[str] = set()
        """Those that the engine had already, and that anyone can pull."""
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    def launch(self, *words: str) -> Launch:
        return Launch([self._program, *words], dict(os.environ), "/")

    async def run(self, *words: str, timeout_s: float = COMMAND_TIMEOUT_S) -> Completed:
        return await run_command(self._trees, self.launch(*words), timeout_s=timeout_s)

    async def check(self, *words: str, timeout_s: float = COMMAND_TIMEOUT_S) -> str:
        """A command's output. Raises DockerError and RuntimeOffline."""
        done = await self.run(*words, timeout_s=timeout_s)
        if not done.status:
            return done.output.strip()
        if problem := await self.problem():
            self._on_offline(problem)
            raise RuntimeOffline(f"Docker does not work: {problem}")
        raise DockerError(done.cause)

    async def problem(self) -> str:
        """Why the engine cannot be reached, or the empty string."""
        done = await self.run("version")
        return done.cause if done.status else ""

    async def obtain(self, image: str, policy: str) -> None:
        """Pull an image as the policy says. Raises as `check` does."""
        async with self._locks.setdefault(image, asyncio.Lock()):
            old_id = (await self.run("image", "inspect", "--format={{.Id}}", "--", image)).output.strip()
            is_present = bool(old_id)
            is_usable = is_present and (self._trusts_local or image in self._pulled or image in self._public)
            if policy == "never" and not is_usable:
                raise DockerError("the node does not have it, and docker_pull_policy is never")
            if policy == "always" or not is_usable:
                await self._pull(image)
                if is_present:
                    self._public.add(image)
                if image in self._pulled and is_present:
                    await self._note_replaced(old_id)
            if image in self._pulled or not is_present:
                self._pulled.pop(image, None)
                self._pulled[image] = None
                await self._trim()

    def mark_in_use(self) -> None:
        """Call it before making a container. A node that never did so leaves the engine alone."""
        self._in_use_mark.touch()

    def remove_leftovers(self) -> None:
        if not self._in_use_mark.exists():
            return

        def output_of(*words: str) -> str:
            command = [self._program, *words]
            return subprocess.check_output(command, text=True, timeout=RECOVERY_TIMEOUT_S)

        try:
            if ids := output_of("ps", "--all", "--quiet", f"--filter=label={self.label}").split():
                output_of("rm", "--force", "--volumes", *ids)
            self._in_use_mark.unlink()
        except (OSError, subprocess.SubprocessError) as error:
            log.warning("cannot remove this node's Docker containers", problem=str(error))

    async def _pull(self, image: str) -> None:
        # In a shared pool, root's registry logins are not the users'. This folder does not exist.
        anonymous = [f"--config={self._record}.config"] if self.is_shared else []
        await self.check(*anonymous, "pull", "--quiet", "--", image, timeout_s=PULL_TIMEOUT_S)

    async def _note_replaced(self, image_id: str) -> None:
        """An image that a newer one has left with no name is the first to be removed."""
        names = await self.run("image", "inspect", "--format={{len .RepoTags}}", image_id)
        if names.output.strip() == "0":
            self._pulled = {image_id: None} | self._pulled

    async def _trim(self) -> None:
        """Docker refuses to remove an image that a container uses. That one is tried again next time."""
        for image in list(self._pulled)[: -self._max_images]:
            lock = self._locks.setdefault(image, asyncio.Lock())
            if not lock.locked():
                async with lock:
                    removed = await self.run("rmi", "--", image)
                    if not removed.status or "no such image" in removed.errors.lower():
                        self._pulled.pop(image, None)
        with suppress(OSError):
            replace_file(str(self._record), "\n".join(self._pulled).encode(), durable=False)
