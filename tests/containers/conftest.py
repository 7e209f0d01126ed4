"""One Compose project serves all of these tests. Each leaves it whole, with an empty queue."""

import asyncio
import shutil
import subprocess

import pytest
from compose import ComposePool
from needs import need


@pytest.fixture(scope="session")
def project():
    for command, what in (("info", "Docker Engine"), ("compose", "Docker Compose 2 or later")):
        words = ["docker", command, *(["version"] if command == "compose" else [])]
        need(shutil.which("docker") and subprocess.run(words, capture_output=True).returncode == 0, what)
    pool = ComposePool()
    try:
        asyncio.run(pool.up())
        pool.machines_at_first = asyncio.run(pool.machines())
        yield pool
    finally:
        asyncio.run(pool.remove())


@pytest.fixture
async def pool(project):
    yield project
    await project.sh("condor_rm -all", user="root", check=False)
