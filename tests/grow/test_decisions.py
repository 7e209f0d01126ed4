"""What is requested and given back, with the real cores of a whole pool and a simulated batch system."""

from itertools import pairwise

import pytest

from roost.daemons.provisioner.allocations import Allocations
from roost.daemons.provisioner.effects import Replanned
from roost.daemons.provisioner.plan import make_plan
from roost.daemons.startd.borrowed import BorrowedStartd
from roost.daemons.startd.effects import MachineFacts
from roost.matching import borrowed
from roost.protocol.core import Shutdown
from roost.protocol.messages.requests import Act, Selection
from roost.simulation.faults.borrowing import BorrowingPool, run_borrowing_trial
from roost.simulation.faults.invariants import Violation

LONG = "+SimulatedRuntime = 1000\n"
SLURM = "GROW_slurm_MAX_NODES = 8\nGROW_slurm_CPUS = 4\nGROW_slurm_MEMORY = 4GB\n"
ONE_CORE = "GROW_slurm_MAX_NODES = 1\nGROW_slurm_CPUS = 1\n"
WITH_GPUS = "GROW = gpu slurm\nGROW_gpu_ENGINE = slurm\nGROW_gpu_GPUS = 2\nGROW_gpu_CPUS = 4\n"


@pytest.fixture
def start():
    pools = []

    def start(settings="", jobs=""):
        pools.append(pool := BorrowingPool(SLURM + settings))
        if jobs:
            pool.submit(jobs)
        return pool

    yield start
    for pool in pools:
        pool.pool.close()


REQUESTS = {
    "cores are filled": ("", LONG + "queue 9", "slurm slurm slurm"),
    "memory is filled": ("", LONG + "request_memory = 2GB\nqueue 4", "slurm slurm"),
    "the limit holds": ("GROW_slurm_MAX_NODES = 2", LONG + "queue 30", "slurm slurm"),
    "too many cores": ("", LONG + "request_cpus = 5\nqueue", ""),
    "too much memory": ("", LONG + "request_memory = 5GB\nqueue", ""),
    "no GPU": ("", LONG + "request_gpus = 1\nqueue", ""),
    "a requirement": ("", LONG + "requirements = HasMatlab\nqueue", ""),
    "too long": ("", LONG + "+MaxRuntime = 3600\nqueue", ""),
    "short enough": ("", LONG + "allowed_execute_duration = 3000\nqueue", "slurm"),
    "only the long one of a cluster": ("", LONG + "+MaxRuntime = 4000 - $(Process) * 1000\nqueue 2", "slurm"),
    "too long, but checkpoints": ("", LONG + "+MaxRuntime = 9000\ncheckpoint_exit_code = 85\nqueue", "slurm"),
    "needs shared files": ("GROW_slurm_SHARED_FILES = false", LONG + "should_transfer_files = NO\nqueue", ""),
    "has shared files": ("", LONG + "should_transfer_files = NO\nqueue", "slurm"),
    "held": ("", LONG + "hold = true\nqueue", ""),
    "local": ("", LONG + "universe = local\nqueue", ""),
    "a closed queue": ("QUEUES = q\nQUEUE_q_DISPATCH_WINDOW = Sun", LONG + "queue", ""),
    "a queue's limit": ("QUEUES = q\nQUEUE_q_MAX_RUNNING = 5", LONG + "queue 30", "slurm slurm"),
    "a concurrency limit": ("X_LIMIT = 8", LONG + "concurrency_limits = x:2\nqueue 30", "slurm"),
    "GPUs are spared": (WITH_GPUS, LONG + "queue 4", "slurm"),
    "GPUs of an unseen model": (
        WITH_GPUS,
        LONG + "request_gpus = 1\ngpus_minimum_memory = 8GB\nqueue 2",
        "gpu",
    ),
}


@pytest.mark.parametrize(("settings", "jobs", "sources"), REQUESTS.values(), ids=REQUESTS)
def test_what_is_requested(start, settings, jobs, sources):
    pool = start(settings, jobs)
    pool.wait(100)
    assert " ".join(job.node.spec.source for job in pool.engine.submitted) == sources


def test_jobs_that_the_first_nodes_will_soon_finish_cost_few_allocations(start):
    pool = start(jobs="+SimulatedRuntime = 0.4\nqueue 300")
    pool.drain()
    assert len(pool.engine.submitted) <= 2


def test_a_real_node_corrects_the_estimate(start):
    """The simulated nodes have no GPU, whatever was asked for."""
    pool = start(WITH_GPUS, LONG + "request_gpus = 1\nqueue")
    pool.wait(2000)
    assert (len(pool.engine.submitted), pool.engine.jobs) == (1, [])


def test_an_idle_node_leaves_and_is_not_replaced(start):
    pool = start("GROW_slurm_IDLE = 30", "+SimulatedRuntime = 10\nqueue")
    pool.wait(40)
    assert len(pool.engine.jobs) == 1
    pool.wait(60)
    assert (len(pool.engine.submitted), pool.engine.jobs) == (1, [])


def test_queued_allocations_are_cancelled_when_the_work_is_gone(start):
    pool = start()
    pool.engine.queue_wait_s = lambda: 1e6
    pool.submit(LONG + "queue 12")
    pool.wait(60)
    assert len(pool.engine.jobs) == 3
    pool.request(Act("remove", Selection(constraint="ProcId >= 4")))
    pool.wait(30)
    assert [job.id for job in pool.engine.jobs] == ["0"]


@pytest.mark.parametrize("stated", ["+MaxRuntime = 40", ""], ids=["stated", "learnt from earlier jobs"])
def test_no_job_starts_with_too_little_time(start, stated):
    settings = ONE_CORE + "GROW_slurm_WALLTIME = 120"
    pool = start(settings, f"+SimulatedRuntime = 40\n{stated}\nqueue 4")
    pool.drain()
    assert (len(pool.launches), len(pool.engine.submitted)) == (4, 2)


def test_a_job_that_is_cut_off_runs_again_on_a_new_node(start):
    settings = ONE_CORE + "GROW_slurm_WALLTIME = 120"
    pool = start(settings, "+SimulatedRuntime = $(Item)\nqueue in 30, 90")
    pool.drain()
    assert [(each.run.proc, each.exit is not None) for each in pool.launches] == [
        (0, True),
        (1, False),
        (1, True),
    ]


def test_a_job_that_outlasts_the_walltime_wastes_one_allocation(start):
    pool = start("GROW_slurm_WALLTIME = 120", LONG + "queue")
    pool.wait(600)
    assert (len(pool.engine.submitted), pool.engine.jobs) == (1, [])


def test_failures_back_off_until_a_node_works(start):
    pool = start()
    pool.engine.fails_to_start = lambda: True
    pool.submit("+SimulatedRuntime = 100\nqueue 4")
    pool.wait(400)
    gaps = [later.started_at - earlier.started_at for earlier, later in pairwise(pool.engine.submitted)]
    assert 3 <= len(gaps) <= 6
    assert gaps == sorted(gaps)
    pool.engine.fails_to_start = bool
    pool.drain()


@pytest.mark.parametrize("order", ["down", "stop"])
def test_everything_is_given_back_on_request(start, order):
    pool, waits_s = start(), iter([0, 1e6, 1e6])
    pool.engine.queue_wait_s = lambda: next(waits_s)
    pool.submit(LONG + "queue 12")
    pool.wait(60)
    no_sources = make_plan(pool.provisioner.config, [], MachineFacts())
    pool.provisioner.post(Shutdown() if order == "down" else Replanned(no_sources))
    pool.wait(5)
    assert (pool.engine.jobs, pool.provisioner.is_up) == ([], order == "stop")


def test_a_busy_node_leaves_a_pool_that_has_died(start):
    pool = start("GROW_CONTACT_TIMEOUT = 100", LONG + "queue")
    pool.wait(30)
    for daemon in pool.pool.daemons:
        daemon.end()
    pool.wait(90)
    assert pool.engine.jobs
    pool.wait(120)
    assert not pool.engine.jobs


def test_every_invariant_holds_amid_faults():
    assert {seed: failure for seed, failure, _ in map(run_borrowing_trial, range(12)) if failure} == {}


def add_two(allocations, *request, add=Allocations.add):
    add(allocations, *request)
    return add(allocations, *request)


SABOTAGE = {
    "no forbidden start": (borrowed, "HAS_TIME", "true", 100),
    "no orphan": (BorrowedStartd, "_deadlines", lambda _: {}, 9000),
    "limits": (Allocations, "add", add_two, 9000),
}


@pytest.mark.parametrize("invariant", SABOTAGE)
def test_sabotage_is_noticed(start, monkeypatch, invariant):
    *patch, walltime_s = SABOTAGE[invariant]
    monkeypatch.setattr(*patch)
    monkeypatch.setattr("roost.simulation.faults.borrowing.MAX_DRAINING_S", 400)
    settings = f"{ONE_CORE}GROW_slurm_WALLTIME = {walltime_s}\nGROW_slurm_IDLE = 10"
    with pytest.raises(Violation, match=invariant):
        start(settings, "+SimulatedRuntime = 60\n+MaxRuntime = 60\nqueue 2").drain()
