"""What an outage costs: nothing within a job's lease, and one more start beyond it."""

from random import Random

import pytest
from roost.protocol.requests import ClusterAds, NewClusters, Submit
from roost.simulation.agenda import Agenda
from roost.simulation.faults import rules
from roost.simulation.packets import Packets, Weather
from roost.simulation.surroundings import Observer, Surroundings
from roost.simulation.world import World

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
    agenda, seen = Agenda(), Starts()
    network = Packets(agenda, Random(0), rules.HEARTBEAT_S, 1 << 20)
    world = World(Surroundings(agenda, network, seen, rules.MONDAY_NOON), rules.blueprint(()), tick_s=1)
    world.start()
    for request in (
        NewClusters(),
        Submit([ClusterAds(1, JOB | {"Requirements": b'Machine == "alder"'}, [{}])]),
    ):
        world.schedd.ask("ada", request, lambda _: None)
    agenda.run_until(10)
    if absent == "broker":
        network.weather = Weather(loss=1)
        agenda.after(for_s, network.heal)
    else:
        getattr(world, absent).end()
        agenda.after(for_s, getattr(world, absent).start)
    agenda.run_until(220)
    assert (seen.count, world.schedd.store.outcomes(1)) == (starts, [(0, True)])
    world.close()
