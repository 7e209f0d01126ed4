"""The Compose pool, in real containers, under a project name and on ports of its own."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sysconfig
import textwrap
import time
from contextlib import suppress

from base_image import ROOT, base_image
from prerequisites import free_port

TIMEOUT_S = 90
POLL_S = 0.5
LOG_LINES_SHOWN = 25


def docker_answers(*arguments):
    return (
        shutil.which("docker") and not subprocess.run(["docker", *arguments], capture_output=True).returncode
    )


async def run(*command, check=True, text=None, env=None, cwd=ROOT):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*map(str, command), env=env, cwd=cwd, **pipes)
    try:
        out, err = (data.decode() for data in await process.communicate((text or "").encode()))
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    assert not (check and process.returncode), (
        f"{command} gave {process.returncode}\n{out[-4000:]}{err[-4000:]}"
    )
    return subprocess.CompletedProcess(command, process.returncode, out.strip(), err)


class ComposePool:
    def __init__(self):
        self.project = f"roost-test-{os.urandom(3).hex()}"
        self.env = {name: value for name, value in os.environ.items() if "CONDOR_" not in name.upper()} | {
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
            "COMPOSE_PROJECT_NAME": self.project,
            "ROOST_BASE_IMAGE": base_image(),
            "ROOST_BROKER_PORT": str(free_port()),
            "ROOST_DASHBOARD_PORT": str(free_port()),
            "TZ": "UTC",
        }

    def container(self, service, number=1):
        """Its name, which for a node is also its name in the pool."""
        return f"{self.project}-{service}-{number}"

    async def compose(self, *arguments, **options):
        return await run("docker", "compose", *arguments, env=self.env, **options)

    async def up(self, *arguments):
        done = await self.compose("up", "--wait", "--wait-timeout", TIMEOUT_S, *arguments, check=False)
        assert done.returncode == 0, f"{done.stdout[-4000:]}{done.stderr[-4000:]}\n{await self.logs()}"

    async def remove(self):
        """All but the images' layers, which make the next build quick."""
        await self.compose("down", "--volumes", "--remove-orphans")
        images = (f"{self.project}-{name}" for name in ("pool", "lab"))
        await run("docker", "image", "rm", "--no-prune", *images, check=False)

    async def sh(self, script, service="submit", user=None, **options):
        """What a shell script prints in a container, as the user that `docker compose exec` would be."""
        flags = ["--interactive", *(["--user", user] if user else [])]
        done = await run("docker", "exec", *flags, self.container(service), "sh", "-ec", script, **options)
        return done.stdout

    async def inspect(self, container):
        return json.loads((await run("docker", "inspect", container)).stdout)[0]

    async def machines(self):
        return set((await self.sh("condor_status -af Machine")).split())

    async def submit(self, folder, script, extra="", count=1, user="alice"):
        """Submit a shell script from a new folder in the user's home. Its `$1` is the ProcId."""
        description = textwrap.dedent(f"""
            executable = job.sh
            arguments = $(Process)
            output = out.$(Process)
            log = log
            {extra}
            queue {count}
        """)
        folder = f"/home/{user}/{folder}"
        program = shlex.quote("#!/bin/sh\n" + textwrap.dedent(script))
        prepare = (
            f"mkdir -p {folder}; cd {folder}; printf %s {program} > job.sh; chmod +x job.sh; cat > job.sub"
        )
        printed = await self.sh(f"{prepare}; condor_submit -terse job.sub", user=user, text=description)
        return Cluster(self, folder, int(printed.partition(".")[0]), count, user)

    async def wait_for(self, condition, what):
        deadline = time.monotonic() + TIMEOUT_S
        while not (value := await condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}\n{await self.logs()}"
            await asyncio.sleep(POLL_S)
        return value

    async def logs(self):
        queue = await self.sh("condor_q -af:jh JobStatus RemoteHost HoldReason 2>&1", check=False)
        return f"{queue}\n{(await self.compose('logs', '--tail', LOG_LINES_SHOWN)).stdout}"


class Cluster:
    def __init__(self, pool, folder, number, count, user):
        self.user = user
        self.pool, self.folder, self.number, self.count = pool, folder, number, count

    async def query(self, attributes, tool="condor_q"):
        """A line for each job, in order."""
        lines = (await self.pool.sh(f"{tool} {self.number} -af ProcId {attributes}")).splitlines()
        return [line.partition(" ")[2] for line in sorted(lines, key=lambda line: int(line.split()[0]))]

    async def running(self):
        """Wait until every job's program has started, and give their machines."""

        async def started():
            return (await self._sh(f"cat {self.folder}/log")).count("Job executing on") >= self.count

        await self.pool.wait_for(started, "the jobs to start")
        return [slot.partition("@")[2] for slot in await self.query("RemoteHost")]

    async def outputs(self):
        """Wait for the jobs, check that each ended once and well, and give what they printed."""
        await self._sh(f"condor_wait -wait {TIMEOUT_S} {self.folder}/log", check=False)
        log = await self._sh(f"cat {self.folder}/log")
        endings = sorted(line.split()[1] for line in log.splitlines() if line[:4] in ("005 ", "009 "))
        expected = [f"({self.number:03}.{proc:03}.000)" for proc in range(self.count)]
        assert endings == expected, f"{log}\n{await self.pool.logs()}"
        assert await self.query("JobStatus ExitCode", "condor_history") == ["4 0"] * self.count
        return [await self._sh(f"cat {self.folder}/out.{proc}") for proc in range(self.count)]

    async def starts(self):
        return [int(count) for count in await self.query("NumJobStarts", "condor_history")]

    async def _sh(self, script, **options):
        return await self.pool.sh(script, user=self.user, **options)
