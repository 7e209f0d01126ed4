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


class Story(NamedTuple):
    job: dict
    commands: tuple = ()
    """Each is a time, and an action or the values of an edit."""
    jobs: int = 1
    long_absences: tuple = ()
    """When they may begin: once the schedd has nothing to do until the last run's end."""


THROUGHOUT = (0.15, 1, 6)
STORIES = {
    "an exit": Story({}, long_absences=THROUGHOUT),
    "retries": Story({"SimulatedExitCode": 1, "OnExitRemove": "=NumJobCompletions > 1"}),
    "a hold at the exit": Story({"OnExitHold": "=time() - JobCurrentStartDate < 15"}, (), 1, THROUGHOUT),
    "within its duration": Story({"AllowedJobDuration": 15}, long_absences=THROUGHOUT),
    "past its duration": Story(SLOW_TO_GO | {"AllowedJobDuration": 5}),
    "past its execute duration": Story(SLOW_TO_GO | {"AllowedExecuteDuration": 5}),
    "within a periodic rule": Story(
        {"PeriodicHold": "=JobStatus == 2 && time() - EnteredCurrentStatus > 15"}, long_absences=THROUGHOUT
    ),
    "past a periodic rule": Story(
        SLOW_TO_GO | {"PeriodicRemove": "=JobStatus == 2 && RemoteWallClockTime > 5"}
    ),
    "within its queue's limit": Story({"BatchQueue": "short"}, long_absences=THROUGHOUT),
    "past its queue's limit": Story(SLOW_TO_GO | {"BatchQueue": "short"}),
    "deferral": Story({"DeferralTime": EPOCH + 3}, long_absences=(3.1, 6)),
    "cron": Story({"CronMinute": "1", "OnExitRemove": False}),
    "checkpoints": Story(CHECKPOINTS | {"AllowedExecuteDuration": 8}, long_absences=THROUGHOUT),
    "evicted after checkpoints": Story(CHECKPOINTS | {"Evicted": True}),
    "evicted with its state": Story(
        CHECKPOINTS | {"Evicted": True, "WhenToTransferOutput": "ON_EXIT_OR_EVICT"}
    ),
    "suspended by its machine": Story({"Naps": True}, long_absences=THROUGHOUT),
    "suspended by its user": Story({}, ((3, "suspend"), (9, "continue")), long_absences=(10,)),
    "held and released": Story(SLOW_TO_GO, ((3, "hold"), (6, "release"))),
    "vacated": Story(SLOW_TO_GO, ((3, "vacate"),)),
    "removed": Story(SLOW_TO_GO, ((3, "remove"),), long_absences=(3.5,)),
    "edited": Story({}, ((3, {"OnExitHold": True}),), long_absences=(4,)),
    "left in the queue": Story({"LeaveJobInQueue": True}, long_absences=THROUGHOUT),
    "more memory": Story(
        {
            "SimulatedMemory": 700,
            "RequestMemory": 128,
            "RetryRequestMemory": 1024,
            "ShouldTransferFiles": "NO",
        }
    ),
    "made late": Story({"JobMaterializeLimit": 1, "SimulatedRuntime": 2}, jobs=2),
    "dependent": Story({"DependsOn": '=ProcId > 0 ? "afterok:1.0" : ""', "SimulatedRuntime": 2}, jobs=2),
    "very short": Story({"SimulatedRuntime": 0.01}, jobs=6),
}
PASSING = {Code.JOB_DISCONNECTED, Code.JOB_RECONNECTED, Code.IMAGE_SIZE}
OF_THE_CLAIM = {"lastpublicclaimid", "publicclaimid", "lastremotehost", "slotname", "autoclusterid"}
OF_THE_SCHEDD = {"enteredcurrentstatus", "servertime", "jobfinishedhookdone"}
SIMULATED_ONCE = {"memoryusage"}
"""A real node measures again in each session."""
NOT_COMPARED = OF_THE_CLAIM | OF_THE_SCHEDD | SIMULATED_ONCE


class Telling(Observer):
    """One run of a story."""

    def __init__(self, story):
        self.virtual_clock, self.steps, self.starts, self.away_s = VirtualClock(), [], 0, 0.3
        self.network = FaultyNetwork(self.virtual_clock, Random(0), 3.0, 1 << 20)
        around = Environment(self.virtual_clock, self.network, self, EPOCH, latency=lambda: 0.05 / story.jobs)
        self.world = SimulatedPool(around, BLUEPRINT, tick_s=1)
        self.schedd = self.world.schedd
        self.world.start()
        self._ask(NewClusters())
        self._ask(Submit([ClusterAds(1, ad(USUAL | story.job).to_wire(), [{}] * story.jobs)]))
        first = Selection([JobId(1, 0)])
        for moment, what in story.commands:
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


def differences(name, mishap, moment, away_s):
    usual, telling = undisturbed(name)[0], Telling(STORIES[name])
    telling.away_s = away_s
    telling.virtual_clock.at(moment, getattr(telling, mishap))
    found = telling.result()
    pairs = {key: (usual.get(key), found.get(key)) for key in usual | found}
    return {key: pair for key, pair in pairs.items() if not is_alike(key[-1], *pair)}


def is_alike(name, usual, found):
    """Times may be a little off. Outputs are brought back, and only then, when the schedd is there."""
    if (
        usual is None
        or found is None
        or not any(part in name for part in ("time", "date", "dur", "transfer", "bday"))
    ):
        return usual == found
    return "transferout" in name or usual == pytest.approx(found, abs=3)


@cache
def undisturbed(name):
    telling = Telling(STORIES[name])
    return telling.result(), sorted(set(telling.steps))


@pytest.mark.parametrize("name", STORIES)
def test_a_short_absence_after_any_commit_changes_nothing(name):
    for moment in undisturbed(name)[1]:
        for mishap in ("kill", "stop", "reconfigure"):
            assert differences(name, mishap, moment + 0.001, 0.3) == {}, (mishap, moment)


@pytest.mark.parametrize("name", [name for name, story in STORIES.items() if story.long_absences])
def test_a_long_absence_changes_nothing(name):
    for mishap, moment in product(("kill", "cut_off"), STORIES[name].long_absences):
        assert differences(name, mishap, moment, LONG_S) == {}, (mishap, moment)


@pytest.mark.parametrize("name", ["past its duration", "past its execute duration", "past its queue's limit"])
def test_a_limit_that_is_passed_in_an_absence_holds_the_job_all_the_same(name):
    changed = {key[-1] for key in differences(name, "kill", 1, LONG_S)}
    assert "remotewallclocktime" in changed
    assert changed.isdisjoint({"jobstatus", "holdreason", "events"})


@pytest.mark.parametrize("error_s", [-3600, 3600])
def test_a_nodes_wrong_clock_does_not_date_a_late_result(error_s):
    telling = Telling(STORIES["within its duration"])
    telling.world.nodes[0].clock_error_s, telling.away_s = error_s, LONG_S
    telling.virtual_clock.at(1, telling.kill)
    assert telling.result()[0, "completiondate"] == EPOCH + 10


@pytest.mark.parametrize(("mishap", "ran_s"), [("kill", 30), ("stop", 45)])
@pytest.mark.parametrize("universe", [5, 12])
def test_a_run_that_is_lost_in_an_absence_is_not_charged_for_it(universe, mishap, ran_s):
    telling = Telling(Story({"JobUniverse": universe, "SimulatedRuntime": 1000}))
    telling.away_s = LONG_S
    telling.virtual_clock.at(45, getattr(telling, mishap))
    telling.virtual_clock.at(46, telling.world.nodes[0].end)
    if universe == 12:  # A real schedd is woken by each measurement of a local job.
        telling.virtual_clock.at(31, partial(telling.schedd.post, Heard("", 0, 0)))
    assert telling.result()[0, "remotewallclocktime"] == pytest.approx(ran_s, abs=3)
