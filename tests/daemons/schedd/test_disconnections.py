"""A job's ad and events come out the same whenever its schedd is away. It runs in virtual time."""

from functools import cache, partial
from itertools import product
from random import Random
from typing import NamedTuple

import pytest
from schedd_harness import EPOCH, JOB, ad

from roost.classads import ClassAd
from roost.config import Config
from roost.jobs.events import Code, parse_events
from roost.protocol.core import Heard, Reconfigured, Shutdown
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import (
    Act,
    ClusterAds,
    Edit,
    NewClusters,
    QueryHistory,
    QueryJobs,
    Selection,
    Submit,
)
from roost.simulation.environment import Environment, Observer
from roost.simulation.network.faulty import FaultRates, FaultyNetwork
from roost.simulation.pool import PoolConfigs, SimulatedPool
from roost.simulation.virtual_time import VirtualClock

SETTINGS = """
FULL_HOSTNAME = desk
UID_DOMAIN = lab
TIMEZONE = UTC
QUEUES = usual short
QUEUE_short_MAX_RUNTIME = 15
NUM_CPUS = 1
MEMORY = 4096
MachineMaxVacateTime = 3
Age = (time() - JobStart)
WANT_SUSPEND = TARGET.Naps =?= true && $(Age) < 20
SUSPEND = $(Age) == 2 || $(Age) == 10
CONTINUE = !($(Age) >= 2 && $(Age) < 8 || $(Age) >= 10 && $(Age) < 16)
PREEMPT = TARGET.Evicted =?= true && TARGET.NumJobStarts == 0 && $(Age) >= 12
"""
BLUEPRINT = PoolConfigs(
    *(Config.from_text(SETTINGS, daemon) for daemon in ("COLLECTOR", "NEGOTIATOR", "SCHEDD")),
    [Config.from_text(f"{SETTINGS}FULL_HOSTNAME = a", "STARTD")],
)
LONG_S, END_S = 40, 100
USUAL = JOB | {"SimulatedRuntime": 10, "ShouldTransferFiles": "YES", "Requirements": True, "NumJobStarts": 0}
SLOW_TO_GO = {"SimulatedRuntime": 20, "SimulatedVacateTime": 1.5}
CHECKPOINTS = {"SimulatedRuntime": 18, "SimulatedCheckpointInterval": 5}


class Scenario(NamedTuple):
    job: dict
    commands: tuple = ()
    """Each is a time, and an action or the values of an edit."""
    jobs: int = 1
    long_absences: tuple = ()
    """When they may begin: once the schedd has nothing to do until the last run's end."""


THROUGHOUT = (0.15, 1, 6)
SCENARIOS = {
    "an exit": Scenario({}, long_absences=THROUGHOUT),
    "retries": Scenario({"SimulatedExitCode": 1, "OnExitRemove": "=NumJobCompletions > 1"}),
    "a hold at the exit": Scenario({"OnExitHold": "=time() - JobCurrentStartDate < 15"}, (), 1, THROUGHOUT),
    "within its duration": Scenario({"AllowedJobDuration": 15}, long_absences=THROUGHOUT),
    "past its duration": Scenario(SLOW_TO_GO | {"AllowedJobDuration": 5}),
    "past its execute duration": Scenario(SLOW_TO_GO | {"AllowedExecuteDuration": 5}),
    "within a periodic rule": Scenario(
        {"PeriodicHold": "=JobStatus == 2 && time() - EnteredCurrentStatus > 15"}, long_absences=THROUGHOUT
    ),
    "past a periodic rule": Scenario(
        SLOW_TO_GO | {"PeriodicRemove": "=JobStatus == 2 && RemoteWallClockTime > 5"}
    ),
    "within its queue's limit": Scenario({"BatchQueue": "short"}, long_absences=THROUGHOUT),
    "past its queue's limit": Scenario(SLOW_TO_GO | {"BatchQueue": "short"}),
    "deferral": Scenario({"DeferralTime": EPOCH + 3}, long_absences=(3.1, 6)),
    "cron": Scenario({"CronMinute": "1", "OnExitRemove": False}),
    "checkpoints": Scenario(CHECKPOINTS | {"AllowedExecuteDuration": 8}, long_absences=THROUGHOUT),
    "evicted after checkpoints": Scenario(CHECKPOINTS | {"Evicted": True}),
    "evicted with its state": Scenario(
        CHECKPOINTS | {"Evicted": True, "WhenToTransferOutput": "ON_EXIT_OR_EVICT"}
    ),
    "suspended by its machine": Scenario({"Naps": True}, long_absences=THROUGHOUT),
    "suspended by its user": Scenario({}, ((3, "suspend"), (9, "continue")), long_absences=(10,)),
    "held and released": Scenario(SLOW_TO_GO, ((3, "hold"), (6, "release"))),
    "vacated": Scenario(SLOW_TO_GO, ((3, "vacate"),)),
    "removed": Scenario(SLOW_TO_GO, ((3, "remove"),), long_absences=(3.5,)),
    "edited": Scenario({}, ((3, {"OnExitHold": True}),), long_absences=(4,)),
    "left in the queue": Scenario({"LeaveJobInQueue": True}, long_absences=THROUGHOUT),
    "more memory": Scenario(
        {
            "SimulatedMemory": 700,
            "RequestMemory": 128,
            "RetryRequestMemory": 1024,
            "ShouldTransferFiles": "NO",
        }
    ),
    "made late": Scenario({"JobMaterializeLimit": 1, "SimulatedRuntime": 2}, jobs=2),
    "dependent": Scenario({"DependsOn": '=ProcId > 0 ? "afterok:1.0" : ""', "SimulatedRuntime": 2}, jobs=2),
    "very short": Scenario({"SimulatedRuntime": 0.01}, jobs=6),
}
PASSING = {Code.JOB_DISCONNECTED, Code.JOB_RECONNECTED, Code.IMAGE_SIZE}
OF_THE_CLAIM = {"lastpublicclaimid", "publicclaimid", "lastremotehost", "slotname", "autoclusterid"}
OF_THE_SCHEDD = {"enteredcurrentstatus", "servertime", "jobfinishedhookdone", "numjobreconnects"}
SIMULATED_ONCE = {"memoryusage"}
"""A real node measures again in each session."""
NOT_COMPARED = OF_THE_CLAIM | OF_THE_SCHEDD | SIMULATED_ONCE


class ScenarioRun(Observer):
    """One run of a scenario."""

    def __init__(self, scenario):
        self.virtual_clock, self.steps, self.starts, self.away_s = VirtualClock(), [], 0, 0.3
        self.network = FaultyNetwork(self.virtual_clock, Random(0), 3.0, 1 << 20)
        environment = Environment(
            self.virtual_clock, self.network, self, EPOCH, latency=lambda: 0.05 / scenario.jobs
        )
        self.world = SimulatedPool(environment, BLUEPRINT, tick_s=1)
        self.schedd = self.world.schedd
        self.world.start()
        self._ask(NewClusters())
        self._ask(Submit([ClusterAds(1, ad(USUAL | scenario.job).to_wire(), [{}] * scenario.jobs)]))
        first = Selection([JobId(1, 0)])
        for moment, what in scenario.commands:
            request = Act(what, first) if isinstance(what, str) else Edit(first, what)
            self.virtual_clock.at(moment, partial(self._ask, request))

    def on_commit(self, commit):
        self.steps += [self.virtual_clock.now] * bool(commit.jobs)

    def on_start(self, process):
        self.starts += 1

    def on_exit(self, daemon, orderly):
        self.virtual_clock.after(self.away_s, daemon.start)

    def kill(self):
        self.schedd.end()

    def stop(self):
        self.schedd.post(Shutdown())

    def cut_off(self):
        self.network.fault_rates = FaultRates(loss=1)
        self.virtual_clock.after(self.away_s, self.network.heal)

    def reconfigure(self):
        for daemon in self.world.daemons:
            daemon.post(Reconfigured(daemon.config))

    def result(self):
        """Every attribute of every job, and every detail of its events."""
        self.virtual_clock.run_until(END_S)
        pages, found = [], {"starts": str(self.starts)}
        for query in (QueryJobs, QueryHistory):
            self.schedd.ask("ada", query(Selection()), pages.append)
        self.virtual_clock.run_until(END_S + 1)
        for cluster in (cluster for page in pages for cluster in page.clusters):
            for job in (ClassAd.from_wire(cluster.shared | own) for own in cluster.procs):
                found |= {(job["ProcId"], name.lower()): value for name, value in job.items()}
        for event in parse_events(self.schedd.disk.logs[JOB["UserLog"]].decode()):
            if event.code not in PASSING:
                codes = found[event.proc, "events"] = (
                    found.get((event.proc, "events"), "") + f"{event.code:03} "
                )
                found |= {(event.proc, codes, name.lower()): value for name, value in event.details.items()}
        self.world.close()
        return {key: value for key, value in found.items() if key[-1] not in NOT_COMPARED}

    def _ask(self, request):
        def try_again(answer):
            if answer is None:
                self.virtual_clock.after(0.1, partial(self._ask, request))

        self.schedd.ask("ada", request, try_again)


def differences(name, fault, moment, away_s):
    usual, scenario_run = undisturbed(name)[0], ScenarioRun(SCENARIOS[name])
    scenario_run.away_s = away_s
    scenario_run.virtual_clock.at(moment, getattr(scenario_run, fault))
    found = scenario_run.result()
    pairs = {key: (usual.get(key), found.get(key)) for key in usual | found}
    return {key: pair for key, pair in pairs.items() if not is_alike(key[-1], *pair)}


def is_alike(name, usual, found):
    """Times may be a little off. Outputs are brought back, and only then, when the schedd is there."""
    if (
        usual is None
        or found is None
        or name == "transferinputfilecounts"
        or not any(part in name for part in ("time", "date", "dur", "transfer", "bday"))
    ):
        return usual == found
    return "transferout" in name or name == "cumulativetransfertime" or usual == pytest.approx(found, abs=3)


@cache
def undisturbed(name):
    scenario_run = ScenarioRun(SCENARIOS[name])
    return scenario_run.result(), sorted(set(scenario_run.steps))


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_short_absence_after_any_commit_changes_nothing(name):
    for moment in undisturbed(name)[1]:
        for fault in ("kill", "stop", "reconfigure"):
            assert differences(name, fault, moment + 0.001, 0.3) == {}, (fault, moment)


@pytest.mark.parametrize("name", [name for name, scenario in SCENARIOS.items() if scenario.long_absences])
def test_a_long_absence_changes_nothing(name):
    for fault, moment in product(("kill", "cut_off"), SCENARIOS[name].long_absences):
        assert differences(name, fault, moment, LONG_S) == {}, (fault, moment)


@pytest.mark.parametrize("name", ["past its duration", "past its execute duration", "past its queue's limit"])
def test_a_limit_that_is_passed_in_an_absence_holds_the_job_all_the_same(name):
    changed = {key[-1] for key in differences(name, "kill", 1, LONG_S)}
    assert "remotewallclocktime" in changed
    assert changed.isdisjoint({"jobstatus", "holdreason", "events"})


@pytest.mark.parametrize("error_s", [-3600, 3600])
def test_a_nodes_wrong_clock_does_not_date_a_late_result(error_s):
    scenario_run = ScenarioRun(SCENARIOS["within its duration"])
    scenario_run.world.nodes[0].clock_error_s, scenario_run.away_s = error_s, LONG_S
    scenario_run.virtual_clock.at(1, scenario_run.kill)
    assert scenario_run.result()[0, "completiondate"] == EPOCH + 10


@pytest.mark.parametrize(("fault", "ran_s"), [("kill", 30), ("stop", 45)])
@pytest.mark.parametrize("universe", [5, 12])
def test_a_run_that_is_lost_in_an_absence_is_not_charged_for_it(universe, fault, ran_s):
    scenario_run = ScenarioRun(Scenario({"JobUniverse": universe, "SimulatedRuntime": 1000}))
    scenario_run.away_s = LONG_S
    scenario_run.virtual_clock.at(45, getattr(scenario_run, fault))
    scenario_run.virtual_clock.at(46, scenario_run.world.nodes[0].end)
    if universe == 12:  # A real schedd is woken by each measurement of a local job.
        scenario_run.virtual_clock.at(31, partial(scenario_run.schedd.post, Heard("", 0, 0)))
    assert scenario_run.result()[0, "remotewallclocktime"] == pytest.approx(ran_s, abs=3)
