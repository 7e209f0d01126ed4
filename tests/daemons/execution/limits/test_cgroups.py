"""Real processes in real cgroups, of whichever version this machine has. Each is bounded by itself."""

import asyncio
import ctypes
import os
import resource
from pathlib import Path
from types import SimpleNamespace

import pytest
from prerequisites import need

from roost.base.cgroups import own_cgroups
from roost.daemons.execution.accounts import job_account
from roost.daemons.execution.limits.cgroup_v1 import CgroupV1
from roost.daemons.execution.limits.cgroup_v2 import CgroupV2
from roost.daemons.execution.limits.interface import Breach, Device, Limits, Share
from roost.daemons.execution.limits.unprivileged import Unprivileged
from roost.daemons.execution.process_tags import kill_leftovers, stat_fields
from roost.daemons.execution.process_trees import ProcessTrees
from roost.daemons.execution.spawning import Launch

PR_SET_CHILD_SUBREAPER = 36
TOTAL = Limits(memory_mib=120, cpus=1, processes=200)
SMALL = Limits(memory_mib=40, cpus=1, processes=20)
DEV_ZERO = Device(1, 5)
SPIN = "perl -e '1 while time < $^T + 100'"


def allocate(mib):
    return f"dd if=/dev/zero of=/dev/null bs={mib}M count=1"


@pytest.fixture
def trees(tmp_path):
    need(os.geteuid() == 0, "root, to make cgroups")
    is_v1 = any("memory" in cgroup.controllers for cgroup in own_cgroups())
    kind, name = CgroupV1 if is_v1 else CgroupV2, f"roost-test.{os.getpid()}"
    try:
        trees = ProcessTrees(str(tmp_path), lambda: kind(own_cgroups(), name, TOTAL, str(tmp_path)))
    except OSError as error:
        need(False, f"cgroups that root can write to ({error})")
    trees.folders = [Path(line) for line in (tmp_path / "cgroups").read_text().splitlines()]
    yield trees
    trees.close()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    assert not any(folder.exists() for folder in trees.folders)


async def start(trees, script, limits=SMALL, share=None):
    launch = Launch(["/bin/sh", "-c", script], {"PATH": "/usr/bin:/bin"}, "/", account=job_account("nobody"))
    tree = trees.start(launch, limits=limits, share=share)
    await tree.started()
    return tree


async def run(trees, script, limits=SMALL):
    await (tree := await start(trees, script, limits)).ended()
    return tree


async def until(condition):
    async with asyncio.timeout(60):
        while not (value := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return value


async def test_a_job_within_its_limits_leaves_no_cgroup(trees):
    tree = await run(trees, allocate(20))
    assert (tree.exit.code, tree.breach) == (0, None)
    await until(lambda: not any(list(folder.glob("job_*")) for folder in trees.folders))


@pytest.mark.parametrize("afterwards", ["exit 0", "sleep 100"])
async def test_a_job_whose_child_goes_over_the_memory_limit_is_at_fault(trees, afterwards):
    tree = await run(trees, f"{allocate(60)}; {afterwards}")
    assert tree.breach is Breach.MEMORY
    assert "peak of 40 MB" in tree.failure.reason


async def test_a_job_that_is_killed_within_its_limit_is_not_at_fault(trees):
    tree = await run(trees, allocate(150), SMALL._replace(memory_mib=200))
    assert (tree.breach, tree.failure) == (Breach.MACHINE_MEMORY, None)


@pytest.mark.parametrize(("limit_mib", "breach"), [(100, Breach.MEMORY), (200, Breach.MACHINE_MEMORY)])
async def test_without_cgroups_the_oom_killers_victim_is_blamed_only_if_over(
    trees, monkeypatch, limit_mib, breach
):
    """A cgroup stands in for a container that runs out of memory before any measurement is made."""
    # A job's peak counts only above its daemon's own, and pytest may be larger than the job.
    monkeypatch.setattr(resource, "getrusage", lambda _: SimpleNamespace(ru_maxrss=40 << 10))
    container = trees.limiter.apply(TOTAL, "container")
    trees.limiter = Unprivileged(TOTAL)
    trees.limiter.check_interval_s = 600
    group = trees.limiter.apply(limits := SMALL._replace(memory_mib=limit_mib), "job")
    group.entry, trees.limiter.apply = container.entry, lambda *_: group
    assert (await run(trees, f"exec {allocate(150)}", limits)).breach is breach


async def test_a_share_bounds_its_jobs_together_and_no_others(trees):
    share = Share("user_1", TOTAL._replace(processes=5))
    first = await start(trees, "sleep 100 & sleep 100 & sleep 100 & wait", share=share)
    await until(lambda: len(first.group.members([])) == 4)
    for its_share, can_fork in ((share, False), (share._replace(name="user_2"), True)):
        tree = await start(trees, "sleep 0 & wait", share=its_share)
        assert ((await tree.ended()).code == 0, tree.breach) == (can_fork, None)


async def test_a_job_that_forks_too_much_is_killed(trees):
    tree = await run(trees, "perl -e 'for (1..30) { $p = fork; last if defined $p && !$p } sleep 100'")
    assert tree.breach is Breach.PROCESSES


async def test_only_the_hidden_devices_are_denied(trees):
    script = "true </dev/full && ! head -c1 /dev/zero"
    assert (
        await run(trees, script, SMALL._replace(hidden_devices=(Device(195, 0), DEV_ZERO)))
    ).exit.code == 0
    assert (await run(trees, script)).exit.code == 1


async def test_cpu_time_counts_when_no_parent_waits_for_it(trees):
    child = "1 while (times)[0] + (times)[1] < 0.3; exit"
    tree = await run(trees, f"""perl -e '$SIG{{CHLD}} = "IGNORE"; unless (fork) {{ {child} }} wait'""")
    assert tree.usage.user_s + tree.usage.system_s >= 0.3


async def test_cores_are_shared_by_request_and_not_by_number_of_processes(trees):
    pinned = f"taskset -c {min(os.sched_getaffinity(0))} {SPIN}"
    greedy = await start(trees, f"{pinned} & " * 4 + "wait")
    honest = await start(trees, pinned, SMALL._replace(cpus=3))
    trees.measure()
    head_start_s = greedy.usage.user_s + greedy.usage.system_s
    await until(lambda: trees.measure() or honest.usage.user_s + honest.usage.system_s > 1)
    assert greedy.usage.user_s + greedy.usage.system_s - head_start_s < 0.8


async def test_a_frozen_job_stands_still_and_dies_with_its_daemon(trees, tmp_path):
    tree = await start(trees, f"setsid {SPIN} & {SPIN} & wait")
    pids = await until(lambda: len(found := tree.group.members([])) == 3 and found)

    def count_running():
        return sum(stat_fields(pid)[0] == b"R" for pid in pids)

    for paused in (True, False, True):
        assert tree.pause(paused) == 3
        await until(lambda paused=paused: count_running() == (0 if paused else 2))
    assert kill_leftovers(str(tmp_path)) == 3
    assert not any(folder.exists() for folder in trees.folders)
