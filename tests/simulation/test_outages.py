"""What an outage costs: nothing within a job's lease, and one more start beyond it."""

from random import Random

import pytest

from roost.daemons.schedd.effects import WriteLogs
from roost.jobs.events import Code, parse_events
from roost.protocol.messages.requests import ClusterAds, NewClusters, Submit
from roost.simulation.daemons.dagman import dag_job
from roost.simulation.environment import Environment, Observer
from roost.simulation.faults import pool_settings
from roost.simulation.network.faulty import FaultRates, FaultyNetwork
from roost.simulation.network.reliable import ReliableNetwork
from roost.simulation.pool import SimulatedPool
from roost.simulation.virtual_time import VirtualClock

JOB = {"JobUniverse": 5, "JobStatus": 1, "SimulatedRuntime": 100, "JobLeaseDuration": 40}


class Starts(Observer):
    count = 0

    def on_start(self, process):
        self.count += 1


@pytest.mark.parametrize(
    ("absent", "for_s", "starts"),
    [
        ("schedd", 30, 1),
        ("broker", 30, 1),
        ("collector", 200, 1),
        ("negotiator", 200, 1),
        ("schedd", 60, 2),
        ("broker", 60, 2),
    ],
)
def test_a_running_job_outlives_an_outage_within_its_lease(absent, for_s, starts):
    virtual_clock, seen = VirtualClock(), Starts()
    network = FaultyNetwork(virtual_clock, Random(0), pool_settings.HEARTBEAT_S, 1 << 20)
    pool = SimulatedPool(
        Environment(virtual_clock, network, seen, pool_settings.MONDAY_NOON),
        pool_settings.configs(()),
        tick_s=1,
    )
    pool.start()
    for request in (
        NewClusters(),
        Submit([ClusterAds(1, JOB | {"Requirements": b'Machine == "alder"'}, [{}])]),
    ):
        pool.schedd.ask("ada", request, lambda _: None)
    virtual_clock.run_until(10)
    if absent == "broker":
        network.fault_rates = FaultRates(loss=1)
        virtual_clock.after(for_s, network.heal)
    else:
        getattr(pool, absent).end()
        virtual_clock.after(for_s, getattr(pool, absent).start)
    virtual_clock.run_until(220)
    assert (seen.count, pool.schedd.store.outcomes(1)) == (starts, [(0, True)])
    pool.close()


class PowerCut(Observer):
    """A crash that comes while the first terminal event is being written, and the disk is slow to recover."""

    pool, latencies = None, iter(())

    def on_step(self, daemon, events, actions):
        if daemon.incarnation == 1 and any(
            isinstance(a, WriteLogs) and "'005 (" in str(a.appends) for a in actions
        ):
            daemon.crash_after_actions = 1 + [type(action) for action in actions].index(WriteLogs)
            self.latencies = iter([5.0, 5.0])

    def on_exit(self, daemon, orderly):
        self.pool.virtual_clock.after(1, daemon.start)


def test_a_recovering_dag_writes_nothing_into_half_an_event(tmp_path):
    (tmp_path / "job.sub").write_text("executable = x\n+SimulatedRuntime = 10\nqueue")
    (tmp_path / "two.dag").write_text("JOB a job.sub\nJOB b job.sub\nPARENT a CHILD b")
    virtual_clock, cut = VirtualClock(), PowerCut()
    environment = Environment(
        virtual_clock,
        ReliableNetwork(),
        cut,
        pool_settings.MONDAY_NOON,
        latency=lambda: next(cut.latencies, 0.0),
    )
    cut.pool = pool = SimulatedPool(environment, pool_settings.configs(()), tick_s=1)
    pool.schedd.disk.surviving_bytes = lambda size: size - 30
    pool.start()
    for request in (NewClusters(), Submit([ClusterAds(1, dag_job("two.dag", str(tmp_path), None), [{}])])):
        pool.schedd.ask("ada", request, lambda _: None)
    virtual_clock.run_until(60)
    events = list(parse_events(pool.schedd.disk.logs["/nodes.1.log"].decode()))
    assert pool.schedd.incarnation == 2
    assert [event.cluster for event in events if event.code == Code.JOB_TERMINATED] == [2, 3]
    assert len(list(parse_events(pool.schedd.disk.logs["/nodes.1.journal"].decode()))) == 4
    pool.close()
